"""A pixel's segment: the pixels joined to it that have about its colour.

It is grown from the pixel, where superpixels would be cut beforehand at one size. So a seedling's segment is
a few pixels, a lake's is thousands, and any answer has one, whoever chose its pixel.
"""

from typing import NamedTuple

import cv2
import numpy as np

from overfly.arrays import Floats, Mask, Picture

REACH_PX = 40
BLUR_PX = 0.8
TOLERANCE = (14, 5, 5)  # of lightness and the two colour axes, in OpenCV's 8-bit Lab

_OFFSETS = np.arange(-REACH_PX, REACH_PX + 1, dtype=np.float32)
_DISTANCES_PX = np.hypot(_OFFSETS, _OFFSETS[:, None])


class Patch(NamedTuple):
    """The part of an image within reach of a pixel."""

    window: tuple[slice, slice]
    seed: tuple[int, int]  # (column, row) in the window
    distances_px: Floats  # [row, column] from the seed

    @classmethod
    def around(cls, row: int, column: int, shape: tuple[int, ...]) -> "Patch":
        rows, columns = (
            slice(max(at - REACH_PX, 0), min(at + REACH_PX + 1, side))
            for at, side in ((row, shape[0]), (column, shape[1]))
        )
        x, y = int(column - columns.start), int(row - rows.start)
        distances = _DISTANCES_PX[REACH_PX - y :, REACH_PX - x :]
        return cls(
            (rows, columns), (x, y), distances[: rows.stop - rows.start, : columns.stop - columns.start]
        )

    def segment(self, colours: Picture) -> Mask:
        """[row, column] of the window. `colours` is the whole image, from `lab`."""
        return self._flooded(colours[self.window], TOLERANCE)

    def joined(self, pixels: Mask) -> Mask:
        """Those of the window's `pixels` that are joined to the seed, which is one of them."""
        return self._flooded(pixels.astype(np.uint8), (0,))

    def _flooded(self, values: Picture, tolerance: tuple[int, ...]) -> Mask:
        mask = np.zeros((values.shape[0] + 2, values.shape[1] + 2), np.uint8)
        mask[1:-1, 1:-1] = self.distances_px > REACH_PX
        flags = 4 | cv2.FLOODFILL_FIXED_RANGE | cv2.FLOODFILL_MASK_ONLY | 2 << 8
        cv2.floodFill(np.ascontiguousarray(values), mask, self.seed, 0, tolerance, tolerance, flags)
        return np.asarray(mask[1:-1, 1:-1] == 2)


def lab(rgb: Picture) -> Picture:
    return np.asarray(cv2.cvtColor(cv2.GaussianBlur(rgb, (0, 0), BLUR_PX), cv2.COLOR_RGB2Lab))


def depths_px(segment: Mask) -> Floats:
    """[row, column]: how far inside the segment each pixel lies."""
    framed = cv2.copyMakeBorder(segment.view(np.uint8), 1, 1, 1, 1, cv2.BORDER_CONSTANT)
    return np.asarray(cv2.distanceTransform(framed, cv2.DIST_L2, 3)[1:-1, 1:-1])
