"""A world from a GeoTIFF, resampled once into the local frame.

Each source pixel is a square of constant value. Small rasters are oversampled and looked up by nearest pixel,
which keeps their extremes and ties; interpolating would shave the very peaks that a survey looks for.
"""

import math
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from pyproj import CRS, Transformer
from rasterio.enums import Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from overfly.arrays import Floats
from overfly.errors import InputError
from overfly.mission.geodesy import LocalFrame
from overfly.mission.grid import Grid
from overfly_hil.world import DEFAULT_PIXEL_M, DEFAULT_PLACE, World

MOST_PIXELS = 4_000_000
OVERSAMPLE_TO_PIXELS = 2_000_000
LATTICE = 33  # the projection is exact on a lattice of this many points a side, and linear between them

Mapping = Callable[[Any, Any], tuple[Any, Any]]


def load_raster(path: str | Path) -> World:
    """Band 1, in the units that its scale and offset give."""
    path = Path(path)
    values, transform, crs = _read(path)
    rows, columns = values.shape
    edge = np.linspace(0, 1, LATTICE)
    source_xy = _apply(transform, *np.meshgrid(edge * columns, edge * rows))
    frame, to_local, to_source = _placement(path, crs, *source_xy)

    x_m, y_m = to_local(*source_xy)
    corners = [(x_m[at], y_m[at]) for at in ((0, 0), (0, -1), (-1, 0))]
    side_m = math.sqrt(math.dist(corners[0], corners[1]) * math.dist(corners[0], corners[2]) / values.size)
    oversample = int(np.clip(math.sqrt(OVERSAMPLE_TO_PIXELS / values.size), 1, 8))
    grid = Grid.covering((x_m.min(), y_m.min(), x_m.max(), y_m.max()), side_m / oversample)

    lattice_x = grid.west_m + edge * grid.columns * grid.cell_m
    lattice_y = grid.south_m + edge * grid.rows * grid.cell_m
    lattice = _apply(~transform, *to_source(*np.meshgrid(lattice_x, lattice_y)))
    up, across = _spread(grid.rows), _spread(grid.columns)
    padded, resampled = np.pad(values, 1, constant_values=np.nan), np.empty(grid.shape, np.float32)
    for line, weights in zip(resampled, up, strict=True):
        column, row = (np.floor(across @ (weights @ at)).astype(int) + 1 for at in lattice)
        line[:] = padded[row.clip(0, rows + 1), column.clip(0, columns + 1)]
    return World(path.name, frame, grid, resampled)


def _apply(transform: Any, x: Floats, y: Floats) -> tuple[Floats, Floats]:
    a, b, c, d, e, f = transform[:6]
    return a * x + b * y + c, d * x + e * y + f


def _spread(count: int) -> Floats:
    """[pixel, lattice point]: weights that interpolate to the centres of `count` pixels."""
    at = (np.arange(count) + 0.5) / count * (LATTICE - 1)
    return np.maximum(0, 1 - np.abs(at[:, None] - np.arange(LATTICE)))


def _read(path: Path) -> tuple[Floats, Any, CRS | None]:
    if path.is_dir():
        raise InputError(f"{path} is a folder, and this needs a raster of values; give a GeoTIFF")
    if not path.exists():
        raise InputError(f"cannot read the raster {path}: no such file; check the path")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            with rasterio.open(path) as source:
                shrink = max(1, math.sqrt(source.width * source.height / MOST_PIXELS))
                rows, columns = (math.ceil(size / shrink) for size in source.shape)
                band = source.read(1, masked=True, out_shape=(rows, columns), resampling=Resampling.average)
                a, b, c, d, e, f = source.transform[:6]
                if source.transform.is_identity:
                    a, e = DEFAULT_PIXEL_M, -DEFAULT_PIXEL_M
                wide, tall = source.width / columns, source.height / rows
                transform = rasterio.Affine(a * wide, b * tall, c, d * wide, e * tall, f)
                crs = CRS(source.crs.to_wkt()) if source.crs else None
                scale, offset = source.scales[0], source.offsets[0]
    except (RasterioError, IndexError):
        raise InputError(f"cannot read {path} as a raster; give a GeoTIFF that opens in QGIS") from None

    raw = band.astype(float).filled(np.nan)
    # The usual stand-ins for no data, which files often hold without saying so.
    raw[(np.abs(raw) > 1e30) | (raw == -9999)] = np.nan
    if not np.isfinite(raw).any():
        raise InputError(
            f"{path} has no data in its first band; check its nodata value, or give another raster"
        )
    on_earth = crs is not None and not crs.is_engineering
    return (raw * scale + offset).astype(np.float32), transform, crs if on_earth else None


def _placement(path: Path, crs: CRS | None, x: Floats, y: Floats) -> tuple[LocalFrame, Mapping, Mapping]:
    """The frame round these source coordinates, and the mappings from them to it and back."""
    middle_x, middle_y = x.mean(), y.mean()
    if crs is None:
        return (
            DEFAULT_PLACE,
            lambda x, y: (x - middle_x, y - middle_y),
            lambda x, y: (x + middle_x, y + middle_y),
        )

    degrees = Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
    lon_deg, lat_deg = degrees.transform(x.ravel(), y.ravel())
    if not (np.abs(lat_deg) <= 90).all() or np.ptp(lat_deg) > 5:
        raise InputError(
            f"{path} does not cover a field-sized place in its stated CRS; assign the right CRS, or crop it"
        )
    frame = LocalFrame.around(lat_deg, lon_deg)

    def to_local(x: Floats, y: Floats) -> tuple[Floats, Floats]:
        return frame.to_xy(*degrees.transform(x, y)[::-1])

    def to_source(x_m: Floats, y_m: Floats) -> tuple[Floats, Floats]:
        x, y = degrees.transform(*frame.to_latlon(x_m, y_m)[::-1], direction="INVERSE")
        # A raster across the antimeridian counts on past 180°.
        return ((x - middle_x + 180) % 360 - 180 + middle_x if crs.is_geographic else x), y

    return frame, to_local, to_source
