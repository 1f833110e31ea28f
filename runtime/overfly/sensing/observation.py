"""What one frame says about the ground: a small patch of the map's grid."""

import struct
import zlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from overfly.arrays import Floats
from overfly.sensing.camera import Pose

_HEAD = struct.Struct("<8d4i")
_CLASS_MARK = b"class\x01\xff\xff"  # as a double it is NaN, so no scalar observation starts with it
_CLASS_HEAD = struct.Struct("<8s9d5i")


def _plane(pose: Pose) -> bytes:
    """The pose's plane comes last, and only if it has one, so that every release reads the rest."""
    return np.array(pose.stored()[6:], "<f8").tobytes()


def _pose(head: list[float], plane: bytes) -> Pose:
    return Pose(*head, *np.frombuffer(plane, "<f8").tolist())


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
        head = _HEAD.pack(self.time_s, *self.pose[:6], self.noise, self.row, self.column, *self.value.shape)
        return head + self.value.astype("<f4").tobytes() + self.cover.tobytes() + _plane(self.pose)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Observation":
        time_s, *pose, noise, row, column, rows, columns = _HEAD.unpack_from(data)
        cells = rows * columns
        value = np.frombuffer(data, "<f4", cells, _HEAD.size).reshape(rows, columns).copy()
        cover = np.frombuffer(data, np.uint8, cells, _HEAD.size + 4 * cells).reshape(rows, columns).copy()
        return cls(time_s, _pose(pose, data[_HEAD.size + 5 * cells :]), row, column, value, cover, noise)


@dataclass(frozen=True)
class ClassObservation:
    """It is rounded to bytes before the map sees it, so a recording is both small and exact."""

    time_s: float
    pose: Pose
    row: int
    column: int
    levels: NDArray[np.uint8]  # [each class, then uncertainty and novelty; row, column]: roots of the means
    cover: NDArray[np.uint8]  # as in `Observation`, and 0 where no pixel had data
    score_ranges: tuple[float, float]  # the uncertainty and the novelty that level 255 stands for
    confusion: NDArray[np.float16]  # [true, predicted], at this look's ground resolution
    traits: NDArray[np.uint8] | None = None  # [layer, row, column] in a labels flight: see `sensing.traits`

    @classmethod
    def of(
        cls,
        time_s: float,
        pose: Pose,
        row: int,
        column: int,
        means: Floats,
        cover: NDArray[np.uint8],
        confusion: Floats,
        traits: NDArray[np.uint8] | None = None,
    ) -> "ClassObservation":
        """`means` has the layers of `levels`, and NaN where a cell has no data."""
        cover, means = cover * np.isfinite(means[0]), np.fmax(means, 0)
        uncertainty, novelty = np.maximum(means[-2:].max(axis=(1, 2)), 1e-9).tolist()
        means[-2] /= uncertainty
        means[-1] /= novelty
        levels = (255 * np.sqrt(np.minimum(means, 1)) + 0.5).astype(np.uint8)
        levels[0] |= ~levels[:-2].any(axis=0)
        ranges = uncertainty, novelty
        return cls(time_s, pose, row, column, levels, cover, ranges, confusion.astype("<f2"), traits)

    @property
    def shares(self) -> Floats:
        """[class, row, column]: the mean of the probabilities of each cell's pixels."""
        squares = np.square(self.levels[:-2], dtype=np.float32)
        return np.asarray(squares / squares.sum(axis=0))

    @property
    def uncertainty(self) -> Floats:
        return np.asarray(np.square(self.levels[-2] / np.float32(255)) * self.score_ranges[0])

    @property
    def novelty(self) -> Floats:
        return np.asarray(np.square(self.levels[-1] / np.float32(255)) * self.score_ranges[1])

    def to_bytes(self) -> bytes:
        """A mark; time, pose, ranges (doubles); row, column, layers, rows, columns; the arrays, deflated."""
        numbers = (self.time_s, *self.pose[:6], *self.score_ranges, self.row, self.column, *self.levels.shape)
        arrays = self.levels.tobytes() + self.cover.tobytes() + self.confusion.tobytes()
        arrays += b"" if self.traits is None else self.traits.tobytes()
        return _CLASS_HEAD.pack(_CLASS_MARK, *numbers) + zlib.compress(arrays, 1) + _plane(self.pose)

    @classmethod
    def from_bytes(cls, data: bytes) -> "ClassObservation":
        _, time_s, *pose, uncertainty, novelty, row, column, layers, rows, columns = _CLASS_HEAD.unpack_from(
            data
        )
        inflater = zlib.decompressobj()
        arrays, size = inflater.decompress(data[_CLASS_HEAD.size :]), (layers + 1) * rows * columns
        rasters = np.frombuffer(arrays, np.uint8, size).reshape(layers + 1, rows, columns)
        confusion = np.frombuffer(arrays, "<f2", (layers - 2) ** 2, size).reshape(layers - 2, layers - 2)
        rest, ranges = arrays[size + confusion.nbytes :], (uncertainty, novelty)
        traits = np.frombuffer(rest, np.uint8).reshape(-1, rows, columns) if rest else None
        whole = _pose(pose, inflater.unused_data)
        return cls(time_s, whole, row, column, rasters[:-1], rasters[-1], ranges, confusion, traits)


Look = Observation | ClassObservation


def read_look(data: bytes) -> Look:
    return (ClassObservation if data.startswith(_CLASS_MARK) else Observation).from_bytes(data)
