"""An exact Gaussian process for point readings (thesis, section 5.2.1), reported on a grid's centres.

A reading adds one row to the inverse Cholesky factor of the readings' covariance, and takes one outer
product from the grid's. Nothing is ever refitted.
"""

import math
from dataclasses import dataclass

import numpy as np

from overfly.arrays import Floats, Ints, kernel
from overfly.maps.kalman import DenseMap, correlation, matern32
from overfly.maps.lowrank import downdated
from overfly.maps.measure import Measure
from overfly.mission.grid import Grid

JITTER = 1e-10  # of the prior's variance: the least noise, so that a place can be read twice


@dataclass(frozen=True)
class PointProbe:
    """A point reading as a look ahead sees it: exact at a cell's centre, and interpolated between centres.

    What interpolation misses of the process counts as noise.
    """

    grid: Grid
    variance: float
    length_m: float
    noise_var: float

    def __call__(self, pose: Floats) -> Measure:
        stack, _ = self.stack(np.array([pose], np.float64))
        return Measure(*(part[0] for part in stack))

    def stack(self, poses: Floats) -> tuple[Measure, Ints]:
        """As `Measures.stack`."""
        grid = self.grid
        origin = (float(grid.west_m), float(grid.south_m), float(grid.cell_m))
        parts = _interpolate(poses, origin, grid.shape, self.length_m, self.variance, self.noise_var)
        return Measure(*parts), np.arange(len(poses))


class GaussianProcess(DenseMap):
    """Matérn 3/2 with a constant mean. `sensor` is what `scalar_view` needs of it."""

    def __init__(self, grid: Grid, mean: float, variance: float, length_m: float, noise_var: float) -> None:
        super().__init__(grid, mean, matern32(grid, variance, length_m))
        self.sensor = PointProbe(grid, float(variance), float(length_m), max(noise_var, JITTER * variance))
        self._prior_mean = mean
        self._count = 0
        self._places = np.empty((0, 2))
        self._whiten = np.empty((0, 0))  # [reading, reading]
        self._factor = np.empty((0, self.mean.size))  # [reading, cell]
        self._surprises = np.empty(0)  # the whitened readings

    def update(self, xy: Floats, reading: float) -> None:
        n, probe, (x_m, y_m) = self._count, self.sensor, xy[:2]
        if n == len(self._places):
            self._whiten, self._surprises = np.pad(self._whiten, (0, 128)), np.pad(self._surprises, (0, 128))
            self._places, self._factor = (np.pad(a, ((0, 128), (0, 0))) for a in (self._places, self._factor))
        east_m, north_m = self.grid.centres()
        to_cells_m = np.hypot(east_m - x_m, north_m - y_m).ravel()
        to_places_m = np.hypot(*(self._places[:n] - (x_m, y_m)).T)
        shared = self._whiten[:n, :n] @ (probe.variance * correlation(to_places_m, probe.length_m))
        spread = math.sqrt(max(probe.variance - shared @ shared, 0) + probe.noise_var)
        row = (probe.variance * correlation(to_cells_m, probe.length_m) - shared @ self._factor[:n]) / spread
        surprise = (reading - self._prior_mean - shared @ self._surprises[:n]) / spread
        self._whiten[n, :n], self._whiten[n, n] = -(shared @ self._whiten[:n, :n]) / spread, 1 / spread
        self._places[n], self._factor[n], self._surprises[n] = (x_m, y_m), row, surprise
        self._count += 1
        self.mean = self.mean + surprise * row.reshape(self.grid.shape)
        self.covariance = downdated(self.covariance, row[None])
        self.covered.flat[to_cells_m.argmin()] = True


@kernel
def _matern(distance: float) -> float:
    return (1 + distance) * math.exp(-distance)


@kernel
def _interpolate(
    poses: Floats,
    origin: tuple[float, float, float],
    shape: tuple[int, int],
    length_m: float,
    variance: float,
    noise_var: float,
) -> tuple[Ints, Floats, Floats]:
    (west_m, south_m, cell_m), (rows, columns) = origin, shape
    cells, weights = np.zeros((len(poses), 1, 4), np.int32), np.zeros((len(poses), 1, 4))
    noise = np.empty((len(poses), 1))
    per_cell = math.sqrt(3) * cell_m / length_m
    apart = (1.0, _matern(per_cell), _matern(math.sqrt(2) * per_cell))
    for i in range(len(poses)):
        x, y = (poses[i, 0] - west_m) / cell_m - 0.5, (poses[i, 1] - south_m) / cell_m - 0.5
        east, north = min(max(x, 0.0), columns - 1.0), min(max(y, 0.0), rows - 1.0)
        used, missed = 0, 1.0
        for row in range(int(north), int(north) + 2):
            for column in range(int(east), int(east) + 2):
                weight = (1 - abs(north - row)) * (1 - abs(east - column))
                if weight > 1e-12:
                    missed += weight * (weight - 2 * _matern(per_cell * math.hypot(y - row, x - column)))
                    for k in range(used):
                        steps = abs(cells[i, 0, k] // columns - row) + abs(cells[i, 0, k] % columns - column)
                        missed += 2 * weight * weights[i, 0, k] * apart[steps]
                    cells[i, 0, used], weights[i, 0, used] = row * columns + column, weight
                    used += 1
        noise[i, 0] = noise_var + variance * max(missed, 0.0)
    return cells, weights, noise
