"""The place of a survey in local metres: the field, what may be overflown, and the map's grid."""

import base64
import math
import zlib
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import shapely
from shapely import Geometry

from overfly.arrays import Mask
from overfly.errors import InputError
from overfly.mission.boundary import Outlines, read_outlines, read_zones
from overfly.mission.geodesy import LocalFrame, distance_m
from overfly.mission.grid import Grid
from overfly.mission.shapes import area_only
from overfly.mission.spec import Mission
from overfly.mission.spec_field import AUTOPILOT, FLAT
from overfly.mission.terrain import Terrain

USUAL_CELL_M = 2.0
CLASS_CELL_M = 1.0  # the finest that an aircraft's error of position leaves any meaning
USUAL_CELLS = 1_000_000
MOST_CELLS = 4_000_000
FARTHEST_M = 50_000.0
CORNER_DEPTH_M = 5.0


@dataclass(frozen=True, eq=False)
class Site:
    frame: LocalFrame
    field: Geometry  # what is mapped
    flyable: Geometry  # what may be overflown
    keep_out: Geometry  # holes and keep-out zones; may be empty
    grid: Grid
    inside: Mask  # [row, column]: the cells of the field
    home_xy: tuple[float, float] | None
    terrain: Terrain | None = None

    def corner_xy(self) -> tuple[float, float]:
        """The field's south-western corner, just far enough in to start from without a transit."""
        ground = self.field - self.keep_out
        core = ground.buffer(-CORNER_DEPTH_M, join_style="mitre")
        corners = shapely.get_coordinates(ground.representative_point() if core.is_empty else core)
        x_m, y_m = corners[corners.sum(axis=1).argmin()]
        return float(x_m), float(y_m)

    def to_json(self) -> dict[str, Any]:
        return {
            "frame": asdict(self.frame),
            "field": self.field.wkb_hex,
            "flyable": self.flyable.wkb_hex,
            "keep_out": self.keep_out.wkb_hex,
            "grid": asdict(self.grid),
            "inside": base64.b64encode(zlib.compress(np.packbits(self.inside).tobytes())).decode(),
            "home_xy": self.home_xy and list(self.home_xy),
            **({"terrain": self.terrain.to_json()} if self.terrain else {}),
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Site":
        grid = Grid(**data["grid"])
        bits = np.frombuffer(zlib.decompress(base64.b64decode(data["inside"])), np.uint8)
        inside = np.unpackbits(bits, count=grid.rows * grid.columns).reshape(grid.shape).astype(bool)
        field, flyable, keep_out = shapely.from_wkb([data["field"], data["flyable"], data["keep_out"]])
        home_xy = data["home_xy"] and tuple(data["home_xy"])
        terrain = Terrain.from_json(data["terrain"]) if "terrain" in data else None
        return cls(LocalFrame(**data["frame"]), field, flyable, keep_out, grid, inside, home_xy, terrain)


def build_site(mission: Mission) -> Site:
    """The site that the mission's own boundary describes."""
    boundary = read_boundary(mission)
    return site_within(mission, boundary, boundary.frame())


def read_boundary(mission: Mission) -> Outlines:
    if mission.field.boundary is None:
        raise InputError("field.boundary is missing; give a file or a list of {lat, lon}, or use --world")
    if mission.field.boundary == AUTOPILOT:
        raise InputError(
            "field.boundary is autopilot, which needs an aircraft with a fence; use check or fly with "
            "--connect, or save the fence as a .plan in QGroundControl and give that file"
        )
    return read_outlines(mission.field.boundary, mission.field.name)


def site_within(mission: Mission, boundary: Outlines, frame: LocalFrame) -> Site:
    field, holes = boundary.in_frame(frame)
    return make_site(mission, frame, field, field, holes)


def make_site(
    mission: Mission, frame: LocalFrame, field: Geometry, flyable: Geometry, holes: Geometry | None = None
) -> Site:
    """Adds the mission's keep-out zones, home, grid and terrain to shapes that are in local metres."""
    keep_out = shapely.Polygon() if holes is None else holes
    if zones := read_zones(mission.field):
        zones.require_near(frame, "the field")
        keep_out = area_only(keep_out | zones.in_frame(frame)[0])
        field = area_only(field - keep_out)
        if field.is_empty:
            raise InputError("field.keep_out covers the whole field; draw only the obstacles in it")

    grid = Grid.covering(field.bounds, choose_cell_m(mission, field.bounds))
    shapely.prepare(field)
    inside = shapely.contains_xy(field, *grid.centres())
    if not inside.any():
        raise InputError(
            f"the field ({field.area:.1f} m2) holds no whole cell; enlarge it or lower field.cell_m"
        )
    home_xy, terrain = _home_xy(mission, frame, keep_out), None
    if mission.field.terrain == FLAT:
        terrain = Terrain.flat(flyable)
    elif mission.field.terrain:
        from overfly.mission.terrain_file import read_terrain  # with GDAL, which is slow to load

        terrain = read_terrain(mission.field.terrain, frame, flyable - keep_out, home_xy)
    return Site(frame, field, flyable, keep_out, grid, inside, home_xy, terrain)


def _home_xy(mission: Mission, frame: LocalFrame, keep_out: Geometry) -> tuple[float, float] | None:
    home = mission.field.home
    if home is None:
        return None
    away_m = distance_m(frame, home.lat, home.lon)
    if away_m > FARTHEST_M:
        swapped = distance_m(frame, home.lon, home.lat) <= FARTHEST_M
        fix = "its latitude and longitude are swapped, so exchange them" if swapped else "check lat and lon"
        raise InputError(f"field.home is {away_m / 1000:,.0f} km from the field; {fix}")
    x_m, y_m = frame.to_xy(home.lat, home.lon)
    if shapely.intersects_xy(keep_out, x_m, y_m):
        raise InputError("field.home is inside a keep-out zone or a hole in the field; move it outside")
    return float(x_m), float(y_m)


def choose_cell_m(mission: Mission, bounds: tuple[float, float, float, float]) -> float:
    """A few cells across the lowest footprint, unless that makes the grid too large to keep up with."""
    low_m = mission.flight.altitude_m[0]
    footprint_m = min(mission.sensor.footprint_m(low_m))
    limit, fix = f"the camera sees from {low_m:g} m", "raise the lowest altitude"
    wanted_m = min(USUAL_CELL_M, _two_digits(footprint_m / 4, math.floor))
    if mission.sensor.kind == "segmentation":
        wanted_m = min(CLASS_CELL_M, wanted_m)
    if mission.sensor.kind == "point":
        wanted_m = _two_digits(footprint_m / 5, math.floor)
        limit, fix = "the spacing of the readings", "raise sensor.spacing_m"
    box_m2 = (bounds[2] - bounds[0]) * (bounds[3] - bounds[1])
    finest_m = _two_digits(math.sqrt(box_m2 / MOST_CELLS), math.ceil)
    coarsest_m = _two_digits(footprint_m, math.floor)
    if finest_m > coarsest_m:
        raise InputError(
            f"the field needs cells of {finest_m:g} m, more than {limit} "
            f"({footprint_m:.1f} m); {fix} or split the field"
        )

    cell_m = mission.field.cell_m
    if cell_m is None:
        return min(max(wanted_m, _two_digits(math.sqrt(box_m2 / USUAL_CELLS), math.ceil)), coarsest_m)
    if cell_m < finest_m:
        raise InputError(
            f"field.cell_m of {cell_m:g} makes more cells than the limit of {MOST_CELLS:,}; "
            f"use {finest_m:g} or more, or leave it out"
        )
    if cell_m > footprint_m:
        raise InputError(
            f"field.cell_m of {cell_m:g} is more than {limit}; use {coarsest_m:g} or less, or leave it out"
        )
    return cell_m


def _two_digits(value: float, rounding: Any) -> float:
    scale = 10.0 ** (1 - math.floor(math.log10(value)))
    return round(rounding(round(value * scale, 6)) / scale, 9)
