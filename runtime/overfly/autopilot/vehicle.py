"""What the autopilot has said about itself. Times are on the flight's clock unless named `boot`."""

import math
from collections.abc import Callable
from enum import Enum

from overfly.autopilot.history import History, Triple
from overfly.autopilot.payload import Payload
from overfly.autopilot.timesync import TimeSync
from overfly.autopilot.wire import Message, mavlink, unpack
from overfly.mission.geodesy import LocalFrame

STALE_POSE_S = 2.0
EARLIEST_UNIX_S = 1.5e9  # with no GPS time yet, PX4 counts from 1970 or 2000
PREARM_CHECK = 1 << 28

# PX4's SIH airframes, which no aircraft has. The other simulators' ids are also those of real airframes.
SIMULATED_AIRFRAMES = range(10040, 10046)


class Mode(Enum):
    """PX4's (main mode, sub-mode)."""

    OTHER = (0, 0)
    POSITION = (3, 0)
    HOLD = (4, 3)
    MISSION = (4, 4)
    RETURN = (4, 5)
    LAND = (4, 6)

    @classmethod
    def of(cls, custom_mode: int) -> "Mode":
        return _MODES.get((custom_mode >> 16 & 255, custom_mode >> 24), cls.OTHER)


_MODES = {mode.value: mode for mode in Mode}


class Vehicle:
    def __init__(self, frame: LocalFrame) -> None:
        self._frame = frame
        self.sync = TimeSync()
        self.payload = Payload()
        self.heard: set[int] = set()  # the kinds of message taken in
        self.autopilot: int | None = None  # MAV_AUTOPILOT
        self.airframe: int | None = None  # MAV_TYPE
        self.firmware: tuple[int, int, int] | None = None
        self.parameters: dict[str, float | None] = {}  # None: it has no such parameter, or never answered
        self.hil = False
        self.armed = False
        self.airborne: bool | None = None
        self.can_arm = False
        self.mode = Mode.OTHER
        self.position: Triple | None = None  # x, y, height above home
        self.velocity: Triple = (0.0, 0.0, 0.0)  # east, north, up
        self.home_xy: tuple[float, float] | None = None
        self.target: Triple | None = None  # the waypoint being flown to: x, y, altitude above sea level
        self.target_s = -math.inf
        self.home_amsl_m = 0.0
        self.mission_id: int | None = None  # these three change with what is stored
        self.fence_id: int | None = None
        self.rally_id: int | None = None
        self.mission_valid = True
        self.battery_percent: int | None = None
        self.wind_mps = 0.0
        self.has_radio = False
        self.utc_offset_s: float | None = None  # UTC minus the flight's clock
        self.takeoff_boot_s: float | None = None  # known only when asked for; 0 on the ground
        self.critical = False
        self._overruled = False
        self._position_valid = True
        self._target_boot_ms = -1
        self._positions = History()
        self._attitudes = History(angles=True)

    @property
    def failsafe(self) -> bool:
        return self.critical or self._overruled

    @property
    def simulating(self) -> bool:
        return self.hil or self.parameters.get("SYS_AUTOSTART") in SIMULATED_AIRFRAMES

    @property
    def boot_s(self) -> float:
        return self._attitudes.newest_s

    @property
    def pose_s(self) -> float:
        """The latest moment for which there is a pose."""
        return min(self._positions.newest_s, self._attitudes.newest_s) + self.sync.offset_s

    def located(self, now_s: float) -> bool:
        """PX4 goes on sending positions when it has lost them, so the estimator is asked too."""
        return self._position_valid and now_s - self.pose_s < STALE_POSE_S

    def pose(self, time_s: float, beyond_s: float = 0.0) -> tuple[float, ...] | None:
        """(x, y, height, roll, pitch, yaw), if telemetry from both sides of that moment is at hand."""
        boot_s = time_s - self.sync.offset_s
        position, attitude = self._positions.at(boot_s, beyond_s), self._attitudes.at(boot_s, beyond_s)
        return position + attitude if position and attitude and self._position_valid else None

    def update(self, kind: int, message: Message, now_s: float) -> None:
        if handler := _HANDLERS.get(kind):
            self.heard.add(kind)
            handler(self, message, now_s)

    def _heartbeat(self, message: Message, now_s: float) -> None:
        self.autopilot, self.airframe = message.autopilot, message.type
        self.armed = bool(message.base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED)
        self.hil = bool(message.base_mode & mavlink.MAV_MODE_FLAG_HIL_ENABLED)
        self.mode = Mode.of(message.custom_mode)
        self.critical = message.system_status > mavlink.MAV_STATE_ACTIVE

    def _current_mode(self, message: Message, now_s: float) -> None:
        """Sent on change, where the heartbeat may be a second late."""
        self.mode = Mode.of(message.custom_mode)
        self._overruled = message.intended_custom_mode not in (0, message.custom_mode)

    def _position(self, message: Message, now_s: float) -> None:
        position = (*self._xy(message.lat, message.lon), message.relative_alt / 1000)
        if self._positions.add(message.time_boot_ms / 1000, position):
            self.position = position
            self.velocity = (message.vy / 100, message.vx / 100, -message.vz / 100)

    def _attitude(self, message: Message, now_s: float) -> None:
        if self._attitudes.add(message.time_boot_ms / 1000, (message.roll, message.pitch, message.yaw)):
            self.sync.heard(message.time_boot_ms / 1000, now_s)

    def _target(self, message: Message, now_s: float) -> None:
        if message.time_boot_ms > self._target_boot_ms:
            self._target_boot_ms = message.time_boot_ms
            self.target = (*self._xy(message.lat_int, message.lon_int), message.alt)
            self.target_s = message.time_boot_ms / 1000 + self.sync.offset_s

    def _home(self, message: Message, now_s: float) -> None:
        self.home_xy = self._xy(message.latitude, message.longitude)
        self.home_amsl_m = message.altitude / 1000

    def _mission_current(self, message: Message, now_s: float) -> None:
        self.mission_id, self.fence_id, self.rally_id = unpack(message, "<III", 6)
        self.mission_valid = unpack(message, "B", 4)[0] != mavlink.MISSION_STATE_NO_MISSION

    def _mission_count(self, message: Message, now_s: float) -> None:
        if message.mission_type == mavlink.MAV_MISSION_TYPE_MISSION and message.count:
            (self.mission_id,) = unpack(message, "<I", 5)

    def _status(self, message: Message, now_s: float) -> None:
        healthy = message.onboard_control_sensors_health
        self.can_arm = bool(healthy & PREARM_CHECK)
        radio = mavlink.MAV_SYS_STATUS_SENSOR_RC_RECEIVER
        self.has_radio = bool(healthy & message.onboard_control_sensors_present & radio)
        self.battery_percent = message.battery_remaining if message.battery_remaining >= 0 else None

    def _landed_state(self, message: Message, now_s: float) -> None:
        if message.landed_state != mavlink.MAV_LANDED_STATE_UNDEFINED:
            self.airborne = message.landed_state > mavlink.MAV_LANDED_STATE_ON_GROUND

    def _estimator(self, message: Message, now_s: float) -> None:
        self._position_valid = bool(message.flags & mavlink.ESTIMATOR_POS_HORIZ_ABS)

    def _wind(self, message: Message, now_s: float) -> None:
        speed_mps = math.hypot(message.wind_x, message.wind_y)
        self.wind_mps = speed_mps if math.isfinite(speed_mps) else 0.0

    def _system_time(self, message: Message, now_s: float) -> None:
        if message.time_unix_usec / 1e6 > EARLIEST_UNIX_S:
            self.utc_offset_s = message.time_unix_usec / 1e6 - now_s

    def _version(self, message: Message, now_s: float) -> None:
        major, minor, patch, _ = message.flight_sw_version.to_bytes(4, "big")
        self.firmware = (major, minor, patch)

    def _flight_information(self, message: Message, now_s: float) -> None:
        self.takeoff_boot_s = message.takeoff_time_utc / 1e6  # since boot, despite its name

    def _xy(self, lat_e7: int, lon_e7: int) -> tuple[float, float]:
        return self._frame.to_xy(lat_e7 / 1e7, lon_e7 / 1e7)


_HANDLERS: dict[int, Callable[[Vehicle, Message, float], None]] = {
    mavlink.MAVLINK_MSG_ID_HEARTBEAT: Vehicle._heartbeat,
    mavlink.MAVLINK_MSG_ID_CURRENT_MODE: Vehicle._current_mode,
    mavlink.MAVLINK_MSG_ID_GLOBAL_POSITION_INT: Vehicle._position,
    mavlink.MAVLINK_MSG_ID_ATTITUDE: Vehicle._attitude,
    mavlink.MAVLINK_MSG_ID_POSITION_TARGET_GLOBAL_INT: Vehicle._target,
    mavlink.MAVLINK_MSG_ID_HOME_POSITION: Vehicle._home,
    mavlink.MAVLINK_MSG_ID_MISSION_CURRENT: Vehicle._mission_current,
    mavlink.MAVLINK_MSG_ID_MISSION_COUNT: Vehicle._mission_count,
    mavlink.MAVLINK_MSG_ID_SYS_STATUS: Vehicle._status,
    mavlink.MAVLINK_MSG_ID_EXTENDED_SYS_STATE: Vehicle._landed_state,
    mavlink.MAVLINK_MSG_ID_ESTIMATOR_STATUS: Vehicle._estimator,
    mavlink.MAVLINK_MSG_ID_WIND_COV: Vehicle._wind,
    mavlink.MAVLINK_MSG_ID_SYSTEM_TIME: Vehicle._system_time,
    mavlink.MAVLINK_MSG_ID_AUTOPILOT_VERSION: Vehicle._version,
    mavlink.MAVLINK_MSG_ID_FLIGHT_INFORMATION: Vehicle._flight_information,
}
