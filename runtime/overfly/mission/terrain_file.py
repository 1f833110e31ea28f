"""Reads `field.terrain`: the part of an elevation GeoTIFF that lies round the field.

An aircraft will fly by these numbers, so whatever is in doubt is refused, and nothing is guessed: heights in
feet that are taken for metres put it three times too far up a hill, and three times too far down a valley.
"""

import math
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import rasterio
import shapely
from rasterio.enums import Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window
from shapely import Geometry

from overfly.arrays import Floats
from overfly.errors import InputError
from overfly.mission.geodesy import LocalFrame
from overfly.mission.grid import Grid
from overfly.mission.terrain import Terrain, bilinear

AROUND_M = 300.0  # beyond the field and field.home, since the aircraft may take off anywhere near
FINEST_M = 2.0
MOST_CELLS = 400_000
MOST_PIXELS = 1_000_000_000  # round the field, in a file with no overviews
CACHE_MB = 32
ON_EARTH_M = (-500.0, 9000.0)  # anything else marks no data, whether or not the file says so
CLIFF_M = 60.0  # from one cell to the next: more than any tree
STEEPEST = 1.0  # for half of the field
METRES_IN = {
    r"m|met(er|re)s?": 1.0,
    r"cm|centimet(er|re)s?": 0.01,
    r"(international[ _])?(ft|foot|feet)": 0.3048,
    r"us[ _-]?(survey[ _])?(ft|foot|feet)|(ft|foot|feet)[ _]?us": 1200 / 3937,
}


def read_terrain(
    path: Path, frame: LocalFrame, field: Geometry, home_xy: tuple[float, float] | None
) -> Terrain:
    """Refuses a file that does not hold believable heights for all of `field`, and for home."""
    name = f"field.terrain: {path}"
    if not path.is_file():
        raise InputError(f"{name} is not there; give the path of an elevation GeoTIFF")
    home = shapely.Point(home_xy) if home_xy else field.representative_point()
    west, south, east, north = bounds = (field | home).envelope.buffer(AROUND_M, join_style="mitre").bounds
    grid = Grid.covering(bounds, max(FINEST_M, math.sqrt((east - west) * (north - south) / MOST_CELLS)))
    try:
        with warnings.catch_warnings(), rasterio.Env(GDAL_CACHEMAX=CACHE_MB):
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            with rasterio.open(path, driver="GTiff") as raster:
                terrain = Terrain.of(grid, _heights_m(raster, name, frame, grid))
    except (RasterioError, pyproj.exceptions.ProjError):
        raise InputError(f"{name} cannot be read as a GeoTIFF; export it again, with its CRS") from None

    cells = terrain.cells_of(field)
    if missing := np.count_nonzero(cells & ~terrain.known):
        raise InputError(
            f"{name} has no height for {math.ceil(100 * missing / np.count_nonzero(cells))}% of the field, "
            f"which is at lat {frame.lat_deg:.5f}, lon {frame.lon_deg:.5f}; give a file that covers it, "
            "or fill its gaps (gdal_fillnodata)"
        )
    if not terrain.covers(home):
        raise InputError(f"{name} has no height at field.home; give a file that covers it")
    _require_plausible(terrain, cells, name)
    return terrain


def _heights_m(raster: Any, name: str, frame: LocalFrame, grid: Grid) -> Floats:
    """[row, column] of `grid`; NaN where the file has none."""
    if raster.crs is None or raster.transform.is_identity or raster.transform.is_degenerate:
        raise InputError(f"{name} does not say where it is; export it as a GeoTIFF with its CRS")
    if raster.count > 2 or np.dtype(raster.dtypes[0]).itemsize == 1:
        raise InputError(f"{name} is a picture, such as a hillshade; give the one band of heights itself")
    crs = pyproj.CRS.from_wkt(raster.crs.to_wkt())
    unit_m = _unit_m(raster.units[0], crs, name)
    to_file = pyproj.Transformer.from_crs(frame.crs, crs, always_xy=True)
    east_m, north_m = map(np.array, np.broadcast_arrays(*grid.centres()))
    x, y = to_file.transform(east_m, north_m)
    if crs.is_geographic:  # a file may count longitude from 0 to 360
        middle = (raster.bounds.left + raster.bounds.right) / 2
        x = np.where(abs(x - middle) > 180, x - np.copysign(360, x - middle), x)
    a, b, c, d, e, f = (~raster.transform)[:6]
    with np.errstate(invalid="ignore"):
        columns, rows = a * x + b * y + c, d * x + e * y + f
    on_file = (columns >= 0) & (columns < raster.width) & (rows >= 0) & (rows < raster.height)
    heights_m = np.full(grid.shape, np.nan)
    if not on_file.any():
        return heights_m

    rows, columns = rows[on_file], columns[on_file]
    top, bottom = max(int(rows.min()) - 1, 0), min(int(rows.max()) + 2, raster.height)
    left, right = max(int(columns.min()) - 1, 0), min(int(columns.max()) + 2, raster.width)
    height, width = bottom - top, right - left
    if height * width > MOST_PIXELS and not raster.overviews(1):
        raise InputError(
            f"{name} has over {MOST_PIXELS:,} pixels round the field; resample it to 1 m (gdalwarp -tr 1 1)"
        )
    shrink = max(math.sqrt(height * width / len(rows)) / 2, 1.0)
    shape = math.ceil(height / shrink), math.ceil(width / shrink)
    # Pixels are picked, not averaged: a mean would blend an undeclared mark of no data into the heights.
    window = Window(left, top, width, height)
    pixels = raster.read(1, window=window, out_shape=shape, masked=True, resampling=Resampling.nearest)
    values_m = (pixels.astype(float).filled(np.nan) * raster.scales[0] + raster.offsets[0]) * unit_m
    valid = (values_m > ON_EARTH_M[0]) & (values_m < ON_EARTH_M[1])
    rows, columns = (rows - top) * shape[0] / height, (columns - left) * shape[1] / width
    sums = bilinear(np.where(valid, values_m, 0.0), rows - 0.5, columns - 0.5)
    weights = bilinear(valid.astype(float), rows - 0.5, columns - 0.5)
    heights_m[on_file] = sums / np.where(valid[rows.astype(int), columns.astype(int)], weights, np.nan)
    return heights_m


def _unit_m(stated: str | None, crs: pyproj.CRS, name: str) -> float:
    fix = "state the unit of its heights, as with: gdal_edit -units m (or ft)"
    if stated:
        for spelling, metres in METRES_IN.items():
            if re.fullmatch(spelling, stated.strip().lower()):
                return metres
        raise InputError(f"{name} holds {stated[:30]!r}, which is no length; give an elevation file or {fix}")
    for axis in crs.axis_info:
        if axis.direction == "up":
            return float(axis.unit_conversion_factor)
    if crs.is_projected and crs.axis_info[0].unit_conversion_factor != 1:
        raise InputError(f"{name} is laid out in feet, and its heights may be feet or metres; {fix}")
    return 1.0


def _require_plausible(terrain: Terrain, cells: Any, name: str) -> None:
    cell_m = terrain.grid.cell_m
    slopes = np.hypot(*np.gradient(terrain.heights_m, cell_m))[cells]
    if np.median(slopes) > STEEPEST:
        raise InputError(
            f"{name} makes most of the field steeper than 45°; check that it holds heights, and their unit"
        )
    lowest_m, highest_m = terrain.heights_m[cells].min(), terrain.heights_m[cells].max()
    void = lowest_m == 0 and highest_m > CLIFF_M and slopes.max() > 2 * STEEPEST
    if void or 2 * cell_m * slopes.max() > max(CLIFF_M, 4 * cell_m):
        raise InputError(
            f"{name} has a cliff in the field, between {lowest_m:.0f} and {highest_m:.0f} m; if that is a "
            "gap in the data, fill it, and if it is real, make it a keep-out zone"
        )
