"""The LAIP paper's task: read one cell a step, and find as many diseased cells as the budget allows.

Every scenario also scores the adaptive-disk map that the readings give, which is the paper's third test.
"""

import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np

from overfly.arrays import Floats, Ints, Mask
from overfly.errors import InputError
from overfly.maps.cell_outlook import CellOutlook
from overfly.maps.disk import DiskMap
from overfly.maps.view import View
from overfly.mission.grid import Grid
from overfly.planners.base import Task
from overfly.planners.laip import rules
from overfly.planners.laip.table import Table, load_table, shipped
from overfly.planners.moves import Lattice
from overfly_hil.outbreak import SIDE, disease_field
from overfly_hil.tasks.trial import Record, Trial, cell_poses
from overfly_tools.bench import sampling
from overfly_tools.bench.campaign import REPLAN, Benchmark, Metric, Scenario, mission_seed
from overfly_tools.bench.fields import checked, read_arrays
from overfly_tools.bench.trial import record_of

GRID = Grid(0.0, 0.0, 1.0, SIDE, SIDE)
BUDGETS = (240, 360, 510, 960)
USUAL_BUDGET = 400
DAYS = (10, 15, 20)
MISSIONS = 12
METRICS = (
    Metric("final_found", "found", 3),
    Metric("map_error", "map error", 3),
    Metric("map_iou", "map IoU", 3),
    Metric("unpainted", "unpainted", 3),
    REPLAN,
)


def _steps(start: Floats, end: Floats) -> Floats:
    return np.abs(np.subtract(end, start)).sum(axis=-1)


@cache
def lattice() -> Lattice:
    poses = cell_poses(GRID, 1.0)
    return Lattice(poses, _steps, _steps(poses[:, None], poses[None]) == 1)


class Outbreak(Trial):
    """`truth` is [row, column]. The first of the `readings` is of the corner where every path starts."""

    def __init__(self, truth: Mask, readings: int, seed: int = 0, reward: str = "agnostic") -> None:
        self.truth, self.readings, self.budget = truth, readings, readings - 1
        self.lattice = lattice()
        self.task, self.start = Task(moves=self.lattice, seed=seed), self.lattice.poses[0]
        self._read = np.zeros(GRID.shape, bool)
        self.look(self.start)

    def view(self) -> View:
        read = self._read.copy()
        prior = (self.truth[read].sum() + 1) / (read.sum() + 4)
        chance, unread = np.where(read, self.truth, prior).astype(np.float32), 1.0 - read
        return View(
            GRID,
            np.ones(GRID.shape, bool),
            chance,
            read,
            read,
            measure_uncertainty=lambda: unread,
            make_outlook=lambda: CellOutlook(GRID, unread, chance, lambda _: (0.25, 0), disk=True),
        )

    def look(self, pose: Floats) -> None:
        self._read[int(pose[1]), int(pose[0])] = True

    def scores(self) -> dict[str, float]:
        return {"found": np.count_nonzero(self.truth & self._read) / np.count_nonzero(self.truth)}

    def totals(self, record: Record) -> dict[str, float]:
        disks = DiskMap(GRID)
        for x, y, _ in [self.start, *record["waypoints"]]:
            disks.update(np.array([x, y]), float(self.truth[int(y), int(x)]))
        guess = disks.mean > 0.5
        return {
            "map_error": float(np.mean(guess != self.truth)),
            "map_iou": float((guess & self.truth).sum() / (guess | self.truth).sum()),
            "unpainted": float(disks.uncertainty.mean()),
        }


def _fly_path(find_path: Callable[[Outbreak], Ints], trial: Outbreak) -> Record:
    """For what gives its whole path at once, less the start."""
    find_path(trial)  # loading and compiling are not planning
    started_s = time.process_time()
    path = find_path(trial)
    cpu_s = (time.process_time() - started_s) / max(len(path), 1)
    poses, scores = trial.lattice.poses[path @ (SIDE, 1)], [trial.scores()]
    for pose in poses:
        trial.look(pose)
        scores.append(trial.scores())
    return record_of(trial, poses.tolist(), [1.0] * len(path), [cpu_s] * len(path), scores)


def _learned(table: Table, trial: Outbreak) -> Ints:
    """The truth is only the sensor here: a step reads the tile that it lands on."""
    return rules.follow(rules.from_corner(trial.truth, trial.readings), *table, trial.truth, trial.readings)


def _lawnmower(trial: Outbreak) -> Ints:
    return sampling.lawnmower(trial.readings)[1:]


def _limited_random(nearest_next: bool, trial: Outbreak) -> Ints:
    return sampling.limited_random(np.random.default_rng(trial.task.seed), trial.readings, nearest_next)[1:]


def benchmark(
    *,
    missions: int | None = None,
    seed: int = 0,
    fields: Path | str | None = None,
    budgets: Sequence[int] = (),
    model: Path | str | None = None,
) -> Benchmark:
    """The budget sweep, and unless fields or budgets are given, the generalisation test too."""
    if any(not 2 <= budget <= 2000 for budget in budgets):
        raise InputError("a budget is from 2 to 2000 steps; change --budget")

    def generated(outbreaks: int) -> list[Mask]:
        draws = (np.random.default_rng(mission_seed(seed, i)) for i in range(missions or MISSIONS))
        return [disease_field(draw, outbreaks, DAYS[i % len(DAYS)]) for i, draw in enumerate(draws)]

    def scenario(name: str, truths: list[Mask], budget: int) -> Scenario:
        trials = [partial(Outbreak, truth, budget, mission_seed(seed, i)) for i, truth in enumerate(truths)]
        return Scenario(name, trials, METRICS, Metric("found", "share found", 3), budget)

    truths = generated(3) if fields is None else _read(Path(fields), missions)
    scenarios = [scenario(f"{budget} steps", truths, budget) for budget in dict.fromkeys(budgets or BUDGETS)]
    if fields is None and not budgets:
        for count, name in ((1, "one outbreak"), (2, "two outbreaks")):
            scenarios.append(scenario(f"{name}, {USUAL_BUDGET} steps", generated(count), USUAL_BUDGET))
    paths: dict[str, Callable[[Outbreak], Ints]] = {
        "laip": partial(_learned, load_table(Path(model) if model else None)),
        "laip-paper": partial(_learned, load_table(shipped("paper"))),
        "lawnmower": _lawnmower,
        "glr-rows": partial(_limited_random, False),
        "glr-nearest": partial(_limited_random, True),
    }
    return Benchmark(
        "laip",
        "LAIP",
        scenarios,
        rewards=("agnostic",),
        spent="steps",
        notes=("Found is the share of diseased cells read. The map is the adaptive-disk estimator's.",),
        setup={"seed": seed, "fields": fields and str(fields), "model": model and str(model)},
        planners=(*paths, "route"),
        own={name: partial(_fly_path, path) for name, path in paths.items()},
    )


def _read(path: Path, missions: int | None) -> list[Mask]:
    """Waterberry Farms' arrays are [field, x, y], with 1 for healthy."""
    health = checked(path, "fields", read_arrays(path, "fields")["fields"], SIDE, missions)
    if (well := health.min(axis=(1, 2)) >= 1).any():
        raise InputError(
            f"{path}: fields[{well.argmax()}] has no diseased cell, one below 1, to find; drop it"
        )
    return [np.ascontiguousarray(field.T < 1) for field in health]
