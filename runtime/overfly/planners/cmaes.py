"""A greedy path, refined by the covariance matrix adaptation evolution strategy (Popović et al. 2020).

The strategy moves waypoints freely. Each path that it proposes is snapped to the task's moves before it is
scored, so the best one can be flown as it is.
"""

import numpy as np

from overfly.arrays import Floats, Ints
from overfly.planners.base import Survey, Task
from overfly.planners.greedy import greedy_path
from overfly.planners.horizon import ROUNDING, Receding, State

LOOKS = 5
GENERATIONS = 15
GENERATIONS_IN_FLIGHT = 8
POPULATION = 12
SPREAD = 0.5  # the first step size, as a share of how widely the nearest options lie on each axis
DISCOUNT = 0.95


class Cmaes(Receding):
    def __init__(self, task: Task, generations: int | None = None) -> None:
        from cmaes import CMA  # the library, not this module; it can take a second to load

        super().__init__(task)
        self._strategy = CMA
        self._generations = generations or (
            GENERATIONS_IN_FLIGHT if isinstance(task, Survey) else GENERATIONS
        )

    def search(self, state: State, rest: Floats) -> Floats:
        best = greedy_path(state, LOOKS, self._random)
        starts = [best]
        if 0 < len(rest) < len(best):  # the last plan, one look further, is often better still
            carried_on = _carried_on(state, rest, len(best), self._random)
            starts += [carried_on] if len(carried_on) == len(best) else []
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
    rest = state.chart.moves.snap(state.pose, rest[None])[0]
    for pose in rest:
        state = state.at(pose, float(state.chart.moves.cost(state.pose, pose)))
    return np.vstack([rest, *greedy_path(state, looks - len(rest), random)])


def _rates(state: State, paths: Floats) -> tuple[Floats, Ints]:
    """For each path, its gain over cost times the looks that can be flown; and the number of those."""
    moves, before = state.chart.moves, np.empty_like(paths)
    before[:, 0], before[:, 1:] = state.pose, paths[:, :-1]
    costs = moves.cost(before, paths)
    affordable = costs.cumsum(axis=1) + moves.finish(paths) <= state.left + ROUNDING
    flown = np.logical_and.accumulate(affordable & (costs > 0), axis=1)
    weights = flown * DISCOUNT ** np.arange(paths.shape[1])
    gain = (weights * state.outlook.along(paths)).sum(axis=1)
    cost = (weights * (costs + state.chart.offset)).sum(axis=1)
    looks = flown.sum(axis=1)
    # A path's first look is mostly its best, so cutting it short would pay if lost looks cost nothing.
    return np.divide(gain * looks, cost, out=np.full(len(paths), -1.0), where=looks > 0), looks
