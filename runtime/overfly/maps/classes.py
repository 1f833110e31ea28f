"""An occupancy map of classes (thesis, section 5.2.1): Bayes' rule in each cell, under a confusion matrix.

A confusion matrix is [true class, observed class], and each of its rows sums to 1.
"""

import math
from dataclasses import dataclass

import numpy as np

from overfly.arrays import Floats, Ints
from overfly.maps.cell_outlook import EDGE
from overfly.mission.grid import Grid

LEAST_LIKELIHOOD = 1e-12  # so that two readings which contradict each other leave a belief


def _entropy(probability: Floats) -> Floats:
    """In nats, over the first axis."""
    return np.asarray(-(probability * np.log(np.maximum(probability, 1e-300))).sum(axis=0))


@dataclass(frozen=True, eq=False)
class ClassCamera:
    """Reads a class in each cell whose centre is in its square footprint."""

    grid: Grid
    confusion: Floats
    fov_deg: float = 60.0

    def half_width_m(self, height_m: Floats) -> Floats:
        return height_m * math.tan(math.radians(self.fov_deg) / 2)

    def cells(self, pose: Floats) -> tuple[Ints, Ints]:
        """The rows and columns of the cells in view."""
        x_m, y_m = self.grid.centres()
        half_m = self.half_width_m(pose[2]) + EDGE * self.grid.cell_m
        rows, columns = np.nonzero((abs(x_m - pose[0]) <= half_m) & (abs(y_m - pose[1]) <= half_m))
        return rows, columns


class ClassMap:
    def __init__(self, grid: Grid, classes: int) -> None:
        self.grid = grid
        self.probability = np.full((classes, *grid.shape), 1 / classes)  # [class, row, column]
        self.covered = np.zeros(grid.shape, bool)

    @property
    def entropy(self) -> Floats:
        """[row, column], in nats."""
        return _entropy(self.probability)

    def update(self, rows: Ints, columns: Ints, observed: Ints, confusion: Floats) -> None:
        """One look, which names each cell once. The array is replaced, so that old views stay true."""
        belief = self.probability[:, rows, columns] * np.maximum(confusion[:, observed], LEAST_LIKELIHOOD)
        self.probability = self.probability.copy()
        self.probability[:, rows, columns] = belief / belief.sum(axis=0)
        self.covered[rows, columns] = True


def expected_entropy(probability: Floats, confusion: Floats) -> Floats:
    """[row, column]: the entropy after one more look, averaged over what it may read."""
    readings = np.tensordot(confusion.T, probability, 1)
    learnt = _entropy(readings) - np.tensordot(_entropy(confusion.T), probability, 1)  # mutual information
    return np.asarray(np.maximum(_entropy(probability) - learnt, 0))
