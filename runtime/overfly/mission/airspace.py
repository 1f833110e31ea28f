"""Where the aircraft may be, and how to get from one place to another without leaving it.

Three nested shapes: `limit` is never to be left; `allowed`, a margin inside it, is where points and legs may
be commanded; `inner`, a little further in, is where planners put points, so that rounding cannot get one
refused. `allowed` is one connected piece: ground that keep-outs or the fence cut off from home is left out.
"""

import numpy as np
import shapely
from shapely import Geometry, LineString, Point

from overfly.arrays import Floats
from overfly.errors import InputError
from overfly.mission.shapes import area_only, grow, nearest_point, polygons, rings
from overfly.mission.site import Site
from overfly.mission.visibility import VisibilityGraph

MARGIN_M = 2.0
INNER_M = 0.3
STAND_OFF_M = 1.0  # beyond the margin, for waypoints: PX4 swings wide where it turns
TOLERANCE_M = 0.05
CORRIDOR_M = 3.0  # half the width of a transit corridor in `allowed`
RADII_M = (5.0, 3.0, 2.0, 1.0)
FEW_WALLS = 120


class Airspace:
    def __init__(
        self, site: Site, home_xy: Floats | tuple[float, float], fence: Geometry | None = None
    ) -> None:
        """`fence` is where the autopilot's own fence allows flight."""
        self.home_xy = (float(home_xy[0]), float(home_xy[1]))
        home = Point(self.home_xy)
        if site.keep_out.intersects(home):
            raise InputError("home is inside a keep-out zone or a hole in the field; take off outside it")
        if fence is not None and not fence.intersects(home):
            raise InputError("home is outside the autopilot's fence; move the aircraft or the fence")

        surroundings = grow(shapely.GeometryCollection([site.flyable, site.keep_out, home]).envelope, 50)
        free = area_only((surroundings if fence is None else surroundings & fence) - site.keep_out)
        over_field = _shrink(area_only(site.flyable & free))
        if grow(over_field, -INNER_M).is_empty:
            raise InputError(
                f"no part of the field is over {MARGIN_M:g} m clear of its edge, keep-outs and the fence; "
                "draw a larger field or widen the fence"
            )
        transit = _shrink(free)
        corridors = _corridors(np.array(self.home_xy), grow(over_field, -INNER_M), transit)

        self.limit = area_only((site.flyable | grow(corridors, CORRIDOR_M + MARGIN_M)) & free)
        allowed = area_only(over_field | (grow(corridors, CORRIDOR_M) & transit))
        reachable = [part for part in polygons(grow(allowed, -INNER_M)) if part.intersects(over_field)]
        self.inner = min(reachable, key=home.distance)
        if len(reachable) > 1:
            # Beyond a neck too narrow for `inner`, the nearest point of that would be out of reach.
            allowed = area_only(allowed & grow(self.inner, 2 * INNER_M))
        if not allowed.contains(home):
            # Home is within the margin of a keep-out or the fence: a thin way out is all that can be had.
            way_out = LineString([self.home_xy, nearest_point(self.inner, self.home_xy)])
            if not self.limit.covers(way_out):
                raise InputError("a keep-out or the fence shuts home off from the field; take off elsewhere")
            allowed = allowed | (grow(way_out, INNER_M) & self.limit)
        self.allowed = min(polygons(allowed), key=self.inner.distance)
        self.walls: Floats = np.vstack([np.hstack([ring[:-1], ring[1:]]) for ring in rings(self.allowed)])

        self._room = grow(self.allowed, TOLERANCE_M / 5)
        self._tolerated = grow(self.allowed, TOLERANCE_M)
        self._cuttable = grow(self.limit, -MARGIN_M / 2)
        self._turning = area_only(grow(self.allowed, -STAND_OFF_M))
        shapely.prepare(self._turning)
        shapely.prepare([self.limit, self.allowed, self.inner, self._room, self._tolerated, self._cuttable])
        self._graph = VisibilityGraph(self._room, self.inner)

    def allows(self, points: Floats) -> bool:
        """Whether the polyline through [n, (x, y, ...)] lies in `allowed`."""
        if len(points) == 0:
            return True
        xy = np.asarray(points, dtype=float)[:, :2]
        if not np.isfinite(xy).all():
            return False
        return bool(self._tolerated.covers(LineString(xy) if (xy != xy[0]).any() else Point(xy[0])))

    def nearest(self, xy: Floats | tuple[float, float]) -> Floats:
        return nearest_point(self.inner, xy)

    def stood_off(self, xy: Floats | tuple[float, float]) -> Floats:
        """`xy`, moved by up to STAND_OFF_M to where there is room to turn. In a narrow place it stays."""
        at = np.array(xy[:2], dtype=float)
        if self._turning.is_empty:
            return at
        step = nearest_point(self._turning, at) - at
        length_m = float(np.hypot(*step))
        if not 0 < length_m < 4 * STAND_OFF_M:
            return at
        moved = at + step * min(STAND_OFF_M / length_m, 1.0)
        return moved if self.allows(np.array([at, at + step])) else at

    def path(self, a: Floats | tuple[float, float], b: Floats | tuple[float, float]) -> Floats:
        """[k, 2] shortest legs from `a`, which is left out, to `b`.

        From outside `allowed` it first goes to `nearest(a)`; a `b` outside is replaced by `nearest(b)`.
        """
        start, end = np.array(a[:2], dtype=float), np.array(b[:2], dtype=float)
        if not shapely.contains_xy(self._room, *end):
            end = self.nearest(end)
        if shapely.contains_xy(self._room, *start):
            return self._legs(start, end)
        entry = self.nearest(start)
        return (
            np.array([end]) if np.allclose(entry, end, rtol=0) else np.vstack([entry, self._legs(entry, end)])
        )

    def _legs(self, start: Floats, end: Floats) -> Floats:
        legs = self._graph.path(start, end)
        if legs is not None:
            return legs
        # An end in a nook of `allowed` may see no corner, but every point of `inner` does.
        entry, leave = self.nearest(start), self.nearest(end)
        between = self._graph.path(entry, leave)
        legs = np.vstack([start, entry, leave if between is None else between, end])
        return legs[1:][np.diff(legs, axis=0).any(axis=1)]

    def corner_radius(self, before: Floats, corner: Floats, after: Floats) -> float:
        """The largest acceptance radius at which the corner that PX4 cuts stays well inside `limit`."""
        at = np.asarray(corner[:2], dtype=float)
        arms = np.array([before[:2], after[:2]], dtype=float) - at
        lengths_m = np.maximum(np.hypot(*arms.T), 1e-9)[:, None]
        for radius_m in RADII_M[:-1]:
            ends = at + arms * np.minimum(1, radius_m / lengths_m)
            # A slow aircraft does not rejoin the next leg, but heads straight for its end.
            direct = radius_m <= MARGIN_M or self._cuttable.covers(LineString([ends[0], after[:2]]))
            if direct and self._cuttable.covers(shapely.multipoints([at, *ends]).convex_hull):
                return radius_m
        return RADII_M[-1]


def _shrink(geometry: Geometry) -> Geometry:
    """Take off the margin, and up to a metre or two more where that saves many walls."""
    for tolerance_m in (0.0, 0.1, 0.25, 0.5, 1.0):
        shrunk = grow(geometry.simplify(tolerance_m), -MARGIN_M - tolerance_m)
        if shapely.get_num_coordinates(shrunk) <= FEW_WALLS:
            break
    return shrunk


def _corridors(home: Floats, over_field: Geometry, transit: Geometry) -> Geometry:
    """Centre lines, within `transit`, that join home and every piece of `over_field`, nearest first."""
    open_air = min(polygons(grow(transit, -INNER_M)) or [over_field], key=Point(home).distance)
    pieces = [piece for piece in polygons(over_field) if piece.intersects(open_air)]
    if not pieces:
        raise InputError("a keep-out or the fence shuts home off from the field; take off elsewhere")
    # The tip of a spike is not worth leaving the field for.
    least_m2 = min(10.0, max(piece.area for piece in pieces))
    pieces = [piece for piece in pieces if piece.area >= least_m2]

    graph = None
    lines, joined = [], Point(nearest_point(open_air, home))
    while pieces:
        piece = pieces.pop(int(np.argmin(shapely.distance(joined, pieces))))
        if not joined.intersects(piece):
            start, end = shapely.get_coordinates(shapely.shortest_line(joined, piece))
            start, end = nearest_point(open_air, start), nearest_point(open_air, end)
            graph = graph or VisibilityGraph(transit, open_air)
            legs = graph.path(start, end)
            if legs is None:
                continue
            lines.append(LineString([start, *legs]))
        joined = joined | piece
    return shapely.MultiLineString(lines)
