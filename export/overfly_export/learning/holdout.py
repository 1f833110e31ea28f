"""The ground whose labels are never trained on, so that models can be compared there.

It is a fixed pattern of squares on the Earth, and no choice among labels. So a label stays held back however
many are added, and no other image, spread answer, pseudo-label or later flight can teach its ground.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np

from overfly.arrays import Floats, Mask
from overfly.mission.geodesy import LocalFrame, distance_m
from overfly.models.segmenter import HeldSquares
from overfly_export.learning.views import POSE_ERROR_M, View

ONE_IN, STAGGER = 8, 3  # each row of squares is shifted, so that no row of crops is all held or all free
SIDE_PX, LEAST_SIDE_M = 96, 3.0
SAME_SITE_M = 5000.0
MARGIN_PX = 4  # besides the error of pose


def squares_for(frame: LocalFrame, metres_per_pixel: float, known: Sequence[HeldSquares]) -> HeldSquares:
    """The pattern already in use at this site, or a new one."""
    for squares in known:
        if distance_m(frame, squares.lat_deg, squares.lon_deg) < SAME_SITE_M:
            return squares
    side_m = max(round(SIDE_PX * metres_per_pixel, 1), LEAST_SIDE_M)
    return HeldSquares(lat_deg=frame.lat_deg, lon_deg=frame.lon_deg, side_m=side_m)


@dataclass(frozen=True)
class Holdout:
    squares: HeldSquares
    frame: LocalFrame  # of the images' poses

    def held(self, view: View) -> Mask:
        """[row, column]"""
        return self._within(view, _pixels(view.shape), 0.0)

    def holds(self, view: View, row: int, column: int) -> bool:
        """Of one pixel of the stored image."""
        pixel = np.array([[view.from_stored(row, column)[::-1]]], np.float32)
        return bool(self._within(view, pixel, 0.0).item())

    def barred(self, view: View) -> Mask:
        """[row, column]: all that may be held ground, since poses err."""
        return self._within(view, _pixels(view.shape), POSE_ERROR_M + MARGIN_PX * view.metres_per_pixel)

    @cached_property
    def _to_squares(self) -> Floats:
        points = np.array([[0, 0], [100, 0], [0, 100]], np.float32)
        origin = LocalFrame(self.squares.lat_deg, self.squares.lon_deg)
        there = np.column_stack(origin.to_xy(*self.frame.to_latlon(*points.T.astype(float))))
        affine = cv2.getAffineTransform(points, there.astype(np.float32))
        return np.vstack([affine / self.squares.side_m, [0, 0, 1]])

    def _within(self, view: View, pixels: Floats, margin_m: float) -> Mask:
        places = cv2.perspectiveTransform(pixels, self._to_squares @ view.to_ground)
        margin = min(margin_m / self.squares.side_m, 0.5)
        east, north = (
            [np.floor(places[..., axis] + step).astype(np.int32) for step in {-margin, margin}]
            for axis in (0, 1)
        )
        return np.asarray(np.any([(x + STAGGER * y) % ONE_IN == 0 for x in east for y in north], axis=0))


@lru_cache(1)
def _pixels(shape: tuple[int, int]) -> Floats:
    """[row, column, (column, row)]"""
    rows, columns = np.indices(shape, np.float32)
    return np.dstack([columns, rows])
