"""A plain companion and ground station that drive either autopilot, in its own simulated time."""

import math
import select
import socket
import struct
from collections import deque
from contextlib import contextmanager

from overfly_hil.autopilot import BuiltinAutopilot
from overfly_hil.autopilot.airframe import Origin
from overfly_hil.autopilot.commander import Mode
from overfly_hil.autopilot.wire import payload
from overfly_hil.px4 import Px4Sitl
from support.px4_recordings import decoder, mav

NAN = math.nan
ZURICH = Origin(47.397742, 8.545594, 488.0)
PX4_SPEED = 10
SILENCE_S = 30
RATES_HZ = {
    **dict.fromkeys(["HIGHRES_IMU", "ATTITUDE_QUATERNION", "ODOMETRY", "LOCAL_POSITION_NED", "TIMESYNC"], 0),
    **dict.fromkeys(["ALTITUDE", "VFR_HUD", "DISTANCE_SENSOR", "SERVO_OUTPUT_RAW", "ATTITUDE_TARGET"], 0),
    **{"POSITION_TARGET_LOCAL_NED": 0, "ATTITUDE": 10, "GLOBAL_POSITION_INT": 10, "CURRENT_MODE": 10},
}


class VirtualWire:
    def __init__(self, autopilot):
        self.autopilot = autopilot

    def write(self, data, ground):
        self.autopilot.receive(data)

    def read(self):
        """Answers first, and only then the next moment."""
        autopilot = self.autopilot
        answers = autopilot.advance(autopilot.time_s), autopilot.ground_output()
        return (
            answers
            if any(answers)
            else (autopilot.advance(autopilot.time_s + 0.05), autopilot.ground_output())
        )


class UdpWire:
    def __init__(self, companion, ground, ground_port):
        self._sockets, self._peers = (companion, ground), [None, ("127.0.0.1", ground_port)]

    def write(self, data, ground):
        if self._peers[ground]:
            self._sockets[ground].sendto(data, self._peers[ground])

    def read(self):
        data = [b"", b""]
        ready = select.select(self._sockets, [], [], SILENCE_S)[0]
        assert ready, "the autopilot has fallen silent"
        for udp in ready:
            index = self._sockets.index(udp)
            data[index], self._peers[index] = udp.recvfrom(65536)
        return data


class Station:
    """One sender. It keeps the newest of each kind of message, and queues them all for `wait`."""

    def __init__(self, rig, system, component, kind):
        self._rig, self._ground, self._kind = rig, system == 255, kind
        self.mav = mav.MAVLink(self, system, component)
        self._decoder = decoder()
        self.inbox, self.latest, self.foreign, self.beating = deque(), {}, [], not self._ground

    def write(self, data):
        self._rig.wire.write(data, self._ground)

    def take(self, data):
        for message in self._decoder.parse_buffer(data) or ():
            # pymavlink does not give the sender of a message that it does not know, such as EVENT.
            if message.get_msgId() != mav.MAVLINK_MSG_ID_BAD_DATA and tuple(message.get_msgbuf()[5:7]) == (
                self._rig.system,
                1,
            ):
                self.inbox.append(message)
                self.latest[message.get_type()] = message
            elif message.get_msgId() >= 0:
                self.foreign.append(message)

    def beat(self):
        if self.beating:
            self.mav.heartbeat_send(self._kind, mav.MAV_AUTOPILOT_INVALID, 0, 0, mav.MAV_STATE_ACTIVE)

    def wait(self, *kinds, timeout_s=5.0, **fields):
        """The next such message, or None."""
        deadline_s = self._rig.time_s + timeout_s
        while self.inbox or self._rig.time_s < deadline_s:
            if not self.inbox:
                self._rig.pump()
                continue
            message = self.inbox.popleft()
            if message.get_type() in kinds and all(getattr(message, k) == v for k, v in fields.items()):
                return message
        return None

    def ask(self, name, *fields):
        self.inbox.clear()
        getattr(self.mav, f"{name}_send")(self._rig.system, 1, *fields)

    def command(self, command, *params):
        self.ask("command_long", command, 0, *params, *[0] * (7 - len(params)))
        return self.wait("COMMAND_ACK", command=command).result

    def set_mode(self, mode):
        """The worse of its two answers: one of them is always an acceptance."""
        first = self.command(mav.MAV_CMD_DO_SET_MODE, 1, mode >> 16 & 0xFF, mode >> 24)
        return max(first, self.wait("COMMAND_ACK", command=mav.MAV_CMD_DO_SET_MODE).result)

    def arm(self):
        return self.command(mav.MAV_CMD_COMPONENT_ARM_DISARM, 1)

    def send_item(self, items, seq, current=0, kind=0):
        frame, command, *values = items[seq]
        self.ask("mission_item_int", seq, frame, command, seq == current, 1, *values, kind)

    def upload(self, items, current=0, kind=0):
        self.ask("mission_count", len(items), kind)
        while (answer := self.wait("MISSION_REQUEST_INT", "MISSION_ACK")).get_type() != "MISSION_ACK":
            frame, command, *values = items[answer.seq]
            self.mav.mission_item_int_send(
                self._rig.system, 1, answer.seq, frame, command, answer.seq == current, 1, *values, kind
            )
        return answer

    def download(self, kind=0):
        self.ask("mission_request_list", kind)
        count, items = self.wait("MISSION_COUNT"), []
        for seq in range(count.count):
            self.ask("mission_request_int", seq, kind)
            items.append(self.wait("MISSION_ITEM_INT", seq=seq))
        self.ask("mission_ack", mav.MAV_MISSION_ACCEPTED, kind)
        return count, items

    def get(self, name):
        self.ask("param_request_read", name.encode(), -1)
        answer = self.wait("PARAM_VALUE", param_id=name)
        return struct.unpack_from("<i" if answer.param_type == 6 else "<f", payload(answer))[0]

    def set(self, name, value):
        kind = 6 if isinstance(value, int) else 9
        bits = struct.unpack("<f", struct.pack("<i", value))[0] if kind == 6 else value
        self.ask("param_set", name.encode(), bits, kind)
        assert self.wait("PARAM_VALUE", param_id=name)


class Rig(Station):
    """The companion, with a ground station at `.ground`."""

    def __init__(self, wire, origin, system=1):
        self.wire, self.origin, self.system = wire, origin, system
        super().__init__(self, system, 191, mav.MAV_TYPE_ONBOARD_CONTROLLER)
        self.ground = Station(self, 255, 190, mav.MAV_TYPE_GCS)
        self.time_s = self._beat_s = self._sticks_s = 0.0
        self.events, self.track, self.sticks = [], [], None

    def pump(self):
        data, ground_data = self.wire.read()
        seen = len(self.inbox)
        self.take(data)
        if ground_data:
            self.ground.take(ground_data)
        for index in range(seen, len(self.inbox)):
            message = self.inbox[index]
            if message.get_type() == "UNKNOWN_410":
                self.events.append(int.from_bytes(payload(message)[:4], "little"))
            elif message.get_type() == "ATTITUDE":
                self.time_s = message.time_boot_ms / 1000
            elif message.get_type() == "GLOBAL_POSITION_INT":
                self.track.append((message.time_boot_ms / 1000, *self.position, self.speed_mps))
        if abs(self.time_s - self._beat_s) >= 1:
            self._beat_s = self.time_s
            self.beat()
            self.ground.beat()
        if self.sticks and self.time_s - self._sticks_s >= 0.1:
            self._sticks_s = self.time_s
            self.ground.mav.manual_control_send(self.system, *self.sticks, 0, 0)

    def until(self, condition, timeout_s=60.0):
        """How long it took."""
        start_s = self.time_s
        while not condition():
            assert self.time_s < start_s + timeout_s, (
                f"not within {timeout_s} s: {self.mode!r} at {self.position}"
            )
            self.pump()
            self.inbox.clear()
            self.ground.inbox.clear()
        return self.time_s - start_s

    def sleep(self, duration_s):
        end_s = self.time_s + duration_s
        self.until(lambda: self.time_s >= end_s, duration_s + 1)

    def boot(self):
        self.wait("HEARTBEAT", timeout_s=10)
        for name, hz in RATES_HZ.items():
            message_id = getattr(mav, f"MAVLINK_MSG_ID_{name}")
            self.command(mav.MAV_CMD_SET_MESSAGE_INTERVAL, message_id, 1e6 / hz if hz else -1)
        self.until(
            lambda: (
                self.ready and {"HOME_POSITION", "GLOBAL_POSITION_INT", "CURRENT_MODE"} <= set(self.latest)
            )
        )
        return self

    def launch(self, items, height_m=10):
        """Take off into this mission, and return on reaching its first height."""
        assert self.upload([self.waypoint(0, 0, height_m, command=mav.MAV_CMD_NAV_TAKEOFF), *items]).type == 0
        self.sleep(1)
        assert self.set_mode(Mode.MISSION) == 0
        self.sleep(0.5)
        assert self.arm() == 0
        self.until(lambda: self.position[2] > height_m - 0.8)

    def waypoint(self, x_m, y_m, z_m, hold_s=0, radius_m=0, yaw_deg=NAN, command=mav.MAV_CMD_NAV_WAYPOINT):
        lat_deg, lon_deg = self.origin.to_latlon(x_m, y_m)
        return 6, command, hold_s, radius_m, 0, yaw_deg, round(lat_deg * 1e7), round(lon_deg * 1e7), z_m

    def fence(self, *corners):
        command = mav.MAV_CMD_NAV_FENCE_POLYGON_VERTEX_INCLUSION
        return [self.waypoint(x, y, 0, hold_s=len(corners), command=command) for x, y in corners]

    @property
    def ready(self):
        status = self.latest.get("SYS_STATUS")
        return bool(status and status.onboard_control_sensors_health & mav.MAV_SYS_STATUS_PREARM_CHECK)

    @property
    def position(self):
        at = self.latest["GLOBAL_POSITION_INT"]
        return *self.origin.to_xy(at.lat / 1e7, at.lon / 1e7), at.relative_alt / 1000

    @property
    def speed_mps(self):
        return math.hypot(self.latest["GLOBAL_POSITION_INT"].vx, self.latest["GLOBAL_POSITION_INT"].vy) / 100

    @property
    def target(self):
        at = self.latest["POSITION_TARGET_GLOBAL_INT"]
        return self.origin.to_xy(at.lat_int / 1e7, at.lon_int / 1e7)

    @property
    def mode(self):
        return Mode(self.latest["CURRENT_MODE"].custom_mode)

    @property
    def intended(self):
        return Mode(self.latest["CURRENT_MODE"].intended_custom_mode)

    @property
    def armed(self):
        return bool(self.latest["HEARTBEAT"].base_mode & mav.MAV_MODE_FLAG_SAFETY_ARMED)

    @property
    def failsafe(self):
        return self.latest["HEARTBEAT"].system_status == mav.MAV_STATE_CRITICAL

    @property
    def stored_ids(self):
        """The mission's and the fence's."""
        return struct.unpack_from("<II", payload(self.latest["MISSION_CURRENT"]), 6)


RETURN = (2, mav.MAV_CMD_NAV_RETURN_TO_LAUNCH, 0, 0, 0, 0, 0, 0, 0)


def speed_item(speed_mps):
    return 2, mav.MAV_CMD_DO_CHANGE_SPEED, 1, speed_mps, -1, 0, 0, 0, 0


@contextmanager
def builtin_rig(origin=ZURICH, **options):
    yield Rig(
        VirtualWire(BuiltinAutopilot(origin.lat_deg, origin.lon_deg, origin.alt_amsl_m, **options)), origin
    )


@contextmanager
def px4_rig(origin=ZURICH, params=None, **options):
    # The speed factor stretches these, which are meant to be compared in simulated time.
    params = {"COM_OBC_LOSS_T": 5, "COM_RC_LOSS_T": 2, **(params or {})}
    place = origin.lat_deg, origin.lon_deg, origin.alt_amsl_m
    with (
        Px4Sitl(*place, speed=PX4_SPEED, params=params, **options) as px4,
        socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as companion,
        socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as ground,
    ):
        companion.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
        companion.bind(("127.0.0.1", int(px4.url.rpartition(":")[2])))
        ground.bind(("127.0.0.1", 0))
        yield Rig(UdpWire(companion, ground, px4.ground_port), origin, px4.instance + 1)
