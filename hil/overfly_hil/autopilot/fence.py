"""The geofence. A point must lie in every inclusion zone and in no exclusion zone; legs are not checked."""

import math

import shapely

from overfly_hil.autopilot.airframe import Origin, Point
from overfly_hil.autopilot.params import Params
from overfly_hil.autopilot.storage import VERTICES, Item
from overfly_hil.autopilot.wire import mav

INCLUSIONS = {mav.MAV_CMD_NAV_FENCE_POLYGON_VERTEX_INCLUSION, mav.MAV_CMD_NAV_FENCE_CIRCLE_INCLUSION}


class Fence:
    def __init__(self, items: list[Item], origin: Origin, params: Params) -> None:
        self._params = params
        self._zones: list[tuple[shapely.Geometry, bool]] = []
        index = 0
        while index < len(items):
            first = items[index]
            count = int(first.param1) if first.command in VERTICES else 1
            points = [origin.to_xy(*item.latlon_deg) for item in items[index : index + count]]
            index += count
            if len(points) == count and 0 < first.param1 < math.inf:
                zone = (
                    shapely.Polygon(points)
                    if count > 1
                    else shapely.Point(points[0]).buffer(first.param1, 64)
                )
                shapely.prepare(zone)
                self._zones.append((zone, first.command in INCLUSIONS))

    def allows(self, point: Point, home: Point) -> bool:
        reach_m, ceiling_m = self._params["GF_MAX_HOR_DIST"], self._params["GF_MAX_VER_DIST"]
        if 0 < reach_m < math.dist(point[:2], home[:2]) or 0 < ceiling_m < point[2] - home[2]:
            return False
        return all(shapely.contains_xy(zone, point[0], point[1]) == inside for zone, inside in self._zones)
