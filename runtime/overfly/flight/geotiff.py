"""Layers of the grid as a GeoTIFF.

GDAL is imported only when one is written, after landing, so that it takes neither time nor memory from the
flight.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from overfly.mission.grid import Grid
from overfly.mission.site import Site

if TYPE_CHECKING:
    from rasterio.transform import Affine


def north_up(grid: Grid) -> "Affine":
    from rasterio.transform import Affine

    return Affine(grid.cell_m, 0, grid.west_m, 0, -grid.cell_m, grid.south_m + grid.rows * grid.cell_m)


def geotiff(site: Site, bands: dict[str, Any], tags: dict[str, str] | None = None) -> bytes:
    from rasterio.io import MemoryFile

    grid = site.grid
    with MemoryFile() as memory:
        with memory.open(
            driver="GTiff",
            width=grid.columns,
            height=grid.rows,
            count=len(bands),
            dtype="float32",
            nodata=np.nan,
            crs=site.frame.crs,
            transform=north_up(grid),
            compress="deflate",
            interleave="band",
        ) as raster:
            for band, values in enumerate(bands.values(), 1):
                raster.write(np.where(site.inside, values, np.nan).astype(np.float32)[::-1], band)
            raster.descriptions = tuple(bands)
            raster.update_tags(**(tags or {}))
        return memory.read()
