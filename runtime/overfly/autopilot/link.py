"""Our end of the MAVLink link. It does no I/O: bytes go in, and packets to send pile up in `outgoing`.

We are component 191 of the vehicle's own system, and heed that system's autopilot and payload alone. There is
no way here to disarm, to write a parameter, or to select any mode but Mission.
"""

import math
from collections import Counter, deque
from collections.abc import Callable, Sequence
from functools import partial

from overfly.autopilot import events, streams
from overfly.autopilot.items import Item
from overfly.autopilot.requests import Requests
from overfly.autopilot.transfer import Download, ReadingUpload, Status, Target, Transfer, Upload, cancellation
from overfly.autopilot.vehicle import Mode, Vehicle
from overfly.autopilot.wire import EVENT, PARAM_ERROR, Framer, Message, mavlink, unpack
from overfly.mission.geodesy import LocalFrame

COMPONENT = mavlink.MAV_COMP_ID_ONBOARD_COMPUTER
AUTOPILOT = mavlink.MAV_COMP_ID_AUTOPILOT1
LISTEN_S = 1.2  # long enough to hear every vehicle's heartbeat before choosing one
SILENCE_S = 3.0
REBOOT_S = 3.0  # a time stamp this much older than the last is no late packet

_KEPT = (*streams.STATUS, mavlink.MAVLINK_MSG_ID_HEARTBEAT)
_ITEM_REQUESTS = (mavlink.MAVLINK_MSG_ID_MISSION_REQUEST_INT, mavlink.MAVLINK_MSG_ID_MISSION_REQUEST)
_TRANSFER = (
    *_ITEM_REQUESTS,
    mavlink.MAVLINK_MSG_ID_MISSION_ACK,
    mavlink.MAVLINK_MSG_ID_MISSION_COUNT,
    mavlink.MAVLINK_MSG_ID_MISSION_ITEM_INT,
)


class Link:
    def __init__(
        self, frame: LocalFrame, now: Callable[[], float], follow: Callable[[float], None] | None = None
    ) -> None:
        """`follow` is for a clock that runs on the autopilot's time, and is told each new time since boot."""
        self._frame, self._now, self._follow = frame, now, follow
        self._framer = Framer()
        self._codec = mavlink.MAVLink(None, 1, COMPONENT)
        self.vehicle = Vehicle(frame)  # replaced after a silence or a reboot, which voids all that we knew
        self.system: int | None = None
        self.autopilots: set[int] = set()  # every system heard that has one
        self.once_armed: set[int] = set()  # those of them ever heard armed, even before ours was chosen
        self.connected = False
        self.reboots = 0
        self.sets_rates = True  # they last until the autopilot reboots
        self.outgoing: list[bytes] = []
        self.events: deque[str] = deque(maxlen=16)  # in words, until taken
        self._requests = Requests(self._send)
        self._transfer: Transfer | None = None
        self._traffic: Counter[int] = Counter()
        self._overheard: dict[tuple[int, int], Message] = {}  # until one is chosen: by system and kind
        self._choose_s = math.inf
        self.heard_s = self._heartbeat_s = self._streams_s = self._boot_s = -math.inf
        self._turned_down: set[int] = set()

    @property
    def silence(self) -> str:
        """Why no vehicle is heard, and what to try."""
        if not self._framer.bytes_in:
            return "nothing arrives on the link: check the address or the wiring"
        if not self._framer.packets_in:
            return "only noise arrives on the link: check the baud rate"
        return "no autopilot is heard on the link: check that it is on, and that this is its port"

    def receive(self, data: bytes) -> list[bytes]:
        """Returns the packets that `data` completes, whoever sent them."""
        packets = []
        for system, component, kind, message in self._framer.feed(data):
            packets.append(bytes(message.get_msgbuf()))
            if system == self.system:
                self.vehicle.payload.update(component, kind, message, self._now())
            if component != AUTOPILOT:
                continue
            if (
                kind == mavlink.MAVLINK_MSG_ID_HEARTBEAT
                and message.autopilot != mavlink.MAV_AUTOPILOT_INVALID
            ):
                self.autopilots.add(system)
                if message.base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED:
                    self.once_armed.add(system)
                self._choose_s = min(self._choose_s, self._now() + LISTEN_S)
            if self.system is None:
                self._traffic[system] += 1
                if kind in _KEPT:
                    self._overheard[system, kind] = message
            elif system == self.system:
                self._handle(kind, message)
        return packets

    def tick(self) -> None:
        now_s = self._now()
        if self.system is None and now_s >= self._choose_s:
            # Our own autopilot streams to us; of others, little more than heartbeats is forwarded.
            self.system = self._codec.srcSystem = max(sorted(self.autopilots), key=self._traffic.__getitem__)
            for kind in _KEPT:  # rather than wait a second or two for each to come again
                if message := self._overheard.get((self.system, kind)):
                    self._handle(kind, message)
        if self.connected and now_s - self.heard_s > SILENCE_S:
            self._disconnect()
        if now_s - self._heartbeat_s > 0.95:
            self._heartbeat_s = now_s
            self._every_second(now_s)
        self._requests.tick(now_s)
        if self._transfer:
            self._transfer.tick(now_s)

    def read_parameter(self, name: str) -> None:
        """The answer goes to `vehicle.parameters`."""
        if name not in self._requests:
            message = mavlink.MAVLink_param_request_read_message(*self._target, name.encode(), -1)
            self._requests.add(name, message, partial(self.vehicle.parameters.__setitem__, name, None))

    def request_message(self, kind: int) -> None:
        """Repeated until that message comes, or for a few seconds."""
        if kind not in self._requests:
            self._requests.add(kind, self._command(mavlink.MAV_CMD_REQUEST_MESSAGE, kind))

    def select_mission_mode(self) -> None:
        """Sent once, like `arm`: a queued repeat could come after the pilot has acted."""
        custom = mavlink.MAV_MODE_FLAG_CUSTOM_MODE_ENABLED
        self._send(self._command(mavlink.MAV_CMD_DO_SET_MODE, custom, *Mode.MISSION.value))

    def arm(self) -> None:
        self._send(self._command(mavlink.MAV_CMD_COMPONENT_ARM_DISARM, 1))

    def say(self, text: str, *, warning: bool = False) -> None:
        severity = mavlink.MAV_SEVERITY_WARNING if warning else mavlink.MAV_SEVERITY_INFO
        self._send(mavlink.MAVLink_statustext_message(severity, text.encode("ascii", "replace")[:50]))

    def upload(self, items: Sequence[Item], *, read_first: bool = False) -> Upload:
        upload = (ReadingUpload if read_first else Upload)(self._send, self._target, items, self._now())
        self._start(upload)
        return upload

    def download(self, kind: int) -> Download:
        download = Download(self._send, self._target, kind, self._now())
        self._start(download)
        return download

    @property
    def _target(self) -> Target:
        return self._codec.srcSystem, AUTOPILOT

    def _start(self, transfer: Transfer) -> None:
        if self._transfer:
            if self._transfer.status is Status.FAILED:
                self._send(cancellation(self._target))  # again: PX4 would keep the old upload's length
            self._transfer.cancel()
        self._transfer = transfer
        transfer.tick(self._now())

    def _send(self, message: Message) -> None:
        self.outgoing.append(message.pack(self._codec))
        self._codec.seq = (self._codec.seq + 1) % 256

    def _command(self, command: int, *values: float) -> Message:
        padded = (*values, *[0.0] * (7 - len(values)))
        return mavlink.MAVLink_command_long_message(*self._target, command, 0, *padded)

    def _set_rate(self, kind: int, rate_hz: float) -> None:
        message = self._command(mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, kind, 1e6 / rate_hz if rate_hz else -1)
        if self.sets_rates:
            self._requests.add("rate", message)

    def _every_second(self, now_s: float) -> None:
        # Not a ground station's type, whose heartbeat would hide the loss of the real one from PX4.
        kind, active = mavlink.MAV_TYPE_ONBOARD_CONTROLLER, mavlink.MAV_STATE_ACTIVE
        self._send(mavlink.MAVLink_heartbeat_message(kind, mavlink.MAV_AUTOPILOT_INVALID, 0, 0, active, 3))
        if not self.connected:
            return
        self.vehicle.sync.next_round()
        if not self._follow:
            self._send(mavlink.MAVLink_timesync_message(0, round(now_s * 1e9)))
        if now_s - self.vehicle.pose_s > 1 and now_s - self._streams_s > 10:
            self._ask_for_streams(now_s)

    def _ask_for_streams(self, now_s: float) -> None:
        self._streams_s = now_s
        if "rate" not in self._requests and self.vehicle.autopilot == mavlink.MAV_AUTOPILOT_PX4:
            for kind, rate_hz in streams.WANTED_HZ.items():
                self._set_rate(kind, rate_hz)

    def _disconnect(self) -> None:
        self.connected = False
        self.vehicle = Vehicle(self._frame)
        self._requests = Requests(self._send)
        self._turned_down.clear()
        if self._transfer:
            self._transfer.cancel()

    def _handle(self, kind: int, message: Message) -> None:
        if kind == mavlink.MAVLINK_MSG_ID_ATTITUDE:
            self._keep_time(message.time_boot_ms / 1000)
        now_s = self.heard_s = self._now()
        self.vehicle.update(kind, message, now_s)
        if not self.connected:
            if kind == mavlink.MAVLINK_MSG_ID_HEARTBEAT:
                self.connected = True
                self._ask_for_streams(now_s)
        elif kind in _TRANSFER:
            self._handle_transfer(kind, message, now_s)
        elif kind == mavlink.MAVLINK_MSG_ID_MISSION_CURRENT and self._transfer:
            self._transfer.receive(kind, message, now_s)
        elif kind == mavlink.MAVLINK_MSG_ID_COMMAND_ACK:
            if message.command == mavlink.MAV_CMD_SET_MESSAGE_INTERVAL:
                self._requests.answered("rate")
                self._requests.tick(now_s)
        elif kind == mavlink.MAVLINK_MSG_ID_PARAM_VALUE:
            # PX4 puts an integer's bytes into the float.
            layout = "<f" if message.param_type == mavlink.MAV_PARAM_TYPE_REAL32 else "<i"
            self._take_parameter(unpack(message, "16s", 8)[0], unpack(message, layout)[0])
        elif kind == PARAM_ERROR:
            self._take_parameter(unpack(message, "16s", 4)[0], None)
        elif kind == EVENT:
            if words := events.WORDS.get(*unpack(message, "<I")):
                self.events.append(words)
        elif kind == mavlink.MAVLINK_MSG_ID_TIMESYNC and message.tc1:
            if 0 <= now_s - message.ts1 / 1e9 < 1:  # else it answers someone else
                self.vehicle.sync.answered(message.ts1 / 1e9, message.tc1 / 1e9, now_s)
        elif kind in streams.UNWANTED_HZ and kind not in self._turned_down:
            self._turned_down.add(kind)
            if self.vehicle.autopilot == mavlink.MAV_AUTOPILOT_PX4:
                self._set_rate(kind, streams.UNWANTED_HZ[kind])
        else:
            self._requests.answered(kind)

    def _keep_time(self, boot_s: float) -> None:
        if boot_s < self._boot_s - REBOOT_S:
            self.reboots += 1
            self._disconnect()
        elif boot_s <= self._boot_s:
            return
        elif SILENCE_S < boot_s - self.vehicle.boot_s < math.inf:
            self._disconnect()  # it may be another vehicle, switched in without a silence
        self._boot_s = boot_s
        if self._follow:
            self._follow(boot_s)

    def _take_parameter(self, padded_name: bytes, value: float | None) -> None:
        name = padded_name.partition(b"\0")[0].decode("ascii", "replace")
        if name in self._requests or name in self.vehicle.parameters:
            self._requests.answered(name)
            self.vehicle.parameters[name] = value

    def _handle_transfer(self, kind: int, message: Message, now_s: float) -> None:
        if (message.target_system, message.target_component) != (self.system, COMPONENT):
            return
        transfer = self._transfer
        if kind in _ITEM_REQUESTS and not (
            isinstance(transfer, Upload) and transfer.status is Status.RUNNING
        ):
            self._send(cancellation(self._target))  # it has missed that we gave up
        elif transfer:
            transfer.receive(kind, message, now_s)
