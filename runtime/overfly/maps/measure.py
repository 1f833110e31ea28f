"""What a look reads of a map with correlated cells: a sparse H and a diagonal R, and their sensors."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from overfly.arrays import Floats, Ints
from overfly.mission.grid import Grid

MOST_REMEMBERED = 20_000  # poses; a search in continuous space never asks for one twice


class Measure(NamedTuple):
    """Each reading is a weighted sum of cells, plus noise of its own. Padding has weight 0."""

    cells: Ints  # int32 [reading, k], flat indices
    weights: Floats  # [reading, k]
    noise_var: Floats  # [reading]

    @classmethod
    def of(cls, matrix: Floats, noise_var: Floats | float) -> "Measure":
        """From a dense H, [reading, cell]."""
        cells = np.argsort(matrix == 0, axis=1, kind="stable")[:, : np.count_nonzero(matrix, axis=1).max()]
        weights = np.take_along_axis(matrix, cells, axis=1).astype(np.float64)
        return cls(cells.astype(np.int32), weights, np.full(len(matrix), noise_var, np.float64))

    def read(self, field: Floats) -> Floats:
        """[reading]: the readings of a field [row, column], without noise."""
        return np.asarray((field.ravel()[self.cells] * self.weights).sum(axis=1))


Sensor = Callable[[Floats], Measure]  # from a pose (x, y, height); the same pose gives the same Measure


@dataclass(frozen=True)
class BlockCamera:
    """The thesis's camera (chapter 4): higher up it sees more ground, in coarser and noisier readings."""

    grid: Grid
    fov_deg: float = 60.0
    coarse_above_m: float = 10.0  # from higher than this, a reading is the mean of 2 by 2 cells
    far_noise_var: float = 0.05
    noise_rise_per_m: float = 0.2

    def footprint(self, pose: Floats) -> tuple[range, range, int, float]:
        """Its rows and columns, the side of a block in cells, and the noise variance of a block of one."""
        grid, (x_m, y_m, height_m) = self.grid, pose
        half = int(height_m * math.tan(math.radians(self.fov_deg) / 2) / grid.cell_m)

        def span(offset_m: float, count: int) -> range:
            middle = min(max(math.floor(offset_m / grid.cell_m), 0), count - 1)
            return range(max(middle - half, 0), min(middle + half + 1, count))

        return (
            span(y_m - grid.south_m, grid.rows),
            span(x_m - grid.west_m, grid.columns),
            2 if height_m > self.coarse_above_m else 1,
            self.far_noise_var * (1 - math.exp(-self.noise_rise_per_m * height_m)),
        )

    def __call__(self, pose: Floats) -> Measure:
        rows, columns, block, noise_var = self.footprint(pose)
        blocks = [
            [r * self.grid.columns + c for r in rows[i : i + block] for c in columns[j : j + block]]
            for i in range(0, len(rows), block)
            for j in range(0, len(columns), block)
        ]
        cells, weights = np.zeros((len(blocks), block**2), np.int32), np.zeros((len(blocks), block**2))
        for i, members in enumerate(blocks):
            cells[i, : len(members)], weights[i, : len(members)] = members, 1 / len(members)
        return Measure(cells, weights, np.full(len(blocks), block**3 * noise_var))


class Measures:
    """A sensor's Measures, remembered by pose and stacked for the kernels."""

    def __init__(self, sensor: Sensor) -> None:
        self._sensor = sensor
        self._slots: dict[bytes, int] = {}
        self._stack = Measure(np.zeros((0, 1, 1), np.int32), np.zeros((0, 1, 1)), np.zeros((0, 1)))

    def __call__(self, pose: Floats) -> Measure:
        return self._sensor(pose)

    def stack(self, poses: Floats) -> tuple[Measure, Ints]:
        """Measures with a leading axis, and the place on it of each of [pose, 3] (contiguous float64)."""
        keys = poses.view("V24").ravel().tolist()
        try:
            return self._stack, np.array([self._slots[key] for key in keys], np.int64)
        except KeyError:
            if len(self._slots) > MOST_REMEMBERED:
                self._slots.clear()
            for key, pose in zip(keys, poses, strict=True):
                if key not in self._slots:
                    self._remember(key, self._sensor(pose))
            return self.stack(poses)

    def _remember(self, key: bytes, measure: Measure) -> None:
        slot, (readings, k) = len(self._slots), measure.cells.shape
        slots, most, widest = self._stack.cells.shape
        if slot == slots or readings > most or k > widest:
            more = (
                (0, slots + 512 if slot == slots else 0),
                (0, max(readings - most, 0)),
                (0, max(k - widest, 0)),
            )
            self._stack = Measure._make(np.pad(part, more[: part.ndim]) for part in self._stack)
        cells, weights, noise_var = (part[slot] for part in self._stack)
        weights[:] = 0
        cells[:readings, :k], weights[:readings, :k], noise_var[:readings] = measure
        self._slots[key] = slot
