"""Elevation files, and short flights over uneven ground."""

import numpy as np
import pyproj
import rasterio
import shapely

from overfly_hil.autopilot.rangefinder import Rangefinder
from overfly_hil.faults.companion import Setup, fixed
from overfly_hil.faults.rig import Rig
from support.mission import FRAME

OUT_AND_BACK = [(110, 8, 10), (110, 20, 10), (20, 20, 10)]


def write_dem(path, ground, crs="EPSG:32632", step=4.0, size=200, *, frame=FRAME, unit=None, **profile):
    """`ground` gives the stored values from x and y in `frame`. `step` is in the CRS's own units."""
    x, y = pyproj.Transformer.from_crs(frame.crs, crs, always_xy=True).transform(0, 0)
    offsets = (np.arange(size) + 0.5 - size / 2) * step
    to_frame = pyproj.Transformer.from_crs(crs, frame.crs, always_xy=True)
    values = ground(*to_frame.transform(*np.meshgrid(x + offsets, y - offsets)))
    transform = rasterio.Affine(step, 0, x - size / 2 * step, 0, -step, y + size / 2 * step)
    scale, offset = profile.pop("scale", 1.0), profile.pop("offset", 0.0)
    profile = {"dtype": "float32", "width": size, "height": size, "count": 1, **profile}
    with rasterio.open(path, "w", driver="GTiff", crs=crs, transform=transform, **profile) as raster:
        raster.write(values.astype(profile["dtype"]), 1)
        raster.scales, raster.offsets = [scale] * raster.count, [offset] * raster.count
        if unit:
            raster.set_band_unit(1, unit)
    return path


def rig_over(folder, ground, *, terrain=False, route=OUT_AND_BACK, params=(), band_m=(10, 40), **rangefinder):
    """With that ground as its terrain, or else with a rangefinder. PX4's own return is as low as can be."""
    autopilot = {"params": {"RTL_RETURN_ALT": 12, **dict(params)}}
    if rangefinder or not terrain:
        autopilot["rangefinder"] = Rangefinder(**rangefinder)
    field = shapely.box(0, 0, 120, 80)
    return Rig(
        folder,
        Setup(
            field, band_m=band_m, planner=fixed(route), ground=ground, terrain=terrain, autopilot=autopilot
        ),
    )
