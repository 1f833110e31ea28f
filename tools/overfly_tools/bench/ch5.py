"""Thesis chapter 5: a hundred seconds of steps between neighbouring cells, on two kinds of map.

The chapter gives no grid, step, noise or footprint. Those here bring `greedy` and `coverage` near its
Table 5.3; docs/paper-benchmarks.md has the comparison.
"""

import math
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from overfly.arrays import Floats, Mask
from overfly.errors import InputError
from overfly.maps.classes import ClassCamera, ClassMap
from overfly.maps.process import GaussianProcess
from overfly.maps.view import View
from overfly.maps.views import REWARDS, Reward, class_view, scalar_view
from overfly.mission.grid import Grid
from overfly.planners.base import Task
from overfly.planners.moves import Lattice
from overfly_tools.bench import fields as generate
from overfly_tools.bench.campaign import REPLAN, Benchmark, Metric, Scenario, mission_seed
from overfly_tools.bench.trial import Record, Trial, cell_poses
from overfly_tools.bench.worlds import Labels, label_field, raster_field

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
MISSIONS = 10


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
        self.start = draw.choice(self.lattice.poses)
        self._field = generate.gaussian(draw, SIDE, draw.uniform(*SLOPES))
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

    def scores(self) -> dict[str, float]:
        squares, variance = (self.map.mean - self.truth)[self.interest] ** 2, self.map.variance[self.interest]
        return {
            "uncertainty": max(self._log_trace() / self._prior_log_trace, 0.0),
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

    def scores(self) -> dict[str, float]:
        true, guess = self.truth.cells[self.interest], self.map.probability[:, self.interest].argmax(axis=0)
        classes = np.unique(true)[:, None]
        hits = ((true == classes) & (guess == classes)).sum(axis=1)
        errors = ((true == classes) != (guess == classes)).sum(axis=1)
        return {
            "uncertainty": float(self.map.entropy[self.interest].sum() / self._prior_entropy),
            "miou": float(np.mean(hits / (hits + errors))),
            "f1": float(np.mean(2 * hits / (2 * hits + errors))),
        }


_SHARED = Metric("information_integral", "II", 1, 100), Metric("final_uncertainty", "Unc.", 1, 100)
METRICS: dict[object, tuple[Metric, ...]] = {
    Continuous: (*_SHARED, Metric("final_mll", "MLL", 1, 100), Metric("final_rmse", "RMSE", 2, 100), REPLAN),
    Discrete: (*_SHARED, Metric("final_miou", "mIoU", 1, 100), Metric("final_f1", "F1", 1, 100), REPLAN),
}
SCENARIOS: dict[str, partial[Any]] = {
    "continuous-static": partial(Continuous, varying=False),
    "continuous-varying": partial(Continuous, varying=True),
    "discrete-static": partial(Discrete, varying=False),
    "discrete-varying": partial(Discrete, varying=True),
}


def benchmark(
    *,
    missions: int | None = None,
    seed: int = 0,
    scenarios: Sequence[str] = (),
    worlds: Sequence[Path | str] = (),
    interesting: Sequence[str] = (),
) -> Benchmark:
    """All four generated scenarios, unless some scenarios or worlds are named."""
    if unknown := [name for name in scenarios if name not in SCENARIOS]:
        raise InputError(f"there is no scenario {unknown[0]!r}; use {', '.join(SCENARIOS)}")
    paths = [Path(world) for world in worlds]
    if interesting and not any(path.is_dir() for path in paths):
        raise InputError("--interesting names a class of a label folder; give that folder with --world")
    chosen = {name: SCENARIOS[name] for name in scenarios or (() if paths else SCENARIOS)}
    labels = {path: label_field(path, SIDE, list(interesting)) for path in paths if path.is_dir()}
    classes = sorted({name for each in labels.values() for name in each.names})
    if unknown := [name for name in interesting if name not in classes]:
        raise InputError(f"there is no class {unknown[0]!r}; give --interesting {' or '.join(classes)}")
    for path in paths:
        chosen[str(path)] = (
            partial(Discrete, truth=labels[path])
            if path in labels
            else partial(Continuous, truth=raster_field(path, SIDE))
        )
    seeds = [mission_seed(seed, index) for index in range(missions or MISSIONS)]
    curve = Metric("uncertainty", "Unc.", 1, 100)
    return Benchmark(
        "ch5",
        "Thesis chapter 5",
        [
            Scenario(name, [partial(trial, each) for each in seeds], METRICS[trial.func], curve, BUDGET_S)
            for name, trial in chosen.items()
        ],
        rewards=REWARDS,
        spent="seconds of flight",
        notes=("Scores are times 100, as in the thesis. Higher is better for II, mIoU and F1 only.",),
        setup={"seed": seed, "budget_s": BUDGET_S, "grid": GRID.shape, "interesting": list(interesting)},
    )
