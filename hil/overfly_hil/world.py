"""A world: the true value of the ground, which a simulated camera looks at and a score is held to."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import shapely
from shapely import Geometry

from overfly.arrays import Floats
from overfly.errors import InputError
from overfly.mission.geodesy import LocalFrame
from overfly.mission.grid import Grid
from overfly.mission.shapes import area_only
from overfly.mission.site import Site, make_site, read_boundary, site_within
from overfly.mission.spec import Mission

DEFAULT_PLACE = LocalFrame(47.397742, 8.545594)  # where PX4's simulator starts
DEFAULT_PIXEL_M = 0.15  # of a world with no scale
BAND_ROWS = 16  # of cells averaged at a time, which bounds the memory that it takes


@dataclass(frozen=True, eq=False)
class World:
    name: str
    frame: LocalFrame
    pixels: Grid
    values: Floats  # [row, column] float32 on `pixels`; NaN where there is no data

    @cached_property
    def area_m2(self) -> float:
        return np.count_nonzero(np.isfinite(self.values)) * self.pixels.cell_m**2

    @cached_property
    def outline(self) -> Geometry:
        """Where there is data, without specks and pinholes."""
        from rasterio import Affine, features

        valid = np.isfinite(self.values).astype(np.uint8)
        valid = features.sieve(valid, max(2, int(valid.sum()) // 50_000))
        grid = self.pixels
        to_ground = Affine(grid.cell_m, 0, grid.west_m, 0, grid.cell_m, grid.south_m)
        parts = [shapely.geometry.shape(part) for part, _ in features.shapes(valid, valid > 0, 4, to_ground)]
        return area_only(shapely.make_valid(shapely.MultiPolygon(parts).simplify(1.5 * grid.cell_m)))

    def scaled(self, area_m2: float) -> "World":
        """The same picture, grown or shrunk about the origin until its data covers this area."""
        by, grid = math.sqrt(area_m2 / self.area_m2), self.pixels
        return replace(self, pixels=Grid(grid.west_m * by, grid.south_m * by, grid.cell_m * by, *grid.shape))

    def cell_means(self, grid: Grid) -> Floats:
        """[grid] float32: the mean over the part of each cell that has data; NaN where none has."""
        down, across = overlaps(grid, self.pixels)
        means = np.empty(grid.shape, np.float32)
        for first in range(0, grid.rows, BAND_ROWS):
            band = slice(first, first + BAND_ROWS)
            under = down[band].any(axis=0)
            shares, values = down[band, under], self.values[under]
            weight = shares @ np.isfinite(values) @ across.T
            total = shares @ np.nan_to_num(values) @ across.T
            means[band] = total / np.where(weight > 1e-6 * grid.cell_m**2, weight, np.nan)
        return means


def overlaps(cells: Grid, pixels: Grid) -> tuple[Floats, Floats]:
    """[cell, pixel] for rows, and for columns."""
    return (
        _overlaps(cells.south_m - pixels.south_m, cells.cell_m, cells.rows, pixels.cell_m, pixels.rows),
        _overlaps(cells.west_m - pixels.west_m, cells.cell_m, cells.columns, pixels.cell_m, pixels.columns),
    )


def _overlaps(start_m: float, cell_m: float, cells: int, pixel_m: float, pixels: int) -> Floats:
    """[cell, pixel]: the length that they share along one axis."""
    cell_edges = start_m + cell_m * np.arange(cells + 1)[:, None]
    into_m = cell_edges - pixel_m * np.arange(pixels)
    return np.diff(into_m.clip(0, pixel_m, out=into_m), axis=0)


def site_for(mission: Mission, world: World) -> Site:
    """The mission's site in the world's frame, with a home. With no boundary, the data is the field."""
    if mission.field.boundary is None:
        site = make_site(mission, world.frame, world.outline, world.outline.convex_hull)
    else:
        boundary = read_boundary(mission)
        radius_m = math.hypot(*world.pixels.shape) * world.pixels.cell_m / 2
        boundary.require_near(world.frame, f"the world {world.name}", radius_m + 10_000)
        boundary.frame()  # refuses a stray corner before it is projected
        site = site_within(mission, boundary, world.frame)
    inside = site.inside & np.isfinite(world.cell_means(site.grid))
    if not inside.any():
        raise InputError(
            f"{world.name} has no data inside field.boundary; move the boundary onto it (around lat "
            f"{world.frame.lat_deg:.5f}, lon {world.frame.lon_deg:.5f}), or leave the boundary out"
        )
    return replace(site, inside=inside, home_xy=site.home_xy or site.corner_xy())
