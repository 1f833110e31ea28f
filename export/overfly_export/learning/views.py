"""Posed images as the network sees them, and where they lie on the ground.

A network never sees more than about 400×400 pixels, so spread labels and pseudo-labels are made at that size.
A smaller image is left as it is. Answers and masks count the stored image's own pixels.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from overfly.arrays import Floats, Ints, Mask, Picture
from overfly.models.segmenter_graph import MOST_PIXELS, shrunk
from overfly.sensing.posed import PosedImage
from overfly_hil.scene import UNLABELLED

POSE_ERROR_M = 0.5  # how far two images may disagree on where a point of the ground is
MOST_SLIDE_PX = 96
LEAST_MATCH = 0.75  # the correlation at which two pictures show the same ground
LEAST_HEIGHT_M = 0.1  # from the ground itself, nothing could be projected
BLACK = 6  # grey levels: no reading, after JPEG


class Labels(NamedTuple):
    """Both are [row, column], of a view's shape."""

    labels: Picture
    weights: NDArray[np.float32]

    @classmethod
    def blank(cls, shape: tuple[int, int]) -> "Labels":
        return cls(np.full(shape, UNLABELLED, np.uint8), np.zeros(shape, np.float32))


class View:
    """It holds no pixels. Points are (column, row) in the view, and (x, y) on the ground."""

    def __init__(self, image: PosedImage) -> None:
        self.name, camera = image.name, image.camera
        self.stored_shape = (camera.height_px, camera.width_px)
        shrink = min(1.0, math.sqrt(MOST_PIXELS / math.prod(self.stored_shape)))
        self.shape = (round(camera.height_px * shrink), round(camera.width_px * shrink))
        self._down, self._across = np.divide(self.stored_shape, self.shape)
        enlarge = [
            [self._across, 0, (self._across - 1) / 2],
            [0, self._down, (self._down - 1) / 2],
            [0, 0, 1],
        ]
        pose = image.pose._replace(height_m=max(image.pose.height_m, LEAST_HEIGHT_M))
        self.to_ground: Floats = camera.to_ground(pose) @ enlarge
        self.from_ground: Floats = np.linalg.inv(self.to_ground)
        self.metres_per_pixel = float(pose.height_m / camera.focal_px * self._across)
        right, bottom = self.shape[1] - 0.5, self.shape[0] - 0.5
        self.corners = np.array([[-0.5, -0.5], [right, -0.5], [right, bottom], [-0.5, bottom]])
        self.footprint = carried(self.to_ground, self.corners)

    def from_stored(self, rows: ArrayLike, columns: ArrayLike) -> tuple[Ints, Ints]:
        return (np.add(rows, 0.5) / self._down).astype(int), (np.add(columns, 0.5) / self._across).astype(int)

    def to_stored(self, row: ArrayLike, column: ArrayLike) -> tuple[Ints, Ints]:
        return (np.add(row, 0.5) * self._down).astype(int), (np.add(column, 0.5) * self._across).astype(int)

    def picture(self, image: PosedImage) -> Picture:
        return np.ascontiguousarray(shrunk(image.read(), self.shape[::-1]))

    def holds(self, points: Floats) -> Mask:
        return np.asarray(((points > -0.5) & (points < self.corners[2])).all(axis=-1))


def carried(homography: Floats, points: ArrayLike) -> Floats:
    """[..., 2] to [..., 2]."""
    lifted = np.asarray(points, float) @ homography[:, :2].T + homography[:, 2]
    return np.asarray(lifted[..., :2] / lifted[..., 2:])


def moved(x: float, y: float) -> Floats:
    """The homography that adds (x, y)."""
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


def has_reading(rgb: Picture) -> Mask:
    return np.asarray(cv2.inRange(rgb, (0, 0, 0), (BLACK,) * 3) == 0)


def slide_for(metres_per_pixel: float) -> int:
    """The pixels by which a view may have to slide to `match` another."""
    return min(math.ceil(POSE_ERROR_M / metres_per_pixel) + 1, MOST_SLIDE_PX)


def match(patch: Picture, around: Picture) -> Floats | None:
    """The (x, y) by which `patch` lies off the middle of the larger grey picture, if it is there at all."""
    if patch.std() < 1:  # a blank correlates with anything
        return None
    scores = cv2.matchTemplate(around, patch, cv2.TM_CCOEFF_NORMED)
    _, best, _, place = cv2.minMaxLoc(scores)
    if best < LEAST_MATCH:
        return None
    peak = [_summit(scores[place[1]], place[0]), _summit(scores[:, place[0]], place[1])]
    return np.subtract(peak, np.subtract(scores.shape[::-1], 1) / 2)


def _summit(scores: Floats, at: int) -> float:
    """Of the parabola through the highest score and its neighbours."""
    if not 0 < at < len(scores) - 1:
        return at
    before, best, after = scores[at - 1 : at + 2].tolist()
    return float(at + (after - before) / (2 * (2 * best - before - after) + 1e-9))


def evenly(images: Sequence[PosedImage], most: int) -> list[PosedImage]:
    """At most so many, from the whole flight."""
    return [images[int(at)] for at in np.linspace(0, len(images), min(most, len(images)), endpoint=False)]
