"""How long the aircraft may still fly, and how long a way home takes, from what this flight has measured.

`Motion` knows a stock quadrotor in still air. A slower aircraft or a wind shows as `pace`, which only ever
makes things take longer.
"""

import math
from collections import deque
from collections.abc import Mapping, Sequence

import numpy as np
import shapely

from overfly.errors import InputError
from overfly.flight.clearance import MARGIN_SPEED_MPS
from overfly.mission.site import Site
from overfly.mission.spec import Mission
from overfly.planners.motion import Motion

RESERVE_S = 6.0
LEAST_PACE = 1.03  # a reserve that grows with what is still to be flown
PACE_MEMORY_S = 120.0
PACE_PRIOR_S = 20.0  # the model counts for as much as this much measured flight
UNTRIED_PACE = 0.04  # more for each m/s of a fast cruise, which a wind may keep it from reaching
STOCK_RETURN_MPS = 5.0  # what `Motion.return_s` takes PX4's return to fly at
STOCK_LAND_MPS, LANDING_M = 0.7, 7.5
RESERVE_PERCENT = 15.0
DRAIN_MEMORY_PERCENT = 10
SAG_S = 12.0  # a reading made from the voltage can fall by a fifth as the motors take the load

Point = tuple[float, float, float]  # x, y, height


class Budget:
    def __init__(self, motion: Motion, budget_s: float) -> None:
        self.motion, self.budget_s = motion, budget_s
        self._returning, self.return_height_m, self._return_mps = motion, 30.0, STOCK_RETURN_MPS
        self._landing_s = 0.0  # beyond a stock one's
        self.reserve_percent = RESERVE_PERCENT
        self.takeoff_s: float | None = None
        self._took_s = self._modelled_s = 0.0
        self._drops: deque[tuple[float, int]] = deque(maxlen=100)  # when the battery first read each percent

    def configure(self, parameters: Mapping[str, float], wind_mps: float = 0.0) -> None:
        """PX4's return flies by its own parameters, and at worst straight into the wind."""
        value, stock = parameters.get, self.motion
        climb_mps = min(stock.climb_mps, value("MPC_Z_V_AUTO_UP", math.inf))
        descent_mps = min(stock.descent_mps, value("MPC_Z_V_AUTO_DN", math.inf))
        self._returning = Motion(stock.speed_mps, climb_mps, descent_mps)
        self.return_height_m = value("RTL_RETURN_ALT", 30.0)
        into_wind_mps = value("MPC_XY_VEL_MAX", math.inf) - wind_mps
        self._return_mps = max(1.0, min(value("MPC_XY_CRUISE", STOCK_RETURN_MPS), into_wind_mps))
        slower_s = LANDING_M / value("MPC_LAND_SPEED", STOCK_LAND_MPS) - LANDING_M / STOCK_LAND_MPS
        self._landing_s = max(slower_s, 0.0) + max(value("RTL_LAND_DELAY", 0.0), 0.0)
        self.reserve_percent = reserve_percent(parameters)

    @property
    def pace(self) -> float:
        """Real seconds for each of `Motion`'s."""
        untried = 1 + UNTRIED_PACE * max(self.motion.speed_mps - MARGIN_SPEED_MPS, 0.0)
        measured = (self._took_s + untried * PACE_PRIOR_S) / max(self._modelled_s + PACE_PRIOR_S, 1.0)
        return min(max(measured, 1.0), 4.0) * LEAST_PACE

    def flew(self, took_s: float, modelled_s: float) -> None:
        keep = math.exp(-took_s / PACE_MEMORY_S)
        self._took_s = self._took_s * keep + took_s
        self._modelled_s = self._modelled_s * keep + modelled_s

    def battery(self, now_s: float, percent: int) -> None:
        """A reading in flight. One that rises is a battery recovering from load, and is not believed."""
        if not self._drops or percent < self._drops[-1][1]:
            self._drops.append((now_s, percent))

    def battery_left_s(self, now_s: float) -> float:
        """Until the reserve, at the faster of the whole flight's drain and the recent one."""
        if not self._drops:
            return math.inf
        last_s, percent = self._drops[-1]
        if percent <= self.reserve_percent:
            return 0.0
        drops = [drop for drop in self._drops if drop[0] > self._drops[0][0] + SAG_S]
        if len(drops) < 3 or now_s - drops[0][0] < 10:
            return math.inf
        until_s = max(last_s, now_s - (last_s - drops[-2][0]))  # a drop that is overdue slows the drain
        drain = max(
            (then - percent) / (until_s - then_s)
            for then_s, then in (drops[0], drops[-DRAIN_MEMORY_PERCENT:][0])
        )
        return (percent - self.reserve_percent) / drain - (now_s - until_s)

    def clock_left_s(self, now_s: float) -> float:
        return self.budget_s - (0.0 if self.takeoff_s is None else now_s - self.takeoff_s)

    def left_s(self, now_s: float) -> float:
        """Real seconds until the aircraft must be on the ground, with the reserve taken off."""
        return min(self.clock_left_s(now_s), self.battery_left_s(now_s)) - RESERVE_S

    def legs_s(self, points: Sequence[Point]) -> float:
        """In `Motion`'s seconds. From a height of exactly 0, it starts with the take-off."""
        if points[0][2] == 0 and len(points) > 1:
            return self.motion.takeoff_s(points[1][2]) + self.legs_s(points[1:])
        return float(self.motion.times(np.array(points))[-1])

    def return_s(self, start: Point, home_xy: tuple[float, float]) -> float:
        """In `Motion`'s seconds."""
        distance_m = math.dist(start[:2], home_xy) * STOCK_RETURN_MPS / self._return_mps
        return self._returning.return_s(distance_m, start[2], self.return_height_m) + self._landing_s

    def cost_s(self, points: Sequence[Point], home_xy: tuple[float, float]) -> float:
        """Real seconds to fly from the first point through the others, then return and land."""
        return self.pace * (self.legs_s(points) + self.return_s(points[-1], home_xy))


def reserve_percent(parameters: Mapping[str, float]) -> float:
    """Where PX4 calls the battery low; we land before that."""
    return max(RESERVE_PERCENT, round(100 * parameters.get("BAT_LOW_THR", 0.0)))


def least_budget_s(
    mission: Mission, site: Site, home_xy: tuple[float, float], parameters: Mapping[str, float]
) -> float:
    """To take off, reach the field and come back."""
    budget = Budget(Motion(mission.flight.speed_mps), mission.flight.budget_s)
    budget.configure(parameters)
    low_m = mission.flight.altitude_m[0]
    home = shapely.Point(home_xy)
    distance_m = site.field.distance(home)
    out_s = budget.motion.takeoff_s(low_m) + distance_m / mission.flight.speed_mps
    rise_m = 0.0
    if site.terrain:
        way_m = site.terrain.height_m(*shapely.get_coordinates(shapely.shortest_line(home, site.field)).T)
        rise_m = float(way_m[1] - way_m[0])
    return budget.pace * (out_s + budget.return_s((distance_m, 0.0, low_m + rise_m), (0.0, 0.0))) + RESERVE_S


def check_budget(mission: Mission, site: Site, home_xy: tuple[float, float]) -> None:
    least_s = least_budget_s(mission, site, home_xy, {})
    if mission.flight.budget_s < least_s:
        raise InputError(
            f"a budget of {mission.flight.budget_s:g} s is too small to take off, reach the field and "
            f"return: set flight.budget_s (or --budget) well above {math.ceil(least_s)}"
        )
