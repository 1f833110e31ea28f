"""CAtNIPP's benchmark: exact readings every 0.2 of a path across the unit square, and a Gaussian process.

A step goes to any of the 30×30 points within 0.2, and always costs 0.2: it stands for a path of exactly that
length between two readings, bent if need be. CAtNIPP is bound to a roadmap, and these planners are not.
"""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np

from overfly.arrays import Floats
from overfly.errors import InputError
from overfly.maps.process import GaussianProcess
from overfly.maps.view import View
from overfly.maps.views import Reward, scalar_view
from overfly.mission.grid import Grid
from overfly.planners.base import Task
from overfly.planners.horizon import ROUNDING
from overfly.planners.moves import Lattice
from overfly_hil.tasks.fields import bumps
from overfly_hil.tasks.trial import Trial
from overfly_tools.bench.campaign import REPLAN, Benchmark, Metric, Scenario, mission_seed
from overfly_tools.bench.fields import checked, read_arrays

SIDE = 30
SPACING = 1 / (SIDE - 1)
GRID = Grid(-SPACING / 2, -SPACING / 2, SPACING, SIDE, SIDE)  # its centres run from 0 to 1
HEIGHT = 1.0  # nominal
STEP = 0.2
THRESHOLD = 0.4
BUDGETS = (6, 8, 10, 12)
MISSIONS = 20


def _step(start: Floats, end: Floats) -> Floats:
    return np.full(np.broadcast_shapes(np.shape(start), np.shape(end))[:-1], STEP)


@cache
def lattice() -> Lattice:
    x, y = np.meshgrid(*[np.linspace(0, 1, SIDE)] * 2)
    poses = np.column_stack([x.ravel(), y.ravel(), np.full(x.size, HEIGHT)])
    apart = np.linalg.norm(poses[:, None] - poses[None], axis=-1)
    return Lattice(poses, _step, (apart > 0) & (apart <= STEP), end=len(poses) - 1)


class Catnipp(Trial):
    """`truth` is [row, column]; by default it is drawn from the seed."""

    def __init__(
        self, seed: int = 0, budget: float = 8, truth: Floats | None = None, reward: Reward = "specific"
    ) -> None:
        self.truth = bumps(np.random.default_rng(seed), SIDE) if truth is None else truth
        self.map = GaussianProcess(GRID, 0.0, 1.0, 0.45, 1e-10)
        self.lattice, self.budget, self._reward = lattice(), budget, reward
        self.start = self.lattice.poses[0]
        self.task = Task(moves=self.lattice, seed=seed, early=False)

    def view(self) -> View:
        return scalar_view(self.map, THRESHOLD, self.map.sensor, self._reward, sigmas=1)

    def look(self, pose: Floats) -> None:
        self.map.update(pose[:2], float(self.truth.flat[self.lattice.index(pose)]))

    def scores(self) -> dict[str, float]:
        """Over the points that are believed to be interesting, not those that truly are."""
        variance = np.maximum(self.map.variance, 0)
        return {
            "trace": float(variance[self.map.mean + np.sqrt(variance) >= THRESHOLD].sum()),
            "rmse": float(np.sqrt(np.mean((self.map.mean - self.truth) ** 2))),
        }


def benchmark(
    *,
    missions: int | None = None,
    seed: int = 0,
    fields: Path | str | None = None,
    budgets: Sequence[float] = (),
) -> Benchmark:
    shortest = float(lattice().finish(lattice().poses[0]))
    if bad := [budget for budget in budgets if not shortest - ROUNDING <= budget <= 30]:
        raise InputError(f"a budget of {bad[0]:g} is out of range; give one from {shortest:g} to 30")
    saved, truths = {}, [None] * (missions or MISSIONS)
    if fields is not None:
        saved = read_arrays(Path(fields), "fields", ("trace_", "time_"))
        truths = [field.T for field in checked(Path(fields), "fields", saved["fields"], SIDE, missions)]
    metrics = (
        Metric("final_trace", "trace", 2),
        Metric("final_rmse", "RMSE", 3),
        Metric("cpu_s_total", "s a mission", 2),
        REPLAN,
    )
    scenarios = [
        Scenario(
            f"budget {budget:g}",
            [
                partial(Catnipp, mission_seed(seed, index), budget, truth)
                for index, truth in enumerate(truths)
            ],
            metrics,
            Metric("trace", "trace", 1),
            budget,
            _published(saved, budget, len(truths)),
        )
        for budget in dict.fromkeys(budgets or BUDGETS)
    ]
    notes = [
        "Lower is better. CAtNIPP is bound to a roadmap and these planners are not, which favours them.",
        "Published rows are the authors' results on the same fields, timed on their machine.",
    ]
    return Benchmark(
        "catnipp",
        "CAtNIPP",
        scenarios,
        rewards=("specific",),
        spent="path length",
        notes=tuple(notes[: 1 + any(scenario.published for scenario in scenarios)]),
        setup={"seed": seed, "fields": fields and str(fields), "budgets": [s.budget for s in scenarios]},
    )


def _published(saved: dict[str, Floats], budget: float, missions: int) -> dict[str, dict[str, Floats]]:
    """From the arrays trace_PLANNER_BUDGET and time_PLANNER_BUDGET, each [repeat, field]."""
    published: dict[str, dict[str, Floats]] = {}
    for name, runs in saved.items():
        kind, _, rest = name.partition("_")
        planner, _, at = rest.rpartition("_")
        if at == f"{budget:g}" and runs.shape[1:] == saved["fields"].shape[:1] and np.isfinite(runs).all():
            key = "final_trace" if kind == "trace" else "cpu_s_total"
            published.setdefault(planner, {})[key] = runs[:, :missions].mean(axis=0)
    return published
