"""The exact Kalman filter over a grid (thesis, section 4.1.1). Memory grows as the square of the cells."""

import math
import os

import numpy as np

from overfly.arrays import Floats
from overfly.errors import InputError
from overfly.maps.lowrank import downdated, extend, workspace
from overfly.maps.measure import Measure
from overfly.mission.grid import Grid

COPIES = 4  # of the covariance at once: the prior, the map's, the next one, and an outlook's
MEMORY_SHARE = 0.5


def require_room(grid: Grid) -> None:
    """Refuse a grid whose covariance would not fit in memory."""
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    cells, most = grid.rows * grid.columns, math.sqrt(MEMORY_SHARE * memory / (8 * COPIES))
    if cells > most:
        bounds = (0, 0, grid.columns * grid.cell_m, grid.rows * grid.cell_m)
        cell_m = grid.cell_m * math.sqrt(cells / most)
        while math.prod(Grid.covering(bounds, float(f"{cell_m:.2g}")).shape) > most:
            cell_m *= 1.02
        raise InputError(
            f"an exact map of {cells:,} cells needs {8 * COPIES * cells**2 / 1e9:,.0f} GB, and may take "
            f"half of this computer's {memory / 1e9:.0f} GB; "
            f"use cells of {float(f'{cell_m:.2g}'):g} m or more"
        )


def correlation(distance_m: Floats, length_m: float) -> Floats:
    """Matérn 3/2."""
    scaled = math.sqrt(3) / length_m * distance_m
    return np.asarray((1 + scaled) * np.exp(-scaled))


def matern32(grid: Grid, variance: float, length_m: float) -> Floats:
    """[cell, cell]: a prior covariance, with cells in the order of `ravel`."""
    require_room(grid)
    north, east = (np.arange(1 - count, count) for count in grid.shape)
    by_offset = variance * correlation(grid.cell_m * np.hypot(north[:, None], east), length_m)
    windows = np.lib.stride_tricks.sliding_window_view(by_offset, grid.shape)[::-1, ::-1]
    return np.ascontiguousarray(windows).reshape(grid.rows * grid.columns, -1)


class DenseMap:
    """A joint Gaussian over all cells. An update replaces the arrays, and never writes to them."""

    def __init__(self, grid: Grid, mean: Floats | float, covariance: Floats) -> None:
        require_room(grid)
        self.grid = grid
        self.mean: Floats = np.full(grid.shape, mean, np.float64)  # [row, column]
        self.covariance: Floats = np.array(covariance, np.float64, order="C")  # [cell, cell]
        self.covariance.flags.writeable = False
        self.prior_variance = self.variance
        self.covered = np.zeros(grid.shape, bool)  # by some reading

    @property
    def variance(self) -> Floats:
        """[row, column]."""
        return np.maximum(self.covariance.diagonal(), 0).reshape(self.grid.shape)


class KalmanMap(DenseMap):
    def update(self, measure: Measure, readings: Floats) -> None:
        cells = np.ascontiguousarray(measure.cells, np.int32)
        weights, noise_var = (np.ascontiguousarray(part, np.float64) for part in measure[1:])
        factor, order, scales, spreads = workspace(len(cells), cells.shape[1], self.mean.size)
        rank = extend(self.covariance, factor, 0, cells, weights, noise_var, order, scales, spreads)
        mean = self.mean.flatten()
        for row, i in enumerate(np.flatnonzero(weights.any(axis=1))):
            if spreads[row] > 0:
                mean += factor[row] * ((readings[i] - weights[i] @ mean[cells[i]]) / spreads[row])
        self.mean, self.covariance = mean.reshape(self.grid.shape), downdated(self.covariance, factor[:rank])
        self.covered.flat[cells[weights != 0]] = True
