"""What one frame says about the ground: a small patch of the map's grid."""

import struct
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from overfly.sensing.camera import Pose

_HEAD = struct.Struct("<8d4i")


@dataclass(frozen=True)
class Observation:
    time_s: float
    pose: Pose  # the camera's, at the exposure
    row: int  # of the patch's first cell in the grid
    column: int
    value: NDArray[np.float32]  # [row, column] mean of the pixels in each cell; NaN where there were none
    cover: NDArray[np.uint8]  # [row, column] how much of each cell was in view, 255 for all of it
    noise: float  # standard deviation of one pixel, as measured in the frame

    def to_bytes(self) -> bytes:
        """Little-endian: time, pose, noise (doubles); row, column, rows, columns (int32); values; covers."""
        head = _HEAD.pack(self.time_s, *self.pose, self.noise, self.row, self.column, *self.value.shape)
        return head + self.value.astype("<f4").tobytes() + self.cover.tobytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Observation":
        time_s, *pose, noise, row, column, rows, columns = _HEAD.unpack_from(data)
        cells = rows * columns
        value = np.frombuffer(data, "<f4", cells, _HEAD.size).reshape(rows, columns).copy()
        cover = np.frombuffer(data, np.uint8, cells, _HEAD.size + 4 * cells).reshape(rows, columns).copy()
        return cls(time_s, Pose(*pose), row, column, value, cover, noise)
