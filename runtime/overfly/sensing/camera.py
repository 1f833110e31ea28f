"""The camera's geometry, and where it is and points.

Camera axes: x to the right of the image, y down it, z out of the lens. The camera looks down with the top
of the image towards the aircraft's nose, so the image's width lies across the heading.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from overfly.arrays import Floats
from overfly.mission.spec import Mission

# [row, column] float32 in the sensor's units, NaN where a pixel has no reading. For segmentation it is a
# `Picture`, black where a pixel has none.
Pixels = NDArray[Any]


class Pose(NamedTuple):
    """Place in the local frame, height above the ground, and MAVLink's angles (yaw clockwise from north).

    The last three give the plane of the ground in view, and are 0 where that is level with home.
    """

    x_m: float
    y_m: float
    height_m: float
    roll_rad: float = 0.0
    pitch_rad: float = 0.0
    yaw_rad: float = 0.0
    ground_m: float = 0.0  # straight below, above home
    rise_east: float = 0.0
    rise_north: float = 0.0

    def over(self, ground_m: float, rise_east: float, rise_north: float) -> "Pose":
        """The same place above home, over that ground."""
        height_m = self.height_m + self.ground_m - ground_m
        return Pose(*self[:2], height_m, *self[3:6], ground_m, rise_east, rise_north)

    def stored(self) -> tuple[float, ...]:
        """As a flight folder has it: with no plane where the ground is level with home."""
        return self[:] if any(self[6:]) else self[:6]

    def to_level(self) -> Floats:
        """[3, 3]: `rotation`, with up counted from the ground's plane. That shear makes any slope level."""
        rotation = self.rotation()
        if self.rise_east or self.rise_north:
            rotation[2] -= self.rise_east * rotation[0] + self.rise_north * rotation[1]
        return rotation

    def rotation(self) -> Floats:
        """[3, 3]: turns a direction in camera axes into (east, north, up)."""
        sr, cr = math.sin(self.roll_rad), math.cos(self.roll_rad)
        sp, cp = math.sin(self.pitch_rad), math.cos(self.pitch_rad)
        sy, cy = math.sin(self.yaw_rad), math.cos(self.yaw_rad)
        return np.array(
            [
                [sr * sp * sy + cr * cy, -cp * sy, cr * sp * sy - sr * cy],
                [sr * sp * cy - cr * sy, -cp * cy, cr * sp * cy + sr * sy],
                [-sr * cp, -sp, -cr * cp],
            ]
        )


@dataclass(frozen=True)
class Camera:
    """A pinhole with square pixels."""

    width_px: int
    height_px: int
    fov_deg: float
    gimbal: bool = True

    @classmethod
    def of(cls, mission: Mission) -> "Camera":
        """A point sensor is planned for and scored as one pixel, as wide as the ground that it inspects."""
        sensor, low_m = mission.sensor, mission.flight.altitude_m[0]
        if sensor.kind == "point":
            return cls(1, 1, math.degrees(2 * math.atan(sensor.footprint_m(low_m)[0] / 2 / low_m)))
        assert sensor.pixels and sensor.fov_deg
        return cls(*sensor.pixels, sensor.fov_deg, gimbal=sensor.mount != "fixed")

    @property
    def is_point(self) -> bool:
        return self.width_px == self.height_px == 1

    @cached_property
    def half_view(self) -> tuple[float, float]:
        """Tangents of the half angles across the image's width and along its height."""
        across = math.tan(math.radians(self.fov_deg) / 2)
        return across, across * self.height_px / self.width_px

    @property
    def focal_px(self) -> float:
        return self.width_px / 2 / self.half_view[0]

    def footprint_m(self, height_m: float) -> tuple[float, float]:
        """The ground in view from level flight: (across the heading, along it)."""
        across, along = self.half_view
        return 2 * across * height_m, 2 * along * height_m

    def pose(self, aircraft: Pose) -> Pose:
        """The camera's own pose. A gimbal takes out roll and pitch, and follows the heading."""
        return aircraft._replace(roll_rad=0.0, pitch_rad=0.0) if self.gimbal else aircraft

    def to_ground(self, pose: Pose) -> Floats:
        """[3, 3] homography from pixel (column, row, 1) to ground (x, y, 1), for a camera at `pose`."""
        f = self.focal_px
        to_ray = np.array([[1, 0, (1 - self.width_px) / 2], [0, 1, (1 - self.height_px) / 2], [0, 0, f]]) / f
        to_plane = np.array([[pose.height_m, 0, -pose.x_m], [0, pose.height_m, -pose.y_m], [0, 0, -1]])
        return to_plane @ pose.to_level() @ to_ray


class Frame(NamedTuple):
    image: Pixels
    arrived_s: float  # on the flight's clock; the exposure was `sensor.delay_s` earlier


class FrameSource(Protocol):
    def read(self, now_s: float) -> Frame | None:
        """The newest frame not yet handed out, or None."""

    def close(self) -> None: ...
