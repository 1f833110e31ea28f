"""The built-in autopilot as its users see it: bytes in, bytes out, and a clock that they advance."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from overfly_hil.autopilot.airframe import Airframe, Origin
from overfly_hil.autopilot.commander import Commander, Mode
from overfly_hil.autopilot.commands import Commands
from overfly_hil.autopilot.navigator import Navigator
from overfly_hil.autopilot.params import Params, battery_params
from overfly_hil.autopilot.rangefinder import Rangefinder
from overfly_hil.autopilot.storage import FENCE, MISSION, Item, Storage, Transfer
from overfly_hil.autopilot.streams import Streams
from overfly_hil.autopilot.telemetry import LAYOUTS, Telemetry
from overfly_hil.autopilot.wire import (
    COMPONENT,
    EVENT,
    GROUND_SYSTEM,
    SYSTEM,
    Event,
    Layout,
    Link,
    Message,
    mav,
)

MISSION_ITEM_REACHED = Layout.of("MISSION_ITEM_REACHED")
REACHED_REPEATS_MS = range(0, 11_000, 1000)
REAL_AIRFRAME = 4001
GROUND_PERIOD_MS = 200
EVENT_LEVELS = 0x66


@dataclass
class Port:
    link: Link
    transfer: Transfer
    streams: Streams


class BuiltinAutopilot:
    """System 255 is taken to be a ground station on a link of its own; every other sender is the companion.

    `wind_mps` is the air's velocity, east and north.
    `battery_s` is the armed time from full to empty; without it the battery never falls below half. With
    `simulating=False` it says that it is a real aircraft. `ground_m` gives the ground's height, in any datum,
    at a latitude and longitude; without it the ground is level. It is not thread-safe.
    """

    def __init__(
        self,
        lat_deg: float,
        lon_deg: float,
        alt_amsl_m: float = 488.0,
        *,
        seed: int = 0,
        wind_mps: tuple[float, float] = (0.0, 0.0),
        battery_s: float | None = None,
        params: Mapping[str, float] | None = None,
        simulating: bool = True,
        ground_m: Callable[[float, float], float] | None = None,
        rangefinder: Rangefinder | None = None,
    ) -> None:
        # PX4's simulator names the side that the wind comes from.
        wind = {"SIH_WIND_E": -wind_mps[0], "SIH_WIND_N": -wind_mps[1]}
        identity = {} if simulating else {"SYS_AUTOSTART": REAL_AIRFRAME}
        self.params = Params({**wind, **battery_params(battery_s), **identity, **(params or {})})
        self.time_s = 0.0
        self._time_ms = 0
        self._simulating = simulating
        self._origin = Origin(lat_deg, lon_deg, alt_amsl_m)
        self._ground_m, self._rangefinder = ground_m, rangefinder
        self._datum_m = ground_m(lat_deg, lon_deg) if ground_m else 0.0
        self._airframe = Airframe(self.params, seed, self._ground_at)
        self._storage = Storage()
        self._companion_link, self._ground_link = Link(), Link()
        self._decoder = mav.MAVLink(None)
        self._decoder.robust_parsing = True
        self.reboot()

    @property
    def armed(self) -> bool:
        return self._commander.armed

    @property
    def landed(self) -> bool:
        return self._airframe.landed

    @property
    def mode(self) -> Mode:
        return self._commander.mode

    @property
    def failsafe(self) -> bool:
        return bool(self._commander.failsafe.action)

    @property
    def simulating(self) -> bool:
        return self.params["SYS_AUTOSTART"] != REAL_AIRFRAME

    @property
    def battery(self) -> float:
        """From 1, full, to 0."""
        return self._commander.battery

    @property
    def home_height_m(self) -> float:
        return self._navigator.home[2]

    @property
    def mission(self) -> list[Item]:
        """The same list until another is stored; likewise `fence`."""
        return self._storage.items[MISSION]

    @property
    def fence(self) -> list[Item]:
        return self._storage.items[FENCE]

    @property
    def mission_index(self) -> int:
        return self._storage.index

    @property
    def mission_finished(self) -> bool:
        return self._navigator.finished

    def receive(self, data: bytes) -> None:
        """Answers are ready at once: `advance(time_s)` collects them without moving the clock."""
        for message in self._decoder.parse_buffer(data) or ():
            if message.get_msgId() >= 0:
                self._handle(message)

    def advance(self, to_s: float) -> bytes:
        """Run until `to_s`, and return what was sent to the companion since the last call."""
        self.time_s = max(self.time_s, to_s)
        to_ms = math.floor(self.time_s * 1000 + 1e-6)
        while self._time_ms < to_ms:
            # The airframe runs up to a tick ahead, so that any moment can be interpolated.
            if self._airframe.time_ms <= self._time_ms:
                self._tick()
            self._time_ms = min(self._airframe.time_ms, to_ms)
            for port in self._ports.values():
                port.streams.send_due(self._time_ms)
        return self._companion_link.drain()

    def ground_output(self) -> bytes:
        """What was sent to the ground station since the last call. Its link starts with its first packet."""
        return self._ground_link.drain()

    def true_pose(self, time_s: float) -> tuple[float, float, float, float, float, float]:
        """Latitude, longitude, height above where it started, and roll, pitch and yaw as in ATTITUDE."""
        at = self._airframe.at(time_s * 1000)
        yaw_rad = math.remainder(at.yaw_rad, math.tau)
        return *self._origin.to_latlon(at.x_m, at.y_m), at.z_m, at.roll_rad, at.pitch_rad, yaw_rad

    def shift_home(self, up_m: float) -> None:
        """Move home's altitude, and with it every height that is relative to home. The ground stays."""
        x_m, y_m, z_m = self._navigator.home
        self._navigator.home = (x_m, y_m, z_m + up_m)

    def reboot(self) -> None:
        """Parameters and missions survive; rates, transfers and uptime do not. In the air it falls."""
        airframe, origin, params, storage = self._airframe, self._origin, self.params, self._storage
        airframe.follow(None)
        storage.uploader = None
        self._navigator = navigator = Navigator(airframe, origin, params, storage, self._emit)
        self._commander = commander = Commander(airframe, navigator, params, storage, self._emit)
        self._commands = Commands(airframe, commander, navigator, origin)
        self._telemetry = Telemetry(
            airframe, commander, navigator, origin, params, storage, self._rangefinder
        )
        self._telemetry.boot_ms = self._time_ms
        self._ports: dict[Link, Port] = {}
        self._open(self._companion_link)
        self._event_count = 0
        self._reached: int | None = None
        self._reached_ms = 0

    def _ground_at(self, x_m: float, y_m: float) -> float:
        return self._ground_m(*self._origin.to_latlon(x_m, y_m)) - self._datum_m if self._ground_m else 0.0

    def _open(self, link: Link) -> Port:
        if link not in self._ports:
            shortest_ms = GROUND_PERIOD_MS if link is self._ground_link else 0
            transfer = Transfer(self._storage, link, self._commander.stored)
            self._ports[link] = Port(
                link, transfer, Streams(self._telemetry, link, self._time_ms, shortest_ms)
            )
        return self._ports[link]

    def _tick(self) -> None:
        self._airframe.tick(self._commander.armed)
        self._commander.tick()
        reached = self._navigator.reached
        if reached != self._reached:
            self._reached, self._reached_ms = reached, self._time_ms
        since_ms = self._time_ms - self._reached_ms
        for port in self._ports.values():
            port.transfer.tick(self._time_ms / 1000)
            if reached is not None and since_ms == 0:
                port.streams.send_once(mav.MAVLINK_MSG_ID_MISSION_CURRENT, self._time_ms)
            if reached is not None and since_ms in REACHED_REPEATS_MS:
                port.link.send(MISSION_ITEM_REACHED, reached)

    def _emit(self, event: Event) -> None:
        self._event_count = (self._event_count + 1) & 0xFFFF
        for link in self._ports:
            link.send(
                EVENT, event, self._time_ms - self._telemetry.boot_ms, self._event_count, 0, 0, EVENT_LEVELS
            )

    def _handle(self, message: Message) -> None:
        from_ground = message.get_srcSystem() == GROUND_SYSTEM
        port = self._open(self._ground_link if from_ground else self._companion_link)
        kind, commander = message.get_type(), self._commander
        system, component = getattr(message, "target_system", 0), getattr(message, "target_component", 0)
        forwards = self._simulating or self.params["MAV_1_FORWARD"]
        if forwards and (system, component) != (SYSTEM, COMPONENT):
            for link in self._ports.keys() - {port.link}:
                link.forward(message)
        if system not in (0, SYSTEM) or component not in (0, COMPONENT, mav.MAV_COMP_ID_MISSIONPLANNER):
            return
        if kind.startswith("MISSION_"):
            port.transfer.handle(message, self._time_ms / 1000)
        elif kind in ("PARAM_REQUEST_READ", "PARAM_REQUEST_LIST", "PARAM_SET"):
            self.params.handle(message, port.link)
        elif kind in ("COMMAND_LONG", "COMMAND_INT"):
            self._commands.handle(message, port.link, port.streams, self._time_ms)
        elif kind == "SET_MODE":
            self._commands.set_mode(message.custom_mode)
        elif kind == "MANUAL_CONTROL":
            commander.move_sticks(message)
        elif kind == "TIMESYNC" and message.tc1 == 0:
            port.link.send(
                LAYOUTS["TIMESYNC"], (self._time_ms - self._telemetry.boot_ms) * 10**6, message.ts1
            )
        elif kind == "HEARTBEAT" and message.type == mav.MAV_TYPE_GCS:
            commander.ground_heard_s = commander.uptime_s
        elif kind == "HEARTBEAT" and message.type == mav.MAV_TYPE_ONBOARD_CONTROLLER:
            commander.companion_heard_s = commander.uptime_s
