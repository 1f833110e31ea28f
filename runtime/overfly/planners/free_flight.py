"""The moves of a real flight: anywhere in the airspace and the altitude band, stopping at each waypoint."""

import math

import numpy as np
import shapely

from overfly.arrays import Floats
from overfly.mission.airspace import Airspace
from overfly.planners.legs import join
from overfly.planners.motion import Motion
from overfly.sensing.camera import Camera

STOP_S = 3.0  # what braking for a waypoint and setting off again cost
RINGS = 4  # of options round the aircraft at each height, a footprint apart


class FreeFlight:
    def __init__(
        self, airspace: Airspace, camera: Camera, motion: Motion, low_m: float, high_m: float
    ) -> None:
        self._airspace, self._camera, self._motion = airspace, camera, motion
        self._heights_m = np.geomspace(low_m, high_m, 1 + math.ceil(math.log(high_m / low_m, 2.5)))

    def options(self, here: Floats) -> Floats:
        layers = []
        for height_m in self._heights_m:
            step_m = min(self._camera.footprint_m(height_m))
            offsets = np.arange(-RINGS, RINGS + 1)
            x, y = np.meshgrid(*((np.round(here[axis] / step_m) + offsets) * step_m for axis in range(2)))
            layers.append(np.column_stack([x.ravel(), y.ravel(), np.full(x.size, height_m)]))
        poses = np.vstack(layers)
        return poses[shapely.contains_xy(self._airspace.inner, poses[:, 0], poses[:, 1])]

    def cost(self, start: Floats, end: Floats) -> Floats:
        pace, step = self._motion.pace, end - start
        vertical_s = np.maximum(step[..., 2] * pace.up, -step[..., 2] * pace.down)
        return np.asarray(np.maximum(np.hypot(step[..., 0], step[..., 1]) * pace.level, vertical_s) + STOP_S)

    def finish(self, poses: Floats) -> Floats:
        home_x, home_y = self._airspace.home_xy
        away_m = np.hypot(poses[..., 0] - home_x, poses[..., 1] - home_y)
        return np.asarray(np.vectorize(self._motion.return_s, otypes=[float])(away_m, poses[..., 2]))

    def snap(self, here: Floats, paths: Floats) -> Floats:
        poses = paths.reshape(-1, 3).copy()
        poses[:, 2] = np.clip(poses[:, 2], self._heights_m[0], self._heights_m[-1])
        for outside in np.flatnonzero(~shapely.contains_xy(self._airspace.inner, poses[:, 0], poses[:, 1])):
            poses[outside, :2] = self._airspace.nearest(poses[outside, :2])
        return poses.reshape(paths.shape)

    def legs(self, start: Floats, end: Floats) -> Floats:
        return join(self._airspace, start, np.array([end]))
