"""`route` where looks are taken only at the poses of a lattice, as in the papers' tasks.

As in flight, it holds a long plan within the budget, and anneals it a little further after each look.
"""

import math
from functools import lru_cache

import numpy as np

from overfly.arrays import Floats, Ints
from overfly.maps.cell_outlook import CellOutlook
from overfly.maps.dense_outlook import DenseOutlook
from overfly.maps.view import View
from overfly.planners.base import Situation, Task
from overfly.planners.moves import Lattice
from overfly.planners.route import sketch
from overfly.planners.route.guess import Guess
from overfly.planners.route.walk_search import Graph, improve

SAMPLE_CELLS = 170
# By (point readings, early gains): steps planned, changes tried a plan, and heat. Where early gains count
# most, steps beyond the fortieth only dilute the search.
EFFORT = {
    (False, False): (100, 2000, 0.65),
    (False, True): (40, 800, 0.06),
    (True, False): (100, 600, 0.01),
    (True, True): (40, 400, 0.005),
}
FIRST_PLAN = 3  # times the effort of the others


@lru_cache(maxsize=4)
def _graph(lattice: Lattice) -> Graph:
    poses = lattice.poses
    squares = (poses**2).sum(axis=1)
    nearby = np.argsort(squares - 2 * poses @ poses.T, axis=1, kind="stable")
    end = -1 if lattice.end is None else lattice.end
    return Graph(
        poses[:, :2].copy(), lattice.step_costs, lattice.finish_costs, end, nearby, np.full_like(nearby, -1)
    )


class Walk:
    def __init__(self, task: Task) -> None:
        assert isinstance(task.moves, Lattice)
        self._task, self._lattice = task, task.moves
        self._graph = _graph(self._lattice)
        self._random = np.random.default_rng(task.seed)
        self._aims: Ints | None = None
        self._guess: Guess | None = None
        self._footprints: tuple[Ints, Floats] | None = None

    def plan(self, view: View, situation: Situation) -> Floats:
        graph, here = self._graph, int(self._lattice.index(situation.position))
        model = self._sketch(view)
        steps, moves, heat = EFFORT[len(model.among) > 0, self._task.early]
        if self._aims is None:
            self._aims, moves = np.empty(0, np.int64), FIRST_PLAN * moves
        while len(self._aims) and self._aims[0] == here:
            self._aims = self._aims[1:]
        # Starting off the lattice may cost this much more than the plan allows for.
        start = self._lattice.poses[here]
        astray = (
            0.0 if np.allclose(start, situation.position) else self._lattice.cost(situation.position, start)
        )
        self._aims, walk, _ = improve(
            self._aims,
            here,
            float(situation.time_left_s - astray),
            steps,
            graph,
            model,
            self._task.early,
            heat,
            moves,
            int(self._random.integers(2**31)),
        )
        return self._lattice.poses[walk]

    def _sketch(self, view: View) -> sketch.Sketch:
        outlook, poses = view.outlook, self._lattice.poses
        if isinstance(outlook, DenseOutlook):
            (cells, weights, noise_var), slots = outlook.measures(poses)
            if cells.shape[1] == 1:
                return _of_points(
                    view, outlook, cells[slots, 0], weights[slots, 0], float(noise_var[slots].max())
                )
            footprints = sketch.information(outlook.covariance, cells, weights, noise_var, slots)
            uncertainty = view.uncertainty
        else:
            assert isinstance(outlook, CellOutlook)
            self._footprints = footprints = self._footprints or _footprints(outlook, poses)
            uncertainty = outlook.amount.reshape(view.grid.shape)
        self._guess = self._guess or Guess(view)
        return sketch.of_images(*footprints, self._guess.chance(view) * uncertainty)


def _of_points(
    view: View, outlook: DenseOutlook, cells: Ints, weights: Floats, noise_var: float
) -> sketch.Sketch:
    """A reading between cells is taken to be of the nearest."""
    at, covariance = cells[np.arange(len(cells)), weights.argmax(axis=1)], outlook.covariance
    step = max(1, round(math.sqrt(view.chance.size / SAMPLE_CELLS)))
    sample = np.arange(view.chance.size).reshape(view.grid.shape)[::step, ::step].ravel()
    sample = sample[view.chance.flat[sample] >= 0.01 * view.chance.flat[sample].max()]
    among = covariance if np.array_equal(at, np.arange(len(covariance))) else covariance[np.ix_(at, at)]
    return sketch.of_points(
        among, covariance[sample].T[at], outlook.variance[sample], view.chance.flat[sample], noise_var
    )


def _footprints(outlook: CellOutlook, poses: Floats) -> tuple[Ints, Floats]:
    seen = [outlook.footprint(pose) for pose in poses]
    shape = len(poses), max(len(cells) for cells, _ in seen)
    cells, added = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
    for pose, (in_view, left) in enumerate(seen):
        cells[pose, : len(in_view)], added[pose, : len(in_view)] = in_view, 1 / np.clip(left, 1e-3, 0.999) - 1
    return cells, added
