"""The revisit plan's fence.

QGroundControl uploads a plan's fence with its mission, so a plan without one would clear the aircraft's. This
one lies within the fence that the flight had and shuts out the keep-outs too, as far as PX4 has room.
"""

import math
from typing import Any

import numpy as np
import shapely
from shapely import Geometry

from overfly.arrays import Floats
from overfly.mission.airspace import Airspace
from overfly.mission.shapes import area_only, grow, polygons
from overfly.mission.site import Site

MOST_ITEMS = 64  # PX4's: one for each corner, and one for each circle
SPARE_M = 10.0  # outside the airspace, since PX4 acts on the slightest breach
CLEAR_M = 1.0  # from the route, for a zone that has been given fewer corners
ROUND_SHARE = 0.9  # of its circle, for a zone to count as round
TOLERANCES_M = (0.1, 0.25, 0.5, 1.0, 2.0, 4.0)


def plan_fence(
    site: Site, airspace: Airspace, fence: Geometry | None, waypoints: Floats
) -> tuple[dict[str, Any], int]:
    """A plan's `geoFence`, and how many zones it lacks. For want of room, the furthest from the route go."""
    route = shapely.LineString(waypoints[:, :2])
    room = grow(airspace.limit | site.field, SPARE_M).minimum_rotated_rectangle
    room = min(polygons(room if fence is None else room & fence), key=route.distance)
    outline = shapely.Polygon(room.exterior)
    shut = shapely.union_all([site.keep_out, *map(shapely.Polygon, room.interiors)])
    zones = [zone for zone in polygons(shut) if zone.intersects(outline)]
    # A fence has no holes, so ground that a keep-out surrounds is shut with it, unless it is flown over.
    filled = [shapely.Polygon(zone.exterior) for zone in sorted(zones, key=route.distance)]
    usable = [zone for zone in filled if not zone.intersects(route)]

    for coarsest_m in (0.0, *TOLERANCES_M):
        entries = [_polygon(site, _plainer(outline, route, coarsest_m, -1), inclusion=True)]
        entries += [
            _circle(site, zone, route)
            or _polygon(site, _plainer(zone, route, coarsest_m, 1), inclusion=False)
            for zone in usable[:MOST_ITEMS]
        ]
        if sum(map(_items, entries)) <= MOST_ITEMS:
            break
    if widened := _items(entries[0]) > MOST_ITEMS:
        entries[0] = _polygon(site, outline.minimum_rotated_rectangle, inclusion=True)
    kept: list[dict[str, Any]] = []
    for entry in entries:
        if sum(map(_items, [*kept, entry])) <= MOST_ITEMS and not _wraps(entry):
            kept.append(entry)
    shapes = {f"{kind}s": [entry for entry in kept if kind in entry] for kind in ("circle", "polygon")}
    return {"version": 2, **shapes}, 1 + widened + len(zones) - len(kept)


def _items(entry: dict[str, Any]) -> int:
    return len(entry["polygon"]) if "polygon" in entry else 1


def _wraps(entry: dict[str, Any]) -> bool:
    """Across the antimeridian, a polygon that is tested in degrees goes the long way round the Earth."""
    return "polygon" in entry and bool(np.ptp(entry["polygon"], axis=0)[1] > 180)


def _plainer(shape: Geometry, route: Geometry, coarsest_m: float, outwards: int) -> Geometry:
    """With fewer corners if it can have them, erring only on the side that shuts more ground."""
    best = shape
    for tolerance_m in (t for t in TOLERANCES_M if t <= coarsest_m):
        plain = area_only(grow(shape.simplify(tolerance_m), outwards * 1.1 * tolerance_m))
        if not isinstance(plain, shapely.Polygon) or len(plain.exterior.coords) >= len(best.exterior.coords):
            continue
        plain = shapely.Polygon(plain.exterior)
        safe = plain.covers(shape) if outwards > 0 else shape.covers(plain)
        if safe and plain.intersects(route) == (outwards < 0) and plain.exterior.distance(route) >= CLEAR_M:
            best = plain
    return best


def _polygon(site: Site, shape: Geometry, *, inclusion: bool) -> dict[str, Any]:
    corners = [list(site.frame.to_latlon(x_m, y_m)) for x_m, y_m in shape.exterior.coords[:-1]]
    return {"version": 1, "inclusion": inclusion, "polygon": corners}


def _circle(site: Site, zone: Geometry, route: Geometry) -> dict[str, Any] | None:
    centre, radius_m = shapely.minimum_bounding_circle(zone).centroid, shapely.minimum_bounding_radius(zone)
    if zone.area < ROUND_SHARE * math.pi * radius_m**2 or centre.distance(route) < radius_m + CLEAR_M:
        return None
    circle = {"center": list(site.frame.to_latlon(centre.x, centre.y)), "radius": radius_m}
    return {"version": 1, "inclusion": False, "circle": circle}
