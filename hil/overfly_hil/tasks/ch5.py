"""Thesis chapter 5: a hundred seconds of steps between neighbouring cells, on two kinds of map.

The chapter gives no grid, step, noise or footprint. Those here bring `greedy` and `coverage` near its
Table 5.3; docs/paper-benchmarks.md has the comparison.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from overfly.arrays import Floats, Ints, Mask
from overfly.maps.classes import ClassCamera, ClassMap
from overfly.maps.process import GaussianProcess
from overfly.maps.view import View
from overfly.maps.views import Reward, class_view, scalar_view
from overfly.mission.grid import Grid
from overfly.planners.base import Task
from overfly.planners.moves import Lattice
from overfly_hil.tasks import fields
from overfly_hil.tasks.trial import Record, Trial, cell_poses

SIDE = 20
GRID = Grid(0.0, 0.0, 1 / SIDE, SIDE, SIDE)
BUDGET_S = 100.0
THRESHOLD, LENGTH = 0.4, 0.35
THRESHOLDS, LENGTHS = (0.0, 0.8), (0.15, 0.55)
SLOPES = (2.0, 3.0)
NOISE = 0.1  # standard deviation
IMAGE_CELLS = 3
HEIGHT = IMAGE_CELLS * GRID.cell_m / 2 / math.tan(math.radians(ClassCamera.fov_deg / 2))
ACCURACY = 0.8  # of each cell of an image
THESIS_POINTS = 64 * 64  # a ratio of log traces depends on how many points are summed


@dataclass(frozen=True)
class Labels:
    cells: Ints  # [row, column]
    classes: int
    interesting: tuple[int, ...]
    names: tuple[str, ...] = ()  # of a label folder's classes


def _step_s(start: Floats, end: Floats) -> Floats:
    return np.round(np.linalg.norm(np.subtract(end, start), axis=-1) / GRID.cell_m, 12)


@cache
def lattice() -> Lattice:
    poses = cell_poses(GRID, HEIGHT)
    cost_s = _step_s(poses[:, None], poses[None])
    return Lattice(poses, _step_s, cost_s == 1)


class _Ch5(Trial):
    """The same seed gives the same field and start on both kinds of map, static or varying."""

    interest: Mask

    def __init__(self, seed: int, varying: bool, reward: Reward) -> None:
        draw, self._noise = map(np.random.default_rng, np.random.SeedSequence(seed).spawn(2))
        self.lattice, self.budget, self._reward = lattice(), BUDGET_S, reward
        self.task = Task(moves=self.lattice, seed=seed)
        self.start = self.lattice.poses[draw.integers(len(self.lattice.poses))]
        self._field = fields.gaussian(draw, SIDE, draw.uniform(*SLOPES))
        self.threshold = draw.uniform(*THRESHOLDS) if varying else THRESHOLD
        self.length = draw.uniform(*LENGTHS) if varying else LENGTH

    def totals(self, record: Record) -> dict[str, float]:
        """Eq. 5.16. A mission that ends early keeps its last uncertainty for the rest of the budget."""
        spent = np.append(np.cumsum([0, *record["flight_s"]]) / self.budget, 1)
        left = np.array([*record["uncertainty"], record["final_uncertainty"]])
        return {"information_integral": float(1 - np.diff(spent) @ (left[1:] + left[:-1]) / 2)}


class Continuous(_Ch5):
    """A point sensor and a Gaussian process. `truth` is [row, column] in [0, 1]."""

    def __init__(
        self, seed: int = 0, varying: bool = False, truth: Floats | None = None, reward: Reward = "agnostic"
    ) -> None:
        super().__init__(seed, varying, reward)
        self.truth = self._field if truth is None else truth
        self.interest = self.truth >= self.threshold
        self.map = GaussianProcess(GRID, 0.5, 1.0, self.length, NOISE**2)
        self._prior_log_trace = self._log_trace()

    def _log_trace(self) -> float:
        return math.log(self.map.variance[self.interest].sum() * THESIS_POINTS / SIDE**2)

    def view(self) -> View:
        return scalar_view(self.map, self.threshold, self.map.sensor, self._reward, sigmas=1)

    def look(self, pose: Floats) -> None:
        self.map.update(pose[:2], self._noise.normal(self.truth.item(int(self.lattice.index(pose))), NOISE))

    def uncertainty(self) -> float:
        return max(self._log_trace() / self._prior_log_trace, 0.0)

    def scores(self) -> dict[str, float]:
        squares, variance = (self.map.mean - self.truth)[self.interest] ** 2, self.map.variance[self.interest]
        return {
            "uncertainty": self.uncertainty(),
            "mll": float(np.mean(np.log(2 * np.pi * variance) + squares / variance) / 2),
            "rmse": math.sqrt(squares.mean()),
        }


class Discrete(_Ch5):
    """Images of classes and an occupancy map. A generated field has three, and its highest is interesting."""

    def __init__(
        self, seed: int = 0, varying: bool = False, truth: Labels | None = None, reward: Reward = "agnostic"
    ) -> None:
        super().__init__(seed, varying, reward)
        self.truth = truth or Labels(np.digitize(self._field, [self.threshold / 2, self.threshold]), 3, (2,))
        classes = self.truth.classes
        self.interest = np.isin(self.truth.cells, self.truth.interesting)
        self._sensor = ClassCamera(GRID, np.where(np.eye(classes), ACCURACY, (1 - ACCURACY) / (classes - 1)))
        self.map = ClassMap(GRID, classes)
        self._prior_entropy = self.map.entropy[self.interest].sum()

    def view(self) -> View:
        return class_view(self.map, self.truth.interesting, self._sensor, reward=self._reward)

    def look(self, pose: Floats) -> None:
        rows, columns = self._sensor.cells(pose)
        true, classes = self.truth.cells[rows, columns], self.truth.classes
        slip = self._noise.integers(1, classes, len(true)) * (self._noise.random(len(true)) > ACCURACY)
        self.map.update(rows, columns, (true + slip) % classes, self._sensor.confusion)

    def uncertainty(self) -> float:
        return float(self.map.entropy[self.interest].sum() / self._prior_entropy)

    def scores(self) -> dict[str, float]:
        true, guess = self.truth.cells[self.interest], self.map.probability[:, self.interest].argmax(axis=0)
        classes = np.unique(true)[:, None]
        hits = ((true == classes) & (guess == classes)).sum(axis=1)
        errors = ((true == classes) != (guess == classes)).sum(axis=1)
        return {
            "uncertainty": self.uncertainty(),
            "miou": float(np.mean(hits / (hits + errors))),
            "f1": float(np.mean(2 * hits / (2 * hits + errors))),
        }
