"""Missions and sites drawn in metres."""

import json
import warnings

import rasterio
import shapely

from overfly.mission.geodesy import LocalFrame
from overfly.mission.site import make_site
from overfly.mission.spec import parse_mission

FRAME = LocalFrame(47.4, 8.5)


def mission_data(**sections):
    data = {
        "interest": {"highest_percent": 5},
        "sensor": {"fov_deg": 60, "pixels": [160, 128]},
        "flight": {"altitude_m": [10, 40]},
    }
    return data | sections


def mission(**sections):
    return parse_mission(mission_data(**sections))


def corners(points_m, frame=FRAME):
    return [dict(zip(("lat", "lon"), frame.to_latlon(x, y), strict=True)) for x, y in points_m]


def square(half_m, x=0, y=0):
    return [
        (x - half_m, y - half_m),
        (x + half_m, y - half_m),
        (x + half_m, y + half_m),
        (x - half_m, y + half_m),
    ]


def lon_lat(points_m, frame=FRAME):
    return [[corner["lon"], corner["lat"]] for corner in corners([*points_m, points_m[0]], frame)]


def write_json(path, document):
    path.write_text(json.dumps(document))
    return path


def site_of(field, keep_out=None):
    keep_out = shapely.Polygon() if keep_out is None else keep_out
    return make_site(mission(), FRAME, field - keep_out, field, keep_out)


def write_raster(path, values, transform=None, crs=None, nodata=None, scale=1.0, offset=0.0):
    """`values` has row 0 at the top, as files do."""
    rows, columns = values.shape
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        with rasterio.open(
            path, "w", "GTiff", columns, rows, 1, crs, transform, values.dtype, nodata
        ) as file:
            file.write(values, 1)
            file.scales, file.offsets = [scale], [offset]
    return path
