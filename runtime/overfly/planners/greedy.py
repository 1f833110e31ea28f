"""The next best look: the most gain for its cost (Popović et al. 2020)."""

import numpy as np

from overfly.arrays import Floats
from overfly.planners.horizon import Receding, State


class Greedy(Receding):
    def search(self, state: State, rest: Floats) -> Floats:
        return greedy_path(state, 1, self._random)


def greedy_path(state: State, looks: int, random: np.random.Generator) -> Floats:
    """[look, 3], shorter if the budget ends. Ties fall by chance, or it would pace on barren ground."""
    path: list[Floats] = []
    while len(path) < looks and len(state.steps.costs):
        best = np.flatnonzero(state.rates == state.rates.max())
        state = state.after(best[random.integers(len(best))])
        path.append(state.pose)
    return np.array(path)
