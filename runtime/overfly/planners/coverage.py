"""The lawnmower: rows along the field's long side at the lowest altitude, in swaths that just touch."""

import math

import numpy as np
import shapely
from shapely import affinity

from overfly.arrays import Floats
from overfly.maps.view import View
from overfly.planners.base import Situation, Survey
from overfly.planners.legs import join

CORNER_CUT_M = 2.0  # PX4 turns about this far short of a row's end
SHORTEST_GAP_M = 40.0  # a shorter gap in a row is flown straight through, if it may be


class Coverage:
    def __init__(self, task: Survey) -> None:
        self._task = task
        self._planned = False

    def plan(self, view: View, situation: Situation) -> Floats:
        if self._planned:
            return situation.ahead
        self._planned = True
        kept = situation.ahead[: situation.committed]
        start = kept[-1] if len(kept) else situation.position
        return np.vstack([kept, mow_the_rest(self._task, view, start)])


def mow_the_rest(task: Survey, view: View, start: Floats) -> Floats:
    """The route from `start` over the rows that are not yet inspected."""
    rows = [part for row in _rows(task) if len(part := _not_yet_flown(row, view))]
    return _mow(task, rows, start)


def lawnmower(task: Survey) -> Floats:
    """The route over the whole field, starting on the side nearer home."""
    return _mow(task, _rows(task), np.array([*task.airspace.home_xy, task.low_m]))


def sparse_first(task: Survey) -> Floats:
    """A fixed sample of every fourth row, and then as many more passes between those as cover the field."""
    rows, route = _rows(task), np.array([[*task.airspace.home_xy, task.low_m]])
    for first in (0, 2, 1, 3):
        route = np.vstack([route, _mow(task, rows[first::4], route[-1])])
    return route[1:]


def far_side_xy(task: Survey) -> tuple[float, float]:
    """Where a lawnmower starts on the other side: the nearer end of the outer row further from home."""
    rows, home = _rows(task), np.array(task.airspace.home_xy)
    row = max(rows[-1], rows[0], key=lambda row: _distance_m(row, home))
    x_m, y_m = min(row[[0, -1]], key=lambda end: math.dist(end, home))
    return float(x_m), float(y_m)


def long_side_rad(field: shapely.Geometry) -> float:
    """Anticlockwise from east: the direction across which the field is narrowest."""
    hull = shapely.get_coordinates(field.convex_hull)
    east, north = np.diff(hull, axis=0).T
    angles = np.arctan2(north, east) % math.pi
    widths = np.ptp(hull @ np.array([-np.sin(angles), np.cos(angles)]), axis=0)
    return float(angles[widths.argmin()])


def _rows(task: Survey) -> list[Floats]:
    """The passes from one side of the field to the other: [point, (x, y)] each, all pointing one way."""
    angle = long_side_rad(task.field)
    field, inner = (
        affinity.rotate(shape, -angle, (0, 0), use_radians=True)
        for shape in (task.field, task.airspace.inner)
    )
    back = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    swath_m, length_m = task.camera.footprint_m(task.low_m)
    reach_m = max(length_m / 2 - CORNER_CUT_M, 0.0)
    west, south, east, north = field.bounds
    count = max(1, math.ceil((north - south) / swath_m - 0.01))
    inset_m = (north - south) / count / 2  # the field's edges get their share of any overlap
    rows = []
    for y in np.linspace(south + inset_m, north - inset_m, count):
        free = _spans(inner & shapely.LineString([(west, y), (east, y)]))
        wanted: list[list[float]] = []
        for start, end in _spans(field & shapely.box(west, y - swath_m / 2, east, y + swath_m / 2)):
            last = wanted[-1][1] if wanted else -math.inf
            if start <= last or (
                start - last < SHORTEST_GAP_M and any(a <= last and start <= b for a, b in free)
            ):
                wanted[-1][1] = max(last, end)
            else:
                wanted.append([start, end])
        for start, end in wanted:
            short_m = min(reach_m, (end - start) / 2)
            along = _stops(start + short_m, end - short_m, free, swath_m)
            rows.append(np.array([task.airspace.nearest(np.array([x, y]) @ back) for x in along]))
    return rows


def _spans(shape: shapely.Geometry) -> list[tuple[float, float]]:
    return sorted((part.bounds[0], part.bounds[2]) for part in shapely.get_parts(shape) if part.length > 0)


def _stops(start: float, end: float, free: list[tuple[float, float]], swath_m: float) -> list[float]:
    """Places along a row. It is straight where its line may be flown, and elsewhere follows the edge."""
    straight = [(max(a, start), min(b, end)) for a, b in free if a < end and b > start]
    stops: list[float] = []
    reached = start
    for a, b in [*straight, (end, end)]:
        if a - reached > swath_m / 2 or not straight:
            steps = np.linspace(reached, a, math.ceil((a - reached) / (3 * swath_m)) + 1).tolist()
            stops += steps[bool(stops) : None if a == end else -1]
        if b > a:
            stops += [a, b]
        reached = b
    return stops


def _not_yet_flown(row: Floats, view: View) -> Floats:
    """The row without the ends that an earlier battery has inspected."""
    if (row == row[:1]).all() or not view.inspected.any():
        return row
    grid = view.grid
    points = shapely.get_coordinates(shapely.LineString(row).segmentize(grid.cell_m))
    at = tuple(
        np.clip((metres // grid.cell_m).astype(int), 0, size - 1)
        for metres, size in (
            (points[:, 1] - grid.south_m, grid.rows),
            (points[:, 0] - grid.west_m, grid.columns),
        )
    )
    left = np.flatnonzero(view.inside[at] & ~view.inspected[at])
    if len(left) < 2:
        return row[:0]
    rest: Floats = shapely.get_coordinates(shapely.LineString(points[left[0] : left[-1] + 1]).simplify(0.01))
    return rest


def _distance_m(row: Floats, place: Floats) -> float:
    return float(np.hypot(*(row[[0, -1]] - place[:2]).T).min())


def _mow(task: Survey, rows: list[Floats], start: Floats) -> Floats:
    """Row after row, or always the nearest row next, which finishes one lobe of a field before another."""
    if not rows:
        return np.empty((0, 3))
    if _distance_m(rows[-1], start) < _distance_m(rows[0], start):
        rows = rows[::-1]
    ends = np.array([row[[0, -1]] for row in rows])  # [row, end, (x, y)]
    routes = []
    for nearest_next in (False, True):
        flown = np.zeros(len(rows), bool)
        points = [start[None, :2]]
        for turn in range(len(rows)):
            away = np.linalg.norm(ends - points[-1][-1], axis=2)
            index = int(np.where(flown, np.inf, away.min(axis=1)).argmin()) if nearest_next and turn else turn
            flown[index] = True
            points.append(rows[index][:: 1 if away[index, 0] <= away[index, 1] else -1])
        level = np.vstack(points[1:])
        routes.append(join(task.airspace, start, np.column_stack([level, np.full(len(level), task.low_m)])))
    return min(routes, key=lambda route: task.motion.times(np.vstack([start, route]))[-1])
