"""A planner in one file: the pair of looks that gains most for its cost."""

import numpy as np

from overfly_tools.api import Receding, State

CANDIDATES = 8  # first looks that are followed up


class TwoStep(Receding):
    def search(self, state: State, rest: np.ndarray) -> np.ndarray:
        def rate(first: int) -> float:
            then = state.after(first)
            if not len(then.steps.costs):  # the budget ends there
                return state.gains[first] / state.steps.costs[first]
            return np.max((state.gains[first] + then.gains) / (state.steps.costs[first] + then.steps.costs))

        best = max(np.argsort(-state.rates)[:CANDIDATES], key=rate)
        return state.steps.poses[[best]]
