"""The messages that the autopilot streams, at PX4's default rates for a companion's link."""

import math
from typing import Any

from overfly_hil.autopilot.airframe import TICK_MS, TICK_S, Airframe, Origin
from overfly_hil.autopilot.commander import PILOTED, READY_S, Commander, Mode
from overfly_hil.autopilot.dynamics import LAND, STEER, TAKE_OFF
from overfly_hil.autopilot.navigator import Navigator
from overfly_hil.autopilot.params import Params
from overfly_hil.autopilot.rangefinder import Rangefinder
from overfly_hil.autopilot.storage import FENCE, MISSION, RALLY, Storage
from overfly_hil.autopilot.wire import Layout, mav

Values = tuple[Any, ...] | None  # None: nothing to send yet

# None: sent only on request.
PERIODS_MS = {
    "HEARTBEAT": 1000,
    "ATTITUDE": 10,
    "GLOBAL_POSITION_INT": 20,
    "POSITION_TARGET_GLOBAL_INT": 100,
    "TIMESYNC": 100,
    "DISTANCE_SENSOR": 100,
    "GPS_RAW_INT": 125,
    "SYS_STATUS": 200,
    "EXTENDED_SYS_STATE": 200,
    "MISSION_CURRENT": 1000,
    "SYSTEM_TIME": 1000,
    "ESTIMATOR_STATUS": 1000,
    "BATTERY_STATUS": 2000,
    "HOME_POSITION": 2000,
    "CURRENT_MODE": 2000,
    "AUTOPILOT_VERSION": None,
    "FLIGHT_INFORMATION": None,
}
PAYLOADS = {
    "MISSION_CURRENT": "<HHBBIII",
    "TIMESYNC": "<qq",
    "DISTANCE_SENSOR": "<IHHHBBBB",
    "FLIGHT_INFORMATION": "<QQQI",
    "SYS_STATUS": "<IIIHHh12xb",
    "BATTERY_STATUS": "<iih10HhBBBbiB",
}
LAYOUTS = {name: Layout.of(name, PAYLOADS.get(name)) for name in PERIODS_MS}
BOOT_UNIX_S = 1_780_315_200  # noon on 1 June 2026: a fixed date keeps simulated flights repeatable
FIRMWARE = 1 << 24 | 18 << 16  # 1.18.0-dev
CAPABILITIES = 59647
SENSORS_PRESENT, SENSORS_ENABLED, SENSORS_HEALTHY = 0x200402F, 0x201402F, 0x320C83F
ESTIMATING, DEAD_RECKONING, STARTING = 895, 101, 164
STANDARD_MODES = {
    Mode.POSITION: 1,
    Mode.ALTITUDE: 4,
    Mode.RETURN: 5,
    Mode.MISSION: 6,
    Mode.LAND: 7,
    Mode.TAKEOFF: 8,
}
NO_MISSION, NOT_STARTED, ACTIVE, PAUSED, COMPLETE = range(1, 6)


class Telemetry:
    """One method for each message, named after it: the simulation's time in, the wire's values out."""

    def __init__(
        self,
        airframe: Airframe,
        commander: Commander,
        navigator: Navigator,
        origin: Origin,
        params: Params,
        storage: Storage,
        rangefinder: Rangefinder | None = None,
    ) -> None:
        self._rangefinder = rangefinder
        self._airframe, self._commander, self._navigator = airframe, commander, navigator
        self._origin, self._params, self._storage = origin, params, storage
        self.boot_ms = airframe.time_ms

    def heartbeat(self, time_ms: int) -> Values:
        commander = self._commander
        flags = (81 if commander.mode in PILOTED else 29) | commander.armed * mav.MAV_MODE_FLAG_SAFETY_ARMED
        flags |= bool(self._params["SYS_HITL"] > 0) * mav.MAV_MODE_FLAG_HIL_ENABLED
        if commander.armed:
            status = mav.MAV_STATE_CRITICAL if commander.failsafe.action else mav.MAV_STATE_ACTIVE
        else:
            status = mav.MAV_STATE_STANDBY if commander.ready else mav.MAV_STATE_UNINIT
        return commander.mode, self._params["MAV_TYPE"], mav.MAV_AUTOPILOT_PX4, flags, status, 3

    def current_mode(self, time_ms: int) -> Values:
        return self._commander.mode, self._commander.intended, STANDARD_MODES.get(self._commander.mode, 0)

    def attitude(self, time_ms: int) -> Values:
        now, before = self._airframe.at(time_ms), self._airframe.at(time_ms - TICK_MS)
        rates = (now[6] - before[6]) / TICK_S, (now[7] - before[7]) / TICK_S, (now[8] - before[8]) / TICK_S
        return (
            time_ms - self.boot_ms,
            now.roll_rad,
            now.pitch_rad,
            math.remainder(now.yaw_rad, math.tau),
            *rates,
        )

    def global_position_int(self, time_ms: int) -> Values:
        if not self._commander.has_home:
            return None
        now = self._airframe.at(time_ms)
        return (
            time_ms - self.boot_ms,
            *self._geodetic(now.x_m, now.y_m, now.z_m),
            round((now.z_m - self._navigator.home[2]) * 1000),
            *(round(now.north_mps * 100), round(now.east_mps * 100), round(-now.up_mps * 100)),
            round(math.degrees(now.yaw_rad) * 100) % 36000,
        )

    def position_target_global_int(self, time_ms: int) -> Values:
        setpoint, now = self._airframe.setpoint, self._airframe.now
        if setpoint is None or setpoint.kind == STEER:
            return None
        lat, lon, alt_mm = self._geodetic(*setpoint.point)
        motion = now.north_mps, now.east_mps, -now.up_mps, 0, 0, 0, math.remainder(now.yaw_rad, math.tau), 0
        return time_ms - self.boot_ms, lat, lon, alt_mm / 1000, *motion, 0, mav.MAV_FRAME_GLOBAL_INT

    def distance_sensor(self, time_ms: int) -> Values:
        if not (rangefinder := self._rangefinder):
            return None
        range_m = rangefinder.read(self._airframe.at(time_ms), self._airframe.ground_m)
        centimetres = (round(100 * m) for m in (rangefinder.nearest_m, rangefinder.reach_m, range_m))
        return time_ms - self.boot_ms, *centimetres, 0, 0, mav.MAV_SENSOR_ROTATION_PITCH_270, 0

    def gps_raw_int(self, time_ms: int) -> Values:
        now = self._airframe.now
        place = self._geodetic(now.x_m, now.y_m, now.z_m)
        speed = round(math.hypot(now.east_mps, now.north_mps) * 100)
        course = round(math.degrees(math.atan2(now.east_mps, now.north_mps)) * 100) % 36000
        fix, satellites = 3 * self._commander.has_gps, min(max(self._params["SIM_GPS_USED"], 0), 255)
        return 0, *place, 70, 110, speed, course, fix, satellites, place[2], 900, 1780, 400, 0, 0

    def home_position(self, time_ms: int) -> Values:
        if not self._commander.has_home:
            return None
        x_m, y_m, z_m = self._navigator.home
        return (
            *self._geodetic(x_m, y_m, z_m),
            y_m,
            x_m,
            -z_m,
            1,
            0,
            0,
            0,
            0,
            0,
            0,
            (time_ms - self.boot_ms) * 1000,
        )

    def sys_status(self, time_ms: int) -> Values:
        commander = self._commander
        passed = commander.ready or commander.armed
        health = SENSORS_HEALTHY | passed * mav.MAV_SYS_STATUS_PREARM_CHECK
        return SENSORS_PRESENT, SENSORS_ENABLED, health, 0, self._millivolts(), -100, self._percent()

    def battery_status(self, time_ms: int) -> Values:
        thresholds = [self._params[name] for name in ("BAT_LOW_THR", "BAT_CRIT_THR", "BAT_EMERGEN_THR")]
        state = mav.MAV_BATTERY_CHARGE_STATE_OK + sum(self._commander.battery < level for level in thresholds)
        return 0, -1, 32767, self._millivolts(), *[65535] * 9, -100, 0, 1, 1, self._percent(), 0, state

    def extended_sys_state(self, time_ms: int) -> Values:
        setpoint = self._airframe.setpoint
        if self._airframe.landed:
            return 0, mav.MAV_LANDED_STATE_ON_GROUND
        phases = {TAKE_OFF: mav.MAV_LANDED_STATE_TAKEOFF, LAND: mav.MAV_LANDED_STATE_LANDING}
        return 0, phases.get(setpoint.kind if setpoint else -1, mav.MAV_LANDED_STATE_IN_AIR)

    def estimator_status(self, time_ms: int) -> Values:
        commander = self._commander
        flags = DEAD_RECKONING if commander.position_lost else ESTIMATING
        flags = flags if commander.uptime_s > READY_S / 2 else STARTING
        return (time_ms - self.boot_ms) * 1000, 0.05, 0.05, 0.05, 0.05, math.nan, math.nan, 0.3, 0.5, flags

    def mission_current(self, time_ms: int) -> Values:
        navigator, storage = self._navigator, self._storage
        active = self._commander.mode in (Mode.MISSION, Mode.TAKEOFF, Mode.LAND)
        if not navigator.feasible:
            state = NO_MISSION
        elif navigator.finished:
            state = COMPLETE
        else:
            state = ACTIVE if active else PAUSED if storage.index else NOT_STARTED
        total = len(storage.items[MISSION]) or 65535
        return (
            storage.index,
            total,
            state,
            2 - active,
            storage.ids[MISSION],
            storage.ids[FENCE],
            storage.ids[RALLY],
        )

    def system_time(self, time_ms: int) -> Values:
        return BOOT_UNIX_S * 10**6 + time_ms * 1000, time_ms - self.boot_ms

    def timesync(self, time_ms: int) -> Values:
        return 0, (time_ms - self.boot_ms) * 10**6

    def autopilot_version(self, time_ms: int) -> Values:
        return CAPABILITIES, 1, FIRMWARE, FIRMWARE, 0, 1, 0, 0, *[0] * 42

    def flight_information(self, time_ms: int) -> Values:
        commander = self._commander
        return round(commander.armed_s * 1e6), round(commander.takeoff_s * 1e6), 0, time_ms - self.boot_ms

    def _geodetic(self, x_m: float, y_m: float, z_m: float) -> tuple[int, int, int]:
        lat_deg, lon_deg = self._origin.to_latlon(x_m, y_m)
        return round(lat_deg * 1e7), round(lon_deg * 1e7), round((self._origin.alt_amsl_m + z_m) * 1000)

    def _percent(self) -> int:
        return round(self._commander.battery * 100)

    def _millivolts(self) -> int:
        return round(14_400 + 1800 * self._commander.battery)
