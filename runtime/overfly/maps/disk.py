"""LAIP's adaptive-disk estimator: each point reading paints a disk, and the disks shrink as readings grow."""

import math

import numpy as np

from overfly.arrays import Floats, kernel
from overfly.mission.grid import Grid


class DiskMap:
    """Later readings paint over earlier ones. Unpainted cells hold `default`."""

    def __init__(self, grid: Grid, default: float = 0.0) -> None:
        self.grid, self._default = grid, default
        self._readings: list[tuple[int, int, float]] = []
        self._painted: Floats = np.full(grid.shape, np.nan)
        self.covered = np.zeros(grid.shape, bool)  # read, and not merely painted

    @property
    def radius(self) -> int:
        """In cells: large enough for all the disks to cover the grid twice."""
        return math.floor(1 + math.sqrt(2 * self.covered.size / (math.pi * max(len(self._readings), 1))))

    @property
    def mean(self) -> Floats:
        return np.where(np.isnan(self._painted), self._default, self._painted)

    @property
    def uncertainty(self) -> Floats:
        """0 where painted, and 1 elsewhere."""
        return np.isnan(self._painted).astype(np.float64)

    def update(self, xy: Floats, reading: float) -> None:
        grid, radius = self.grid, self.radius
        row = min(max(math.floor((xy[1] - grid.south_m) / grid.cell_m), 0), grid.rows - 1)
        column = min(max(math.floor((xy[0] - grid.west_m) / grid.cell_m), 0), grid.columns - 1)
        self._readings.append((row, column, reading))
        self.covered[row, column] = True
        shrunk = self.radius != radius
        if shrunk:
            self._painted[:] = np.nan
        _paint(self._painted, np.array(self._readings[0 if shrunk else -1 :], np.float64), self.radius)


@kernel
def _paint(painted: Floats, readings: Floats, radius: int) -> None:
    rows, columns = painted.shape
    for reading in readings:
        row, column = int(reading[0]), int(reading[1])
        for r in range(max(row - radius, 0), min(row + radius + 1, rows)):
            for c in range(max(column - radius, 0), min(column + radius + 1, columns)):
                if (r - row) ** 2 + (c - column) ** 2 <= radius**2:
                    painted[r, c] = reading[2]
