"""Small operations on shapely geometry that fields and airspaces share."""

import numpy as np
import shapely
from shapely import Geometry, Polygon

from overfly.arrays import Floats


def polygons(geometry: Geometry) -> list[Polygon]:
    """Its parts that have an area. Set operations can leave stray lines and points beside them."""
    parts = shapely.get_parts(shapely.get_parts(geometry))
    return [part for part in parts if isinstance(part, Polygon) and not part.is_empty]


def area_only(geometry: Geometry) -> Geometry:
    parts = polygons(geometry)
    return parts[0] if len(parts) == 1 else shapely.MultiPolygon(parts)


def grow(geometry: Geometry, by_m: float) -> Geometry:
    """Offset every edge, inwards if negative. Corners stay corners, so no vertices are added for arcs."""
    return geometry.buffer(by_m, cap_style="square", join_style="mitre", mitre_limit=1.5)


def disc(centre_xy: tuple[float, float], radius_m: float, *, covering: bool) -> Polygon:
    """A polygon of 32 corners inside the circle, or with `covering`, around it."""
    return shapely.Point(centre_xy).buffer(radius_m * (1.005 if covering else 1.0), quad_segs=8)


def rings(geometry: Geometry) -> list[Floats]:
    """Every ring as closed [vertex, (x, y)], with the interior on its left."""
    oriented = [shapely.geometry.polygon.orient(part) for part in polygons(geometry)]
    return [np.asarray(ring.coords) for part in oriented for ring in (part.exterior, *part.interiors)]


def nearest_point(geometry: Geometry, xy: Floats | tuple[float, float]) -> Floats:
    if shapely.intersects_xy(geometry, xy[0], xy[1]):
        return np.array(xy[:2], dtype=float)
    return shapely.get_coordinates(shapely.shortest_line(geometry, shapely.Point(xy[0], xy[1])))[0]
