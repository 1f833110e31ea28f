"""A camera that renders real frames of a world, with the faults of a real one.

The lens blurs by a fixed angle, so more on the ground the higher it flies. The blur is applied on the ground,
to the few pixels under the camera at the right level of a pyramid, which is cheaper than blurring a frame.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import cv2
import numpy as np

from overfly.arrays import Floats
from overfly.mission.spec import Mission
from overfly.sensing.camera import Camera, Frame, Pixels, Pose
from overfly_hil.paged import page_out, paged
from overfly_hil.scene_world import SceneWorld
from overfly_hil.world import World

BORDER_PX = 64
NOISE_STARTS = 2**18  # each frame's noise is a slice of one bank, from a random start
LOWEST_M = 0.1  # a lens on the ground has no projection
SPOT_PX, NARROW_DEG = 15, 2.0  # a point sensor's spot, and its width unless one is given
BILINEAR_PX2 = 1 / 6  # the variance of the blur that interpolation adds
NO_NOISE = 128  # in a bank of bytes
SAMPLE_STEP = 16  # pixels between those that a picture's statistics are taken from

Seen = TypeVar("Seen")


@dataclass(frozen=True)
class Imperfections:
    """Standard deviations. `noise` and `bias` are shares of the world's own; in colour, `bias` scales it."""

    blur_deg: float = 0.4
    noise: float = 0.05
    bias: float = 0.03
    position_m: float = 0.3
    angle_deg: float = 0.5
    drift_s: float = 30.0
    delay_s: float = 0.05


USUAL = Imperfections()
PERFECT = Imperfections(blur_deg=0, noise=0, bias=0, position_m=0, angle_deg=0)


class Renderer(ABC, Generic[Seen]):
    """What every simulated camera shares: its timing, its pose error and its lens."""

    _pyramid: list[Pixels]
    _first_centre_m: Floats  # (x, y) of the pixel [0, 0]
    _step_m: Floats  # (x, y) from one column, and one row, to the next
    _noise: Pixels
    _border = cv2.BORDER_CONSTANT
    _background: Any
    _sky: float

    def __init__(
        self,
        world: Seen,
        camera: Camera,
        pose_at: Callable[[float], Pose | None],
        *,
        rate_hz: float = 5.0,
        seed: int = 0,
        imperfections: Imperfections = USUAL,
    ) -> None:
        """`pose_at` gives the aircraft's pose in the world's frame. The true pose adds an error to it."""
        self.exposures: list[tuple[float, Pose]] = []  # the time and the camera's true pose for each frame
        self._camera, self._pose_at, self._rate_hz, self._flaws = camera, pose_at, rate_hz, imperfections
        self._rng = np.random.default_rng(seed)
        self._last_index: int | None = None
        self._prepare(world)
        self._error_size = np.repeat([imperfections.position_m, math.radians(imperfections.angle_deg)], 3)
        self._error = self._error_size * self._rng.standard_normal(6)

    @abstractmethod
    def _prepare(self, world: Seen) -> None:
        """Lay the ground, and draw the bank of noise."""

    @abstractmethod
    def _spoil(self, image: Pixels, noise: Pixels, bias: float) -> Pixels:
        """`bias` is this frame's draw from the standard normal."""

    def _lay(self, ground: Pixels, first_centre_m: Floats, step_m: Floats) -> None:
        self._pyramid, self._first_centre_m, self._step_m = [ground], first_centre_m, step_m
        while min(self._pyramid[-1].shape[:2]) > 8:
            self._pyramid.append(cv2.pyrDown(self._pyramid[-1]))

    def _draw_noise(self, channels: int, spread: float) -> Floats:
        values = self._camera.width_px * self._camera.height_px * channels + NOISE_STARTS
        noise = self._rng.standard_normal(values, dtype=np.float32)
        noise *= self._flaws.noise * spread
        return noise

    def read(self, now_s: float) -> Frame | None:
        index = math.floor(now_s * self._rate_hz + 1e-6)
        if index == self._last_index:
            return None
        arrived_s = index / self._rate_hz
        exposed_s = arrived_s - self._flaws.delay_s
        aircraft = self._pose_at(exposed_s)
        if aircraft is None:
            return None
        if self._last_index is not None:
            kept = math.exp(-abs(index - self._last_index) / self._rate_hz / self._flaws.drift_s)
            fresh = self._error_size * self._rng.standard_normal(6)
            self._error = kept * self._error + math.sqrt(1 - kept**2) * fresh
        self._last_index = index

        pose = Pose._make([*(self._error + self._camera.pose(aircraft)[:6]).tolist(), *aircraft[6:]])
        self.exposures.append((exposed_s, pose))
        image = self.render(pose)
        start = self._rng.integers(NOISE_STARTS)
        noise = self._noise[start : start + image.size].reshape(image.shape)
        return Frame(self._spoil(image, noise, self._rng.standard_normal()), arrived_s)

    def close(self) -> None:
        pass

    def render(self, pose: Pose) -> Pixels:
        """What a camera at exactly this pose sees: blurred, but free of noise."""
        pose = pose._replace(height_m=max(pose.height_m, LOWEST_M))
        width, height = self._camera.width_px, self._camera.height_px
        level, blur_px2 = self._level(pose.height_m * math.radians(self._flaws.blur_deg) / self._step_m[0])
        ground, pixel_m = self._pyramid[level], self._step_m[:, None] * 2**level

        to_level = self._camera.to_ground(pose)
        to_level[:2] = (to_level[:2] - self._first_centre_m[:, None] * to_level[2]) / pixel_m
        corners = to_level @ np.array([[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]])
        sees_sky = (corners[2] < 1e-3).any()
        if not sees_sky:
            at = corners[:2] / corners[2]
            left, bottom = np.maximum(at.min(axis=1) - 5, 0).astype(int)
            right, top = np.maximum(at.max(axis=1) + 6, 0).astype(int)
            ground = ground[bottom:top, left:right]
            to_level[:2] -= np.array([[left], [bottom]]) * to_level[2]
        if ground.size == 0:
            return np.full((height, width, *ground.shape[2:]), self._background, ground.dtype)
        if blur_px2 > 0:
            third = np.array([blur_px2 / 6, 1 - blur_px2 / 3, blur_px2 / 6])
            taps = np.convolve(np.convolve(third, third), third)
            ground = cv2.sepFilter2D(ground, -1, taps, taps)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        image = cv2.warpPerspective(
            ground,
            to_level,
            (width, height),
            flags=flags,
            borderMode=self._border,
            borderValue=self._background,
        )
        if sees_sky:
            row, column = np.ogrid[:height, :width]
            image[to_level[2, 0] * column + to_level[2, 1] * row + to_level[2, 2] < 1e-3] = self._sky
        return image

    def _level(self, blur_px: float) -> tuple[int, float]:
        """The coarsest level that is sharp enough, and the variance left to add there, in its own pixels."""
        for level in reversed(range(len(self._pyramid))):
            left_px2 = (blur_px**2 - (4**level - 1) / 3) / 4**level - BILINEAR_PX2
            if left_px2 >= 0:
                return level, min(left_px2, 1.5)
        return 0, 0.0


class SimulatedCamera(Renderer[World]):
    """One value a pixel, in the world's units."""

    _sky = math.nan

    def _prepare(self, world: World) -> None:
        self._background, self._spread = _median_and_spread(world)
        grid = world.pixels
        first_centre_m = np.array([grid.west_m, grid.south_m]) + (0.5 - BORDER_PX) * grid.cell_m
        self._lay(_filled(world, self._background), first_centre_m, np.full(2, grid.cell_m))
        self._noise = self._draw_noise(1, self._spread)

    def _spoil(self, image: Pixels, noise: Pixels, bias: float) -> Pixels:
        image += noise
        image += np.float32(self._flaws.bias * self._spread * bias)
        return image


class ColourCamera(Renderer[SceneWorld]):
    """RGB in bytes. Its bias is a change of exposure.

    Past its edges the picture is mirrored: a network has never seen blank ground, and may call it anything.
    """

    _border, _sky = cv2.BORDER_REFLECT, 255

    def _prepare(self, world: SceneWorld) -> None:
        grid = world.pixels
        first_centre_m = np.array([grid.west_m, grid.south_m]) + grid.cell_m * np.array(
            [0.5, grid.rows - 0.5]
        )
        self._lay(world.scene.image, first_centre_m, grid.cell_m * np.array([1, -1]))
        sample = world.scene.image[::SAMPLE_STEP, ::SAMPLE_STEP]
        self._background = cv2.mean(sample)[:3]
        noise = self._draw_noise(3, float(sample.std(axis=(0, 1)).mean()))
        self._noise = (noise + NO_NOISE).round().clip(0, 255).astype(np.uint8)
        self._pyramid[1:] = map(paged, self._pyramid[1:])
        page_out(*self._pyramid)

    def render(self, pose: Pose) -> Pixels:
        image = super().render(pose)
        page_out(*self._pyramid[:3])
        return image

    def _spoil(self, image: Pixels, noise: Pixels, bias: float) -> Pixels:
        return cv2.addWeighted(image, 1 + self._flaws.bias * bias, noise, 1, -NO_NOISE)


class SimulatedProbe(SimulatedCamera):
    """A point sensor: the mean of the disk that fits in its camera's frame, with one pixel's noise."""

    def render(self, pose: Pose) -> Floats:
        image = super().render(pose)
        offsets = np.arange(len(image)) - (len(image) - 1) / 2
        spot = np.hypot(offsets, offsets[:, None]) <= len(image) / 2
        return np.full((1, 1), image[spot].mean(), np.float32)


def sensor_for(mission: Mission) -> tuple[type[Renderer[Any]], Camera]:
    """What simulates the mission's sensor, and the camera that it renders with."""
    if mission.sensor.kind == "point":
        return SimulatedProbe, Camera(SPOT_PX, SPOT_PX, mission.sensor.fov_deg or NARROW_DEG)
    return ColourCamera if mission.sensor.kind == "segmentation" else SimulatedCamera, Camera.of(mission)


def _median_and_spread(world: World) -> tuple[float, float]:
    valid = world.values[np.isfinite(world.values)]
    return float(np.median(valid, overwrite_input=True)), float(valid.std())


def _filled(world: World, background: float) -> Floats:
    """With a border. The data carries on a little way past its edge, so that edges do not glare."""
    values = np.pad(world.values, BORDER_PX, constant_values=np.nan)
    reach_px = np.clip(1.5 / world.pixels.cell_m, 4, BORDER_PX / 2)
    for _ in range(round(reach_px)):
        missing = np.isnan(values)
        front = missing & cv2.dilate((~missing).view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
        at = np.flatnonzero(front)
        neighbours = at[:, None] + (np.arange(-1, 2)[:, None] * values.shape[1] + np.arange(-1, 2)).ravel()
        values.flat[at] = np.nanmean(values.flat[neighbours], axis=1)
    values[np.isnan(values)] = background
    return values
