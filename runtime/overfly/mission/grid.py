"""The map's square cells. Every array on a grid is [row, column], with row 0 in the south."""

import math
from dataclasses import dataclass

import numpy as np

from overfly.arrays import Floats


@dataclass(frozen=True)
class Grid:
    west_m: float
    south_m: float
    cell_m: float
    rows: int
    columns: int

    @classmethod
    def covering(cls, bounds: tuple[float, float, float, float], cell_m: float) -> "Grid":
        """The smallest grid over (west, south, east, north)."""
        west, south, east, north = bounds
        rows, columns = (max(1, math.ceil(span / cell_m - 1e-6)) for span in (north - south, east - west))
        return cls(float(west), float(south), float(cell_m), rows, columns)

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns

    def centres(self) -> tuple[Floats, Floats]:
        """x as [1, column] and y as [row, 1], which broadcast to the grid."""
        x_m = self.west_m + (np.arange(self.columns) + 0.5) * self.cell_m
        y_m = self.south_m + (np.arange(self.rows) + 0.5) * self.cell_m
        return x_m[None, :], y_m[:, None]
