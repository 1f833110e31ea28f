"""Arming, modes and health. The mode flown is the one the user chose, unless a failsafe overrules it."""

import math
from collections.abc import Callable
from enum import IntEnum

from overfly_hil.autopilot import failsafe
from overfly_hil.autopilot.airframe import TICK_S, Airframe, Point
from overfly_hil.autopilot.failsafe import Action, Failsafe
from overfly_hil.autopilot.navigator import Navigator, Steps
from overfly_hil.autopilot.params import Params
from overfly_hil.autopilot.storage import FENCE, MISSION, Storage
from overfly_hil.autopilot.wire import Event, Message

HOME_SET_S = 2.3
READY_S = 4.0
POSITION_TIMEOUT_S = 5.2
POSITION_RECOVERY_S = 2.0
BLIND_DESCENT_MPS = 0.8
FENCE_PERIOD_TICKS = 4
RETURN_DELAY_TICKS = 2


class Mode(IntEnum):
    """PX4's custom_mode."""

    MANUAL = 1 << 16
    ALTITUDE = 2 << 16
    POSITION = 3 << 16
    STABILIZED = 7 << 16
    TAKEOFF = 4 << 16 | 2 << 24
    HOLD = 4 << 16 | 3 << 24
    MISSION = 4 << 16 | 4 << 24
    RETURN = 4 << 16 | 5 << 24
    LAND = 4 << 16 | 6 << 24


PILOTED = {Mode.MANUAL, Mode.ALTITUDE, Mode.POSITION, Mode.STABILIZED}
FAILSAFE_MODES = {
    Action.HOLD: Mode.HOLD,
    Action.RETURN: Mode.RETURN,
    Action.LAND: Mode.LAND,
    Action.DESCEND: Mode.LAND,
}


class Commander:
    def __init__(
        self,
        airframe: Airframe,
        navigator: Navigator,
        params: Params,
        storage: Storage,
        emit: Callable[[Event], None],
    ) -> None:
        self._airframe, self._navigator, self._params, self._storage = airframe, navigator, params, storage
        self._emit = emit
        self.failsafe = Failsafe(params, emit)
        self.uptime_s = 0.0
        self.armed = False
        self.mode = self.intended = self._after_landing = Mode.HOLD
        self.armed_s = self.takeoff_s = 0.0  # uptimes; 0 while disarmed
        self.battery = 1.0
        self.position_lost = False
        self.companion_heard_s = self.ground_heard_s = self._sticks_heard_s = -math.inf
        self._sticks = (0.0, 0.0, 0.0)
        self._steps: Steps | None = None
        self._ticks = self._return_tick = 0
        self._flown_s = self._grounded_s = self._gps_changed_s = 0.0
        self._had_gps, self._breached, self._was_landed = True, False, True
        self._takeoff_z_m: float | None = None
        self._hold_at: Point | None = None

    @property
    def has_home(self) -> bool:
        return self.uptime_s >= HOME_SET_S

    @property
    def has_gps(self) -> bool:
        return self._params["SIM_GPS_USED"] >= 4

    @property
    def ready(self) -> bool:
        """Whether it could be armed in its present mode."""
        needs_ground = self._params["NAV_DLL_ACT"] > 0 and not self._has_ground_station
        healthy = self.uptime_s >= READY_S and self.has_gps and self.battery >= self._params["BAT_CRIT_THR"]
        allowed = self.mode not in (Mode.RETURN, Mode.LAND) and self._can_fly(self.mode)
        return healthy and allowed and not needs_ground and not self._breached

    @property
    def _has_ground_station(self) -> bool:
        return self.uptime_s - self.ground_heard_s <= self._params["COM_DL_LOSS_T"]

    @property
    def _has_sticks(self) -> bool:
        return self.uptime_s - self._sticks_heard_s <= self._params["COM_RC_LOSS_T"]

    def arm(self) -> bool:
        if self.armed:
            return True
        if not self.ready:
            self._emit(Event.ARMING_DENIED)
            return False
        self.armed, self._flown_s, self._grounded_s = True, 0.0, 0.0
        self.armed_s = self.uptime_s
        self._navigator.home = self._airframe.position
        if self._navigator.finished:
            self._storage.index = 0
        self._emit(Event.ARMED)
        self._enter(self.mode)
        return True

    def disarm(self, *, force: bool = False) -> bool:
        if not self._airframe.landed and not force:
            return False
        if self.armed:
            self.armed, self.battery, self.intended = False, 1.0, self._after_landing
            self.armed_s = self.takeoff_s = 0.0
            self.failsafe.clear()
            self._emit(Event.DISARMED)
            self._enter(self.intended)
        return True

    def select(self, mode: Mode) -> bool:
        """A mode change by anyone overrides the failsafes in force."""
        if self.armed and not self._can_fly(mode):
            self._emit(Event.MODE_REFUSED)
            return False
        self.failsafe.override()
        self._intend(mode)
        return True

    def take_off(self, z_m: float | None) -> bool:
        self._takeoff_z_m = z_m
        return self.select(Mode.TAKEOFF)

    def reposition(self, point: Point | None, speed_mps: float, yaw_rad: float) -> None:
        """With no point it stops: this is how a ground station pauses."""
        if point is not None and not self._navigator.fence.allows(point, self._navigator.home):
            self._emit(Event.REPOSITION_OUTSIDE_FENCE)
        elif self.armed and self.mode is Mode.HOLD:
            self._navigator.change_speed(speed_mps)
            self._run(self._navigator.hold(point, yaw_rad))

    def move_sticks(self, message: Message) -> None:
        if self._params["COM_RC_IN_MODE"] in (0, 4):
            return
        sticks = (message.x / 1000, message.y / 1000, message.z / 500 - 1)
        moved = max(abs(new - old) for new, old in zip(sticks, self._sticks, strict=True))
        taking_over = self._has_sticks and moved > self._params["COM_RC_STICK_OV"] / 100
        self._sticks, self._sticks_heard_s = sticks, self.uptime_s
        allowed = self.armed and self.mode not in PILOTED and int(self._params["COM_RC_OVERRIDE"]) & 1
        if taking_over and allowed and self.select(Mode.POSITION):
            self._emit(Event.STICK_TAKEOVER)

    def stored(self, kind: int) -> None:
        """The mission or the fence has changed."""
        if kind == FENCE:
            self._navigator.load_fence()
        if kind in (MISSION, FENCE) and self.has_home:
            self._navigator.check_mission()
            if self.armed and self.mode is Mode.MISSION:
                self._fly_mission(entering=False)

    def tick(self) -> None:
        had_home = self.has_home
        self._ticks += 1
        self.uptime_s = self._ticks * TICK_S
        if not had_home and self.has_home:
            self._navigator.check_mission()
        self._watch_health()
        if self.armed:
            self._watch_flight()
            if self._ticks == self._return_tick and self.select(Mode.RETURN):
                self._emit(Event.RETURNING)
            self._resume()

    def _can_fly(self, mode: Mode) -> bool:
        if mode in PILOTED:
            return self._has_sticks and not (self.position_lost and mode is Mode.POSITION)
        return not self.position_lost and (mode is not Mode.MISSION or self._navigator.feasible)

    def _intend(self, mode: Mode) -> None:
        self.intended = mode
        if mode not in (Mode.TAKEOFF, Mode.RETURN, Mode.LAND):
            self._after_landing = mode
        if mode is not self.mode and self.failsafe.action is Action.NONE:
            self._enter(mode)

    def _enter(self, mode: Mode) -> None:
        navigator, airframe = self._navigator, self._airframe
        self.mode = mode
        hold_at, self._hold_at = self._hold_at, None
        airframe.cruise_at(None)
        if not self.armed:
            self._steps = None
            airframe.follow(None)
        elif mode in PILOTED or self.failsafe.action is Action.DESCEND:
            self._run(self._steer())
        elif mode is Mode.MISSION:
            navigator.check_mission()
            self._fly_mission(entering=True)
        elif mode is Mode.TAKEOFF:
            default_m = airframe.now.z_m + self._params["MIS_TAKEOFF_ALT"]
            self._run(navigator.climb(default_m if self._takeoff_z_m is None else self._takeoff_z_m))
        elif mode is Mode.RETURN:
            self._run(navigator.return_home())
        else:
            self._run(navigator.land() if mode is Mode.LAND else navigator.hold(hold_at))

    def _fly_mission(self, *, entering: bool) -> None:
        if self._navigator.feasible:
            self._run(self._navigator.mission(entering=entering))
        else:
            self._emit(Event.NO_VALID_MISSION)
            self._hold_at = self._airframe.position
            self._intend(Mode.HOLD)

    def _run(self, steps: Steps) -> None:
        self._steps = steps
        self._resume()

    def _resume(self) -> None:
        if self._steps is None or next(self._steps, True) is None:
            return
        self._steps = None
        if self.mode is Mode.MISSION and self._navigator.wants_return:
            # PX4 ends the mission before it obeys the last item, so Hold shows briefly before Return.
            self._return_tick = self._ticks + RETURN_DELAY_TICKS
        if self.mode in (Mode.MISSION, Mode.TAKEOFF) and not self._airframe.landed:
            setpoint = self._airframe.setpoint
            self._hold_at = setpoint.point if setpoint else None
            self._intend(Mode.HOLD)

    def _steer(self) -> Steps:
        params, airframe = self._params, self._airframe
        while True:
            if self.mode in PILOTED:
                forward, right, up = self._sticks if self._has_sticks else (0.0, 0.0, 0.0)
                sine, cosine = math.sin(airframe.now.yaw_rad), math.cos(airframe.now.yaw_rad)
                east, north = forward * sine + right * cosine, forward * cosine - right * sine
                climb_mps = up * params["MPC_Z_VEL_MAX_UP" if up > 0 else "MPC_Z_VEL_MAX_DN"]
                airframe.steer((east * params["MPC_VEL_MANUAL"], north * params["MPC_VEL_MANUAL"], climb_mps))
            else:
                airframe.steer((-params["SIH_WIND_E"], -params["SIH_WIND_N"], -BLIND_DESCENT_MPS))
            yield

    def _watch_health(self) -> None:
        has_gps = self.has_gps
        if has_gps != self._had_gps:
            self._had_gps, self._gps_changed_s = has_gps, self.uptime_s
        if self.uptime_s - self._gps_changed_s >= (POSITION_RECOVERY_S if has_gps else POSITION_TIMEOUT_S):
            self.position_lost = not has_gps
        if self._ticks % FENCE_PERIOD_TICKS == 0:
            inside = self._navigator.fence.allows(self._airframe.position, self._navigator.home)
            self._breached = not inside and self._params["GF_ACTION"] > 0
        if math.inf > self.uptime_s - self.companion_heard_s > self._params["COM_OBC_LOSS_T"] + 2:
            self.companion_heard_s = -math.inf
            self._emit(Event.COMPANION_LOST)

    def _watch_flight(self) -> None:
        params, landed = self._params, self._airframe.landed
        charge = max(self.battery - TICK_S / max(params["SIM_BAT_DRAIN"], 1), params["SIM_BAT_MIN_PCT"] / 100)
        if charge < params["BAT_LOW_THR"] <= self.battery:
            self._emit(Event.BATTERY_LOW)
        self.battery = charge
        if landed != self._was_landed:
            self._was_landed = landed
            self.takeoff_s = self.takeoff_s if landed else self.uptime_s
            self._emit(Event.LANDED if landed else Event.TOOK_OFF)
        if landed:
            self._grounded_s += TICK_S
            if (
                0
                < (params["COM_DISARM_LAND"] if self._flown_s else params["COM_DISARM_PRFLT"] + 1)
                <= self._grounded_s
            ):
                self.disarm()
            return
        self._flown_s, self._grounded_s = self._flown_s + TICK_S, 0.0
        before = self.failsafe.action
        blind = self.position_lost and self.intended not in PILOTED
        self.failsafe.update(self.uptime_s, self._causes(), blind)
        if self.failsafe.action is not before:
            if self._breached:
                self._hold_at = self._airframe.position
            self._enter(FAILSAFE_MODES.get(self.failsafe.action, self.intended))

    def _causes(self) -> dict[str, Action]:
        params, causes = self._params, {}

        def note(cause: str, actions: dict[int, Action], name: str) -> None:
            causes[cause] = actions.get(int(params[name]), Action.NONE)

        if self.battery < params["BAT_CRIT_THR"]:
            note("battery critical", failsafe.CRITICAL_BATTERY_ACTIONS, "COM_LOW_BAT_ACT")
        if self.battery < params["BAT_EMERGEN_THR"]:
            note("battery empty", failsafe.EMPTY_BATTERY_ACTIONS, "COM_LOW_BAT_ACT")
        if self._breached:
            note("fence", failsafe.FENCE_ACTIONS, "GF_ACTION")
        if params["NAV_DLL_ACT"] and not self._has_ground_station:
            note("ground station", failsafe.LINK_ACTIONS, "NAV_DLL_ACT")
        if self.intended in PILOTED and not self._has_sticks:
            note("sticks", failsafe.LINK_ACTIONS, "NAV_RCL_ACT")
        if 0 < params["COM_FLT_TIME_MAX"] <= self._flown_s:
            causes["flight time"] = Action.RETURN
        return causes
