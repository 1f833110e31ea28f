"""The moves of a real flight: anywhere in the airspace, at a few heights of the altitude band.

Options lie on one lattice for each height, a footprint apart, of which only the part round the aircraft is
ever built. A replan therefore costs the same on a field of any size.
"""

import math

import numpy as np
import shapely

from overfly.arrays import Floats, kernel
from overfly.mission.airspace import Airspace
from overfly.planners.legs import crosses, join
from overfly.planners.motion import Motion, Pace
from overfly.sensing.camera import Camera

TURN_S = 2.0  # what a waypoint's corner costs on average
DETOUR = 2.0  # a way round an obstacle is taken to be this many times the straight line
RINGS = 3  # of options round the aircraft at each height
HEIGHT_RATIO = 10.0  # the most from one height to the next


class FreeFlight:
    def __init__(
        self, airspace: Airspace, camera: Camera, motion: Motion, low_m: float, high_m: float
    ) -> None:
        self._airspace, self._camera, self._motion = airspace, camera, motion
        self._heights_m = np.geomspace(low_m, high_m, 1 + math.ceil(math.log(high_m / low_m, HEIGHT_RATIO)))
        self._steps_m = [min(camera.footprint_m(height_m)) for height_m in self._heights_m]
        self._ring = np.mgrid[-RINGS : RINGS + 1, -RINGS : RINGS + 1].reshape(2, -1).T
        self._layers: dict[tuple[int, int, int], Floats] = {}
        # A return takes a time that depends on the height, and the same again for every metre from home.
        self._down_s = [motion.return_s(0.0, height_m) for height_m in self._heights_m]
        self._return_pace = motion.return_s(1.0, low_m) - motion.return_s(0.0, low_m)

    def options(self, here: Floats) -> Floats:
        x, y = here[:2].tolist()
        return np.vstack(
            [self._layer(level, round(x / step), round(y / step)) for level, step in enumerate(self._steps_m)]
        )

    def cost(self, start: Floats, end: Floats) -> Floats:
        pairs = np.empty((2, *np.broadcast_shapes(np.shape(start), np.shape(end))))
        pairs[0], pairs[1] = start, end
        seconds = _seconds(pairs.reshape(2, -1, 3), self._airspace.walls, self._motion.pace)
        return seconds.reshape(pairs.shape[1:-1])

    def finish(self, poses: Floats) -> Floats:
        home_x, home_y = self._airspace.home_xy
        away_m = np.hypot(poses[..., 0] - home_x, poses[..., 1] - home_y)
        return np.asarray(
            away_m * self._return_pace + np.interp(poses[..., 2], self._heights_m, self._down_s)
        )

    def snap(self, here: Floats, paths: Floats) -> Floats:
        poses = paths.reshape(-1, 3)
        level = np.abs(poses[:, 2:] - self._heights_m).argmin(axis=1)
        return np.column_stack([self._within(poses[:, :2]), self._heights_m[level]]).reshape(paths.shape)

    def legs(self, start: Floats, end: Floats) -> Floats:
        return join(self._airspace, start, np.array([end]))

    def _layer(self, level: int, column: int, row: int) -> Floats:
        """A lattice point just beyond the edge moves in, so that the ground along the edge has its look."""
        if (key := (level, column, row)) not in self._layers:
            step_m = self._steps_m[level]
            wanted = (self._ring + np.array([column, row])) * step_m
            xy = self._within(wanted)
            moved_m = np.hypot(*(xy - wanted).T)
            xy = xy[moved_m <= max(0.75 * step_m, moved_m.min())]
            self._layers[key] = np.column_stack([xy, np.full(len(xy), self._heights_m[level])])
        return self._layers[key]

    def _within(self, xy: Floats) -> Floats:
        inner, moved = self._airspace.inner, np.array(xy, np.float64)
        if (outside := ~shapely.contains_xy(inner, moved[:, 0], moved[:, 1])).any():
            ways_in = shapely.shortest_line(inner, shapely.points(moved[outside]))
            moved[outside] = shapely.get_coordinates(ways_in)[::2]
        return moved


@kernel
def _seconds(pairs: Floats, walls: Floats, pace: Pace) -> Floats:
    """`pairs` is [(start, end), move, 3]. Staying put costs nothing."""
    seconds = np.zeros(pairs.shape[1])
    for i in range(len(seconds)):
        ax, ay, az = pairs[0, i]
        bx, by, bz = pairs[1, i]
        level_s = (
            math.hypot(bx - ax, by - ay) * pace.level * (DETOUR if crosses(walls, ax, ay, bx, by) else 1)
        )
        moving_s = max(level_s, (bz - az) * pace.up, (az - bz) * pace.down)
        if moving_s > 0.2:
            seconds[i] = moving_s + TURN_S
    return seconds
