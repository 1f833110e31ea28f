"""The aircraft between ticks: where it is and was, what it is told to do, and whether it has landed."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from overfly_hil.autopilot import dynamics as dyn
from overfly_hil.autopilot.params import Params

TICK_MS = 50  # PX4's navigator runs at this period
TICK_S = TICK_MS / 1000
HISTORY_S = 30
SPOOL_UP_S = 1.9
TOUCHDOWN_S = 2.6
BRAKING_DELAY_S = 0.6
METRES_PER_DEGREE = math.radians(6_371_000)  # PX4's Earth is a sphere

Point = tuple[float, float, float]  # metres east, north and up from where it was switched on


@dataclass(frozen=True)
class Origin:
    lat_deg: float
    lon_deg: float
    alt_amsl_m: float

    def to_xy(self, lat_deg: float, lon_deg: float) -> tuple[float, float]:
        east_deg = math.remainder(lon_deg - self.lon_deg, 360) * math.cos(math.radians(self.lat_deg))
        return east_deg * METRES_PER_DEGREE, (lat_deg - self.lat_deg) * METRES_PER_DEGREE

    def to_latlon(self, x_m: float, y_m: float) -> tuple[float, float]:
        east_deg = x_m / METRES_PER_DEGREE / math.cos(math.radians(self.lat_deg))
        return self.lat_deg + y_m / METRES_PER_DEGREE, math.remainder(self.lon_deg + east_deg, 360)


class Sample(NamedTuple):
    x_m: float
    y_m: float
    z_m: float
    east_mps: float
    north_mps: float
    up_mps: float
    roll_rad: float
    pitch_rad: float
    yaw_rad: float  # unwrapped, so that it interpolates


@dataclass(frozen=True)
class Setpoint:
    point: Point
    kind: int = dyn.FLY
    radius_m: float = 2.0
    yaw_rad: float = math.nan
    before: Point | None = None
    after: Point | None = None


class Airframe:
    def __init__(self, params: Params, seed: int, ground_m: Callable[[float, float], float]) -> None:
        """`ground_m` gives the height of the ground at a place."""
        self._params, self.ground_m = params, ground_m
        self._random = np.random.default_rng(seed)
        self._state = np.zeros((dyn.STATE_ROWS, 3))
        self._order = np.zeros((dyn.ORDER_ROWS, 3))
        self._limits = np.zeros(dyn.GROUND + 1)
        self._revision = -1
        self._noise = np.zeros(3)
        self._leg: tuple[Point, bool, bool] | None = None
        self._contact_s = 0.0
        self._cruise_mps: float | None = None
        self.time_ms = 0
        self.now = Sample(*[0.0] * 9)
        self._history = deque([self.now], maxlen=HISTORY_S * 1000 // TICK_MS)
        self.setpoint: Setpoint | None = None
        self.landed = True
        dyn.fly(self._state.copy(), self._order, dyn.FLY, self._limits, self._noise, 0)

    @property
    def position(self) -> Point:
        return self.now[:3]

    def follow(self, setpoint: Setpoint | None) -> None:
        """With no setpoint it aims at wherever it is."""
        self.setpoint = setpoint
        order = self._order
        order[dyn.HOW, dyn.YAW] = setpoint.yaw_rad if setpoint else math.nan
        if setpoint is None:
            return
        # PX4 takes up a new radius and next point only with a new target, or a neighbour gained or lost.
        leg = (setpoint.point, setpoint.before is None, setpoint.after is None)
        if leg != self._leg:
            self._leg = leg
            order[: dyn.HOW] = (
                setpoint.before or setpoint.point,
                setpoint.point,
                setpoint.after or setpoint.point,
            )
            order[dyn.HOW, dyn.RADIUS] = setpoint.radius_m

    def steer(self, velocity_mps: Point) -> None:
        self._order[dyn.STICKS] = velocity_mps
        self.follow(Setpoint(self.position, dyn.STEER))

    def cruise_at(self, speed_mps: float | None) -> None:
        """None is the default speed."""
        self._cruise_mps = speed_mps
        cruise_mps = speed_mps or self._params["MPC_XY_CRUISE"]
        self._order[dyn.HOW, dyn.SPEED] = min(cruise_mps, self._params["MPC_XY_VEL_MAX"])

    def stopping_point(self) -> Point:
        now, acceleration = self.now, self._params["MPC_ACC_HOR"]
        speed_mps = math.hypot(now.east_mps, now.north_mps)
        ahead_s = speed_mps / (2 * acceleration) + BRAKING_DELAY_S
        return now.x_m + now.east_mps * ahead_s, now.y_m + now.north_mps * ahead_s, now.z_m

    def tick(self, armed: bool) -> None:
        self.time_ms += TICK_MS
        if self._revision != self._params.revision:
            self._revision = self._params.revision
            self._limits[: dyn.GROUND] = [self._params[name] for name in dyn.LIMITS]
            self.cruise_at(self._cruise_mps)
        if self.landed:
            self._stand(armed)
        else:
            self._fly(armed)
        self._history.append(self.now)

    def at(self, time_ms: float) -> Sample:
        back, share = divmod(min(max(self.time_ms - time_ms, 0) / TICK_MS, len(self._history) - 1), 1)
        later = self._history[-1 - int(back)]
        if share < 1e-6:
            return later
        earlier = self._history[-2 - int(back)]
        return Sample(*[b + (a - b) * share for a, b in zip(earlier, later, strict=True)])

    def _stand(self, armed: bool) -> None:
        setpoint = self.setpoint
        lifting = (
            armed
            and setpoint is not None
            and setpoint.kind in (dyn.FLY, dyn.TAKE_OFF)
            and setpoint.point[2] > self.now.z_m + 0.3
        )
        if armed and setpoint and setpoint.kind == dyn.STEER:
            lifting = self._order[dyn.STICKS, 2] > 0
        self._contact_s = self._contact_s + TICK_S if lifting else 0.0
        if self._contact_s >= SPOOL_UP_S:
            self.landed, self._contact_s = False, 0.0
            self._state[dyn.REF_POSITION] = self.position
            self._state[dyn.REF_VELOCITY, 2] = -self._params["MPC_LAND_SPEED"]

    def _fly(self, armed: bool) -> None:
        state = self._state
        self._limits[dyn.GROUND] = ground_m = self.ground_m(self.now.x_m, self.now.y_m)
        if armed:
            if self.setpoint is None:
                self._order[: dyn.HOW], self._leg = self.position, None
            self._random.standard_normal(out=self._noise)
            kind = self.setpoint.kind if self.setpoint else dyn.FLY
            dyn.fly(state, self._order, kind, self._limits, self._noise, round(TICK_S / dyn.STEP_S))
        else:
            state[dyn.VELOCITY, 2] -= (
                dyn.GRAVITY + self._params["SIH_KDV"] * state[dyn.VELOCITY, 2]
            ) * TICK_S
            state[dyn.POSITION] += state[dyn.VELOCITY] * TICK_S
            state[dyn.POSITION, 2] = max(state[dyn.POSITION, 2], ground_m)
        self.now = Sample._make(state[: dyn.THRUST].ravel().tolist())
        climbing = armed and self.setpoint is not None and self.setpoint.kind == dyn.TAKE_OFF
        self._contact_s = self._contact_s + TICK_S if self.now.z_m < ground_m + 0.05 and not climbing else 0.0
        if self._contact_s >= TOUCHDOWN_S:
            self.landed, self._contact_s = True, 0.0
            x_m, y_m, yaw_rad = self.now.x_m, self.now.y_m, self.now.yaw_rad
            self.now = Sample(x_m, y_m, ground_m, 0.0, 0.0, 0.0, 0.0, 0.0, yaw_rad)
            state[:] = 0.0
            state[: dyn.THRUST] = np.reshape(self.now, (3, 3))
            state[dyn.HEADING, [dyn.REF_YAW, dyn.YAW_GOAL]] = yaw_rad
