"""The local frame: metres east (x) and north (y) of a point in the field.

It is a transverse Mercator projection centred on the field rather than UTM, whose north is up to 3° off
true north and whose zones and hemispheres can split a field.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from pyproj import Geod, Proj


@dataclass(frozen=True)
class LocalFrame:
    lat_deg: float
    lon_deg: float

    @classmethod
    def around(cls, lat_deg: Any, lon_deg: Any) -> "LocalFrame":
        """Centred on the extent of these points, which may lie on both sides of the antimeridian."""
        lat_deg, lon_deg = np.asarray(lat_deg), np.unwrap(lon_deg, period=360)
        middle_lon = ((lon_deg.min() + lon_deg.max()) / 2 + 180) % 360 - 180
        return cls(round(float(lat_deg.min() + lat_deg.max()) / 2, 7), round(float(middle_lon), 7))

    @property
    def crs(self) -> str:
        return f"+proj=tmerc +lat_0={self.lat_deg:.9f} +lon_0={self.lon_deg:.9f} +k=1 +datum=WGS84 +units=m"

    @cached_property
    def _projection(self) -> Proj:
        return Proj(self.crs)

    def to_xy(self, lat_deg: Any, lon_deg: Any) -> tuple[Any, Any]:
        """Takes numbers or arrays, as does `to_latlon`."""
        x_m, y_m = self._projection(lon_deg, lat_deg)
        return x_m, y_m

    def to_latlon(self, x_m: Any, y_m: Any) -> tuple[Any, Any]:
        lon_deg, lat_deg = self._projection(x_m, y_m, inverse=True)
        return lat_deg, lon_deg


def distance_m(frame: LocalFrame, lat_deg: Any, lon_deg: Any) -> Any:
    """From the frame's origin to points anywhere on Earth; inf for a latitude that does not exist."""
    origin = np.full(np.shape(lat_deg), frame.lon_deg), np.full(np.shape(lat_deg), frame.lat_deg)
    return np.nan_to_num(Geod(ellps="WGS84").inv(*origin, lon_deg, lat_deg)[2], nan=np.inf)
