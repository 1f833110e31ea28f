"""Outlines as the user drew them, and their checked shapes in local metres.

Shapes are only built after projection, where the antimeridian is nothing special and areas are in m².
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import length_hint
from pathlib import Path

import numpy as np
import shapely
from shapely import Geometry, Polygon

from overfly.arrays import Floats
from overfly.errors import InputError
from overfly.mission.bundles import read_shapefile, read_zip
from overfly.mission.choice import Choice
from overfly.mission.drawing import Area, Drawing
from overfly.mission.geodesy import LocalFrame, distance_m
from overfly.mission.geojson import FORMATS, read_geojson
from overfly.mission.ground_stations import read_corners, read_plan
from overfly.mission.sections import read_bytes
from overfly.mission.shapes import area_only, grow, polygons
from overfly.mission.spec_field import FieldSpec, Rings

NOT_READ = {".gpkg", ".gpx", ".dxf", ".dbf", ".shx", ".prj"}
MOST_CORNERS, MOST_RINGS = 50_000, 2000
WIDEST_M = 100_000.0
SEAM_M = 0.05


def _read_kml(drawing: Drawing) -> None:
    from overfly.mission.kml import add_kml

    add_kml(drawing, read_bytes(drawing.path))


# Any other suffix is GeoJSON, whose polygons together are the field unless one is picked.
READERS: dict[str, Callable[[Drawing], None]] = {
    ".kml": _read_kml,
    ".kmz": read_zip,
    ".zip": read_zip,
    ".shp": read_shapefile,
    ".plan": read_plan,
    ".poly": read_corners,
    ".fen": read_corners,
    ".waypoints": read_corners,
}


@dataclass(frozen=True)
class Outlines:
    name: str  # for messages
    polygons: list[list[Floats]]  # each an outer ring and then its holes, as [vertex, (lon, lat)]
    exclusions: Sequence[list[Floats]] = ()  # zones that came in the same file
    notes: Sequence[str] = ()  # what the user should know of how the file was taken
    span_fix: str = ""  # what to do if it is too wide, where there is a choice

    def _lat_lon(self) -> tuple[Floats, Floats]:
        lon_deg, lat_deg = np.vstack([rings[0] for rings in self.polygons]).T
        return lat_deg, lon_deg

    def frame(self) -> LocalFrame:
        frame = LocalFrame.around(*self._lat_lon())
        span_m = 2 * distance_m(frame, *self._lat_lon()).max()
        if span_m > WIDEST_M:
            fix = self.span_fix or (
                "keep one field in it, "
                "and look for a corner that is mistyped or has latitude and longitude swapped"
            )
            raise InputError(f"{self.name} spans {span_m / 1000:,.0f} km; {fix}")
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
        """(the area, the holes and exclusion zones that were drawn with it)."""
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
        if not self.exclusions:
            return area_only(area), shapely.MultiPolygon(left_open)
        exclusions = Outlines(f"an exclusion zone of {self.name}", list(self.exclusions))
        exclusions.require_near(frame, "the field")
        zones = exclusions.in_frame(frame)[0]
        if zones.covers(area):
            raise InputError(
                f"the exclusion zones of {self.name} cover the whole field; draw them round obstacles only"
            )
        return area_only(area - zones), area_only(shapely.union_all([zones, *left_open]))

    def _ring(self, lon_lat: Floats, frame: LocalFrame) -> Geometry:
        xy = np.column_stack(frame.to_xy(lon_lat[:, 1], lon_lat[:, 0]))
        if not np.isfinite(xy).all():
            raise InputError(
                f"{self.name} has a corner on the far side of the Earth; correct it or remove it"
            )
        ring = Polygon(xy)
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


def read_outlines(source: Path | Rings, name: str | None = None, key: str = "field.name") -> Outlines:
    """A boundary. Inline rings are an outline and its holes. `key` is how the user gives `name`."""
    if not isinstance(source, Path):
        return Outlines("field.boundary", [_inline(source)])
    drawing = read_drawing(source)
    areas = drawing.areas or drawing.loops
    if not areas:
        raise InputError(
            f"{source} holds no polygon, so no area{_only(drawing)}; draw the field as a polygon"
        )
    choice, together = Choice(areas, str(source), key), source.suffix.lower() not in READERS
    chosen = choice.unnamed(together=together) if name is None else choice.named(name)

    notes, span_fix = list(drawing.notes), ""
    if len({area.feature for area in chosen}) > 1:
        span_fix = f"to survey one polygon, {choice.how_to_pick()}"
        notes.append(f"{len(chosen)} polygons together are the field; {span_fix}")
    if drawing.exclusions:
        notes.append(f"exclusion zones in the file, which are kept out of: {len(drawing.exclusions)}")
    unused = len(drawing.areas) + drawing.marks - len(chosen)
    if unused and not drawing.is_flight_plan:
        notes.append(
            f"other shapes in the file: {unused}; they are obstacles only if field.keep_out holds them"
        )
    polygons, zones = _in_degrees(chosen, source), _in_degrees(drawing.exclusions, source)
    return Outlines(str(source), polygons, zones, notes, span_fix)


def read_zones(field: FieldSpec) -> Outlines | None:
    """`field.keep_out`. Inline rings are one zone each. Whatever could be an obstacle is kept, or refused."""
    source = field.keep_out
    if source is None:
        return None
    if not isinstance(source, Path):
        return Outlines("field.keep_out", [[ring] for ring in _inline(source)])
    drawing = read_drawing(source)
    if drawing.marks:
        raise InputError(f"{source} holds points or lines, which have no area; draw each zone as a polygon")
    zones = drawing.exclusions if drawing.is_flight_plan else drawing.areas
    if source == field.boundary and field.name is not None and zones and not drawing.is_flight_plan:
        chosen = set(Choice(zones, str(source), "field.name").named(field.name))
        zones = [zone for zone in zones if zone not in chosen]
    if not zones:
        what = (
            "exclusion zone, and its other shapes are places to fly"
            if drawing.is_flight_plan
            else "polygon to keep out of"
        )
        raise InputError(f"{source} holds no {what}; draw the obstacles in it, or remove field.keep_out")
    return Outlines(str(source), _in_degrees(zones, source), notes=drawing.notes)


def read_drawing(path: Path) -> Drawing:
    if path.suffix.lower() in NOT_READ:
        raise InputError(f"{path}: {path.suffix} files are not read; give {FORMATS} (its .shp, or a zip)")
    drawing = Drawing(path)
    READERS.get(path.suffix.lower(), read_geojson)(drawing)
    return drawing


def _inline(rings: Rings) -> list[Floats]:
    return [np.array([(corner.lon, corner.lat) for corner in ring]) for ring in rings]


def _only(drawing: Drawing) -> str:
    if drawing.exclusions:
        return ", only exclusion zones, which go in field.keep_out"
    if drawing.is_flight_plan:
        return ": it has neither a survey nor an inclusion fence"
    return ", only points or open lines" if drawing.marks else ""


def _in_degrees(areas: list[Area], path: Path) -> list[list[Floats]]:
    rings = [ring for area in areas for ring in area.rings]
    if sum(map(length_hint, rings)) > MOST_CORNERS or len(rings) > MOST_RINGS:
        raise InputError(
            f"{path} is past the limit of {MOST_CORNERS:,} corners or {MOST_RINGS:,} polygons and holes; "
            "simplify it, and keep only what is near the field"
        )
    return [area.in_degrees(str(path)) for area in areas]
