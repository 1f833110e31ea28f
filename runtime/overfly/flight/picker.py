"""Which frames are kept as images.

The journal already holds every frame as the map saw it. Images are for people and for labelling, so a frame
is kept only when the view has changed enough that ground would otherwise be in no image from about that
height.
"""

import math
from typing import NamedTuple

from overfly.sensing.camera import Camera, Pixels, Pose

_SHIFT = 0.75  # of the footprint, along either of its sides
_SKEW = 0.03  # of its area: the corners that a diagonal step leaves out
_TURN_RAD = math.radians(25)
_HEIGHT_RATIO = 1.2
_WORTH_KEEPING = 0.2  # of a full change of view


class Shot(NamedTuple):
    time_s: float
    pose: Pose  # the camera's
    image: Pixels
    worth: float | None = None  # if it is a candidate for labelling
    fov_deg: float | None = None  # across the image; the picker fills it in


class Picker:
    def __init__(self, camera: Camera, low_m: float) -> None:
        self._camera, self._low_m = camera, low_m
        self._kept: Pose | None = None
        self._farthest: Shot | None = None  # of the frames since, the one least like the last kept
        self._farthest_change = 0.0

    def offer(self, shot: Shot) -> Shot | None:
        """The frame to keep now, if any: this one, or the one at which the aircraft turned back."""
        if shot.image.size == 1:  # a point sensor's reading makes no picture
            return None
        if shot.worth is not None:
            self._farthest, self._farthest_change = shot, math.inf
            return self.rest()
        change = self._change(self._kept, shot.pose) if self._kept else math.inf
        if change > self._farthest_change:
            self._farthest, self._farthest_change = shot, change
        return self.rest() if change >= 1 or change < self._farthest_change - 0.1 else None

    def rest(self) -> Shot | None:
        """The frame that shows what has been seen since the last one kept, if that is anything much."""
        shot = self._farthest
        if shot is None or self._farthest_change < _WORTH_KEEPING:
            return None
        self._kept, self._farthest, self._farthest_change = shot.pose, None, 0.0
        return shot._replace(fov_deg=self._camera.fov_deg)

    def _change(self, old: Pose, new: Pose) -> float:
        """1 when a new image is due."""
        # Below the lowest survey height, in take-off and landing, footprints shrink to nothing.
        old_m, new_m = (max(pose.height_m, 0.85 * self._low_m) for pose in (old, new))
        width_m, length_m = self._camera.footprint_m(min(old_m, new_m))
        east_m, north_m = new.x_m - old.x_m, new.y_m - old.y_m
        sin, cos = math.sin(old.yaw_rad), math.cos(old.yaw_rad)
        across = abs(east_m * cos - north_m * sin - new_m * (new.roll_rad - old.roll_rad)) / width_m
        along = abs(east_m * sin + north_m * cos + new_m * (new.pitch_rad - old.pitch_rad)) / length_m
        return max(
            max(across, along) / _SHIFT,
            math.sqrt(across * along / _SKEW),
            abs(math.remainder(new.yaw_rad - old.yaw_rad, math.pi)) / _TURN_RAD,
            abs(math.log(new_m / old_m, _HEIGHT_RATIO)),
        )
