"""Outlines as the user drew them, and their checked shapes in local metres.

Shapes are only built after projection, where the antimeridian is nothing special and areas are in m².
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from shapely import Geometry, Polygon

from overfly.arrays import Floats
from overfly.errors import InputError
from overfly.mission.geodesy import LocalFrame, distance_m
from overfly.mission.geojson import read_geojson
from overfly.mission.shapes import area_only, grow, polygons
from overfly.mission.spec_field import Rings

NOT_BUILT = {".plan", ".kml", ".kmz", ".poly", ".zip", ".shp", ".gpkg", ".waypoints", ".fen"}
WIDEST_M = 100_000.0
SEAM_M = 0.05


@dataclass(frozen=True)
class Outlines:
    name: str  # for messages
    polygons: list[list[Floats]]  # each an outer ring and then its holes, as [vertex, (lon, lat)]

    def _lat_lon(self) -> tuple[Floats, Floats]:
        lon_deg, lat_deg = np.vstack([rings[0] for rings in self.polygons]).T
        return lat_deg, lon_deg

    def frame(self) -> LocalFrame:
        frame = LocalFrame.around(*self._lat_lon())
        span_m = 2 * distance_m(frame, *self._lat_lon()).max()
        if span_m > WIDEST_M:
            raise InputError(
                f"{self.name} spans {span_m / 1000:,.0f} km; keep one field in it, "
                "and look for a corner that is mistyped or has latitude and longitude swapped"
            )
        return frame

    def require_near(self, frame: LocalFrame, what: str, within_m: float = WIDEST_M) -> None:
        lat_deg, lon_deg = self._lat_lon()
        away_m = distance_m(frame, lat_deg, lon_deg).min()
        if away_m > within_m:
            swapped = distance_m(frame, lon_deg, lat_deg).min() <= within_m
            fix = (
                "its latitude and longitude are swapped, so exchange them (GeoJSON has longitude first)"
                if swapped
                else f"check that it lies near lat {frame.lat_deg:.5f}, lon {frame.lon_deg:.5f}"
            )
            raise InputError(f"{self.name} is {away_m / 1000:,.1f} km from {what}; {fix}")

    def in_frame(self, frame: LocalFrame) -> tuple[Geometry, Geometry]:
        """(the area, the holes that were drawn in it)."""
        parts, holes = [], []
        for outer, *inner in self.polygons:
            shell = self._ring(outer, frame)
            own_holes = [self._ring(ring, frame) for ring in inner]
            if not all(shell.intersects(hole) for hole in own_holes):
                raise InputError(
                    f"{self.name} has a hole outside its outline; make that a polygon of its own"
                )
            parts.append(shell - shapely.union_all(own_holes) if own_holes else shell)
            holes += own_holes
        area = shapely.union_all(parts)
        if len(parts) > 1:
            # Neighbours that share an edge on paper leave hairline gaps once projected.
            area = area | grow(grow(area, SEAM_M), -SEAM_M)
        if area.area == 0:
            raise InputError(f"{self.name} is all hole; list the outline first and its holes after it")
        left_open = [hole for hole in polygons(shapely.union_all(holes) - area) if hole.area > SEAM_M**2]
        return area_only(area), shapely.MultiPolygon(left_open)

    def _ring(self, lon_lat: Floats, frame: LocalFrame) -> Geometry:
        ring = Polygon(np.column_stack(frame.to_xy(lon_lat[:, 1], lon_lat[:, 0])))
        # A ring that only touches itself, or doubles back along a line, keeps its area when it is repaired.
        repaired = area_only(shapely.make_valid(ring))
        if abs(repaired.area - ring.area) > 0.01:
            x_m, y_m = map(float, shapely.is_valid_reason(ring).split("[")[1].rstrip("]").split())
            lat_deg, lon_deg = frame.to_latlon(x_m, y_m)
            raise InputError(
                f"{self.name} crosses itself near lat {lat_deg:.6f}, lon {lon_deg:.6f}; "
                "list the corners in order round the edge"
            )
        if repaired.area < 0.01:
            raise InputError(
                f"{self.name} encloses no area; give three or more corners that are not in a line"
            )
        return repaired


def read_outlines(source: Path | Rings, key: str, *, zones: bool = False) -> Outlines:
    """Inline rings are an outline and its holes, or with `zones`, one polygon each."""
    if not isinstance(source, Path):
        rings = [np.array([(corner.lon, corner.lat) for corner in ring]) for ring in source]
        return Outlines(key, [[ring] for ring in rings] if zones else [rings])
    if source.suffix.lower() in NOT_BUILT:
        raise InputError(
            f"{source}: {source.suffix} files are not supported yet; export the outline as GeoJSON"
        )
    return Outlines(str(source), read_geojson(source, areas_only=zones))
