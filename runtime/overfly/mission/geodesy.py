"""The local frame: metres east (x) and north (y) of a point in the field.

It is a transverse Mercator projection centred on the field rather than UTM, whose north is up to 3° off
true north and whose zones and hemispheres can split a field.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pyproj import Proj


@dataclass(frozen=True)
class LocalFrame:
    lat_deg: float
    lon_deg: float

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
