"""Which hot spots to visit again, and the way round them.

The aircraft stops at every waypoint, since no companion watches this flight: PX4 cuts a corner that it flies
through, and may miss a narrow one and fly on. The way ends above home, since PX4's return flies straight.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import shapely

from overfly.arrays import Floats
from overfly.errors import OverflyError
from overfly.flight.budget import RESERVE_S
from overfly.flight.clearance import MARGIN_SPEED_MPS
from overfly.mission.airspace import Airspace
from overfly.mission.spec import Mission
from overfly.planners.motion import Motion

MOST_VISITS = 50
MOST_WAYPOINTS = 200
VISIT_S, CORNER_S = 5.0, 1.0  # hold times
STOP_S = 5.0  # lost in braking and setting off again
PACE = 1.1  # PX4 cruises a little below the speed that it is given
GROUND_STEP_M = 1.0
GROUND_SHARE = 0.05  # of the height: how far the ground under a leg may be from a straight line

Ground = Callable[[Floats, Floats], Floats]  # its height at (x, y), above any one datum


@dataclass(frozen=True)
class Tour:
    waypoints: Floats  # [n, (x, y, height above home, seconds held)], from above home to above home
    ranks: list[int]  # of the spots visited, in the order flown
    speed_mps: float
    time_s: float


def plan_tour(mission: Mission, airspace: Airspace, peaks_xy: Floats, ground: Ground | None) -> Tour:
    """`peaks_xy` is [spot, 2], the best first. Better spots come first in the budget, not in the order."""
    low_m, budget_s = mission.flight.altitude_m[0], mission.flight.budget_s
    motion = Motion(min(mission.flight.speed_mps, MARGIN_SPEED_MPS))
    places, ranks = _places(airspace, peaks_xy, min(mission.sensor.footprint_m(low_m)) / 2)
    ways, cost_s = _ways(airspace, places, motion.speed_mps)
    ends_s = motion.takeoff_s(low_m) + motion.return_s(0.0, low_m) + RESERVE_S

    order = [0, 0]
    for place in range(1, len(places)):
        before, after = order[:-1], order[1:]
        at = 1 + int(np.argmin(cost_s[before, place] + cost_s[place, after] - cost_s[before, after]))
        longer = _untangled([*order[:at], place, *order[at:]], cost_s)
        if ends_s + cost_s[longer[:-1], longer[1:]].sum() + VISIT_S * (len(longer) - 2) <= budget_s:
            order = longer

    while len(order) > 2:  # slopes add waypoints and time, which the worst spots then give back
        rows = [(*places[0], 0.0)]
        for a, b in pairwise(order):
            rows += [(x_m, y_m, CORNER_S) for x_m, y_m in _over_ground(ways[a, b], ground, low_m)]
            rows[-1] = (*places[b], VISIT_S if b else CORNER_S)
        x_m, y_m, hold_s = np.array(rows).T
        ground_m = ground(x_m, y_m) if ground else np.zeros(len(rows))
        waypoints = np.column_stack([x_m, y_m, low_m + ground_m - ground_m[0], hold_s])
        time_s = ends_s + _legs_s(waypoints, motion)
        if not (np.isfinite(waypoints).all() and airspace.allows(waypoints)):
            break
        if time_s <= budget_s and len(waypoints) <= MOST_WAYPOINTS:
            return Tour(waypoints, [ranks[place] for place in order[1:-1]], motion.speed_mps, time_s)
        order.remove(max(order))
        order = _untangled(order, cost_s)
    raise OverflyError("no hot spot can be reached within the flight's airspace and flight.budget_s")


def _places(airspace: Airspace, peaks_xy: Floats, view_m: float) -> tuple[Floats, list[int]]:
    """Home, then a place from which each peak is in view, unless an earlier one has it near its middle."""
    places, ranks = [np.array(airspace.home_xy)], [0]
    left = np.ones(len(peaks_xy), bool)
    while left.any() and len(places) <= MOST_VISITS:
        index = int(left.argmax())
        left[index] = False
        nearest = airspace.nearest(peaks_xy[index])
        # A spot on the field's very edge is still worth the nearest look, however narrow the view.
        if math.dist(nearest, peaks_xy[index]) <= max(view_m, 5.0):
            places.append(airspace.stood_off(nearest))
            ranks.append(index + 1)
            left &= np.hypot(*(peaks_xy - places[-1]).T) > view_m / 2
    return np.array(places), ranks


def _ways(
    airspace: Airspace, places: Floats, speed_mps: float
) -> tuple[dict[tuple[int, int], Floats], Floats]:
    """Between every two places: the polyline, and its seconds over flat ground."""
    ways, cost_s = {}, np.zeros((len(places), len(places)))
    for a in range(len(places)):
        for b in range(a):
            way = _way(airspace, places[b], places[a])
            ways[b, a], ways[a, b] = way, way[::-1]
            length_m = np.hypot(*np.diff(way, axis=0).T).sum()
            seconds = PACE * length_m / speed_mps + (STOP_S + CORNER_S) * (len(way) - 1)
            cost_s[a, b] = cost_s[b, a] = seconds if airspace.allows(way) else 1e9
    return ways, cost_s


def _way(airspace: Airspace, start: Floats, end: Floats) -> Floats:
    way = np.vstack([start, airspace.path(start, end)])
    for i in range(1, len(way) - 1):
        moved = airspace.stood_off(way[i])
        if airspace.allows(np.array([way[i - 1], moved, way[i + 1]])):
            way[i] = moved
    return way


def _untangled(order: list[int], cost_s: Floats) -> list[int]:
    """2-opt: reverses a stretch for as long as that saves time."""
    tour = np.array(order)
    while True:
        a, b = tour[:-1], tour[1:]
        legs_s = cost_s[a, b]
        gain_s = np.triu(legs_s[:, None] + legs_s - cost_s[np.ix_(a, a)] - cost_s[np.ix_(b, b)], 2)
        i, j = np.unravel_index(gain_s.argmax(), gain_s.shape)
        if gain_s[i, j] < 1e-3:
            return [int(place) for place in tour]
        tour[i + 1 : j + 1] = tour[j:i:-1].copy()


def _over_ground(way: Floats, ground: Ground | None, height_m: float) -> Floats:
    """The points of `way` after its first, and more wherever the ground bends."""
    if ground is None:
        return way[1:]
    points = []
    for start, end in pairwise(way):
        length_m = math.dist(start, end)
        share = np.linspace(0, 1, math.ceil(length_m / GROUND_STEP_M) + 2)
        along = start + share[:, None] * (end - start)
        ground_m = ground(along[:, 0], along[:, 1])
        # Stretched so, the tolerance is a vertical one however steep the slope.
        profile = shapely.LineString(np.column_stack([1000.0 * np.arange(len(share)), ground_m]))
        kept = shapely.get_coordinates(profile.simplify(GROUND_SHARE * height_m, preserve_topology=False))
        points.append(along[(kept[1:, 0] / 1000).round().astype(int)])
    return np.vstack(points)


def _legs_s(waypoints: Floats, motion: Motion) -> float:
    east_m, north_m, up_m = np.diff(waypoints[:, :3], axis=0).T
    level_s = np.hypot(east_m, north_m) / motion.speed_mps
    moving_s = np.max([level_s, up_m / motion.climb_mps, -up_m / motion.descent_mps], axis=0)
    return float((PACE * moving_s + STOP_S).sum() + waypoints[:, 3].sum())
