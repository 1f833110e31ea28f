"""The true ground under a simulated flight, which the mission may or may not know."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from shapely import Geometry

from overfly.mission.geodesy import LocalFrame
from overfly.mission.grid import Grid
from overfly.mission.terrain import Terrain
from overfly.sensing.camera import Pose

TrueGround = Callable[[Any, Any], Any]  # from x and y in the site's frame, numbers or arrays, to a height

CLEAR_OF_HOME_M = 5.0  # any nearer, it is taking off or landing


@dataclass(frozen=True)
class Slope:
    east: float
    north: float = 0.0

    def __call__(self, x_m: Any, y_m: Any) -> Any:
        return self.east * x_m + self.north * y_m


@dataclass(frozen=True)
class Ridge:
    """Rises to a sharp crest `crest_m` from the origin, and falls again. A negative `slope` is a valley."""

    slope: float
    crest_m: float
    towards_rad: float = 0.0  # anticlockwise from east

    def __call__(self, x_m: Any, y_m: Any) -> Any:
        along_m = x_m * math.cos(self.towards_rad) + y_m * math.sin(self.towards_rad)
        return -self.slope * abs(along_m - self.crest_m)


def surveyed(ground: TrueGround, around: Geometry) -> Terrain:
    """As a terrain file would have it."""
    grid = Grid.covering(around.bounds, 2.0)
    return Terrain.of(grid, 500.0 + ground(*np.broadcast_arrays(*grid.centres())))


def by_latlon(ground: TrueGround | None, frame: LocalFrame) -> Callable[[float, float], float] | None:
    return ground and (lambda lat_deg, lon_deg: float(ground(*frame.to_xy(lat_deg, lon_deg))))


def over(ground: TrueGround, home_xy: tuple[float, float], pose: Pose) -> Pose:
    """A pose above home, as one above the plane through the ground below, with the slope that is in view."""
    x_m, y_m = pose[:2]
    ground_m = float(ground(x_m, y_m) - ground(*home_xy))
    step_m = max((pose.height_m - ground_m) / 4, 1.0)
    east, west, north, south = ground(
        x_m + step_m * np.array([1, -1, 0, 0]), y_m + step_m * np.array([0, 0, 1, -1])
    ).tolist()
    return pose.over(ground_m, (east - west) / (2 * step_m), (north - south) / (2 * step_m))


def least_clearance_m(looks: Iterable[tuple[float, Pose]], home_xy: tuple[float, float]) -> float | None:
    away = (pose.height_m for _, pose in looks if math.dist(pose[:2], home_xy) > CLEAR_OF_HOME_M)
    return min(away, default=None)
