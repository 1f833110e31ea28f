"""Mission items as MAVLink carries them, and the autopilot's fence as a shape."""

from collections.abc import Sequence
from typing import NamedTuple

import shapely
from shapely import Geometry

from overfly.autopilot.wire import mavlink
from overfly.mission.geodesy import LocalFrame
from overfly.mission.shapes import disc

MISSION, FENCE = mavlink.MAV_MISSION_TYPE_MISSION, mavlink.MAV_MISSION_TYPE_FENCE
RALLY = mavlink.MAV_MISSION_TYPE_RALLY

_POLYGONS = (
    mavlink.MAV_CMD_NAV_FENCE_POLYGON_VERTEX_INCLUSION,
    mavlink.MAV_CMD_NAV_FENCE_POLYGON_VERTEX_EXCLUSION,
)
_CIRCLES = (mavlink.MAV_CMD_NAV_FENCE_CIRCLE_INCLUSION, mavlink.MAV_CMD_NAV_FENCE_CIRCLE_EXCLUSION)
_EVERYWHERE = shapely.box(-1e5, -1e5, 1e5, 1e5)


class Item(NamedTuple):
    """MISSION_ITEM_INT's own fields, in its order. x and y are latitude and longitude in 1e-7 degrees."""

    frame: int
    command: int
    current: int = 0
    autocontinue: int = 1
    param1: float = 0.0
    param2: float = 0.0
    param3: float = 0.0
    param4: float = 0.0
    x: int = 0
    y: int = 0
    z: float = 0.0

    def xy(self, frame: LocalFrame) -> tuple[float, float]:
        return frame.to_xy(self.x / 1e7, self.y / 1e7)


class Fence(NamedTuple):
    """PX4 allows flight inside every inclusion and outside every exclusion."""

    inclusions: tuple[Geometry, ...] = ()
    exclusions: tuple[Geometry, ...] = ()

    @classmethod
    def of(cls, items: Sequence[Item], frame: LocalFrame) -> "Fence":
        inclusions: list[Geometry] = []
        exclusions: list[Geometry] = []
        corners = []
        for item in items:
            shapes = inclusions if item.command in (_POLYGONS[0], _CIRCLES[0]) else exclusions
            if item.command in _CIRCLES:
                shapes.append(disc(item.xy(frame), item.param1, covering=shapes is exclusions))
            elif item.command in _POLYGONS:
                corners.append(item.xy(frame))
                if len(corners) >= max(item.param1, 3):
                    shapes.append(shapely.make_valid(shapely.Polygon(corners)))
                    corners = []
        return cls(tuple(inclusions), tuple(exclusions))

    def within(self, home_xy: tuple[float, float], radius_m: float) -> "Fence":
        """With PX4's limit on the distance from home, where 0 means none."""
        circle = (shapely.Point(home_xy).buffer(radius_m),) if radius_m > 0 else ()
        return self._replace(inclusions=self.inclusions + circle)

    def outline(self) -> Geometry:
        return shapely.intersection_all([_EVERYWHERE, *self.inclusions])

    def allowed(self) -> Geometry | None:
        """None if there is no fence."""
        if not (self.inclusions or self.exclusions):
            return None
        return self.outline().difference(shapely.union_all(self.exclusions))
