"""Steps of one footprint to the north, east, south or west (thesis, section 6.1.3, after Blum et al. 2019).

`Local` steps to the side that promises most, and `RandomWalk` to any.
"""

import numpy as np

from overfly.arrays import Floats, Ints
from overfly.planners.base import Survey
from overfly.planners.greedy import greedy_path
from overfly.planners.horizon import ROUNDING, Receding, State

SIDES = np.array([[0, 1, 0], [1, 0, 0], [0, -1, 0], [-1, 0, 0]])


class Local(Receding):
    def search(self, state: State, rest: Floats) -> Floats:
        poses = state.steps.poses[self._random.permutation(self._sides(state))]  # ties fall by chance
        gains = state.outlook.gains(poses)
        if gains.max() > 0:
            return poses[[gains.argmax()]]
        return greedy_path(state, 1, self._random)  # it has walled itself in

    def _sides(self, state: State) -> Ints:
        """The steps that come nearest to each side, at the lowest height. The boundary may block some."""
        poses, task = state.steps.poses, self._task
        low = np.flatnonzero(poses[:, 2] <= poses[:, 2].min() + ROUNDING)
        if isinstance(task, Survey):
            step_m = min(task.camera.footprint_m(task.low_m))
        else:
            away_m = np.hypot(*(poses[low, :2] - state.pose[:2]).T)
            step_m = float(away_m.min(initial=away_m.max(), where=away_m > ROUNDING))
        wanted = state.pose + step_m * SIDES
        misses_m = np.linalg.norm((poses[low] - wanted[:, None])[..., :2], axis=2)
        return np.unique(low[misses_m.argmin(axis=1)])


class RandomWalk(Local):
    def search(self, state: State, rest: Floats) -> Floats:
        return state.steps.poses[[self._random.choice(self._sides(state))]]
