"""From the camera's own picture to the upright pinhole's, in one resampling with the mount's turn."""

import math

import cv2
import numpy as np

from overfly.mission.lens import Lens
from overfly.sensing.camera import Camera, Pixels

STRIP_ROWS = 64  # so that the maps of a large picture take little more memory than themselves


class Undistorter:
    def __init__(self, lens: Lens, turn_deg: int, pinhole: Camera) -> None:
        width, height = pinhole.width_px, pinhole.height_px
        self._columns, self._rows = np.empty((2, height, width), np.float32)
        sin, cos = round(math.sin(math.radians(turn_deg))), round(math.cos(math.radians(turn_deg)))
        right = (np.arange(width) - (width - 1) / 2) / pinhole.focal_px
        behind = (np.arange(height)[:, None] - (height - 1) / 2) / pinhole.focal_px
        for top in range(0, height, STRIP_ROWS):
            strip = slice(top, top + STRIP_ROWS)
            back = behind[strip]
            column, row, seen = lens.project(cos * right + sin * back, cos * back - sin * right)
            self._columns[strip] = np.where(seen, column, -1)
            self._rows[strip] = np.where(seen, row, -1)
        self._unseen = np.nonzero(self._rows == -1)

    def __call__(self, image: Pixels) -> Pixels:
        upright = cv2.remap(
            image, self._columns, self._rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )
        upright[self._unseen] = 0 if upright.ndim == 3 else np.nan
        return upright
