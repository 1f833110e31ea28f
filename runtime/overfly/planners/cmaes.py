"""A greedy path, refined by the covariance matrix adaptation evolution strategy (Popović et al. 2020).

The strategy moves waypoints freely. Each path that it proposes is snapped to the task's moves before it is
scored, so the best one can be flown as it is.
"""

import numpy as np

from overfly.arrays import Floats, Ints
from overfly.planners.base import Task
from overfly.planners.greedy import greedy_path
from overfly.planners.horizon import ROUNDING, Receding, State

LOOKS = 5
GENERATIONS = 15
POPULATION = 12
SPREAD = 0.5  # the first step size, as a share of how widely the nearest options lie on each axis
DISCOUNT = 0.95


class Cmaes(Receding):
    def __init__(self, task: Task, generations: int = GENERATIONS) -> None:
        from cmaes import CMA  # the library, not this module; it can take a second to load

        super().__init__(task)
        self._strategy, self._generations = CMA, generations

    def search(self, state: State, rest: Floats) -> Floats:
        best = greedy_path(state, LOOKS, self._random)
        starts = [best]
        if 0 < len(rest) < len(best):  # the last plan, one look further, is often better still
            starts.append(_carried_on(state, rest, len(best), self._random))
        starts = [start for start in starts if len(start) == len(best)]
        rates, lengths = _rates(state, np.array(starts))
        centre, best_rate = starts[rates.argmax()], rates.max()
        best = centre[: lengths[rates.argmax()]]

        scale = SPREAD * state.chart.nearby(state.pose).poses.std(axis=0)
        axes = np.flatnonzero(scale > ROUNDING)
        if not len(axes):
            return best
        seed = int(self._random.integers(2**31))
        strategy = self._strategy(
            np.zeros(len(centre) * len(axes)), 1.0, seed=seed, population_size=POPULATION
        )
        for _ in range(self._generations):
            shifts = np.array([strategy.ask() for _ in range(POPULATION)])
            paths = np.tile(centre, (POPULATION, 1, 1))
            paths[..., axes] += shifts.reshape(POPULATION, len(centre), -1) * scale[axes]
            paths = state.chart.moves.snap(state.pose, paths)
            rates, lengths = _rates(state, paths)
            strategy.tell(list(zip(shifts, -rates, strict=True)))
            if rates[top := rates.argmax()] > best_rate:
                best, best_rate = paths[top, : lengths[top]], rates[top]
        return best


def _carried_on(state: State, rest: Floats, looks: int, random: np.random.Generator) -> Floats:
    for pose in rest:
        state = state.at(pose, float(state.chart.moves.cost(state.pose, pose)))
    return np.vstack([rest, *greedy_path(state, looks - len(rest), random)])


def _rates(state: State, paths: Floats) -> tuple[Floats, Ints]:
    """Gain over cost of each path, as far as it can be flown, and how many looks that is."""
    moves, before = state.chart.moves, np.empty_like(paths)
    before[:, 0], before[:, 1:] = state.pose, paths[:, :-1]
    costs = moves.cost(before, paths)
    affordable = costs.cumsum(axis=1) + moves.finish(paths) <= state.left + ROUNDING
    flown = np.logical_and.accumulate(affordable & (costs > 0), axis=1)
    weights = flown * DISCOUNT ** np.arange(paths.shape[1])
    gain = (weights * state.outlook.along(paths)).sum(axis=1)
    cost = (weights * (costs + state.chart.offset)).sum(axis=1)
    return np.divide(gain, cost, out=np.full(len(paths), -1.0), where=flown[:, 0]), flown.sum(axis=1)
