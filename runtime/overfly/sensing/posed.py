"""A colour image and where it was taken from: what labelling, retraining and remapping work on.

The pixels are read when they are asked for, so a list of these costs nothing however long the flight was.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from overfly.arrays import Picture
from overfly.sensing.camera import Camera, Pose


@dataclass(frozen=True)
class PosedImage:
    name: str  # in a flight folder, the file's: "000012.jpg"
    pose: Pose  # the camera's, in the site's frame
    camera: Camera
    read: Callable[[], Picture] = field(compare=False, repr=False)

    @property
    def metres_per_pixel(self) -> float:
        """Straight below the camera."""
        return self.pose.height_m / self.camera.focal_px
