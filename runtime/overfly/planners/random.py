"""Any affordable move, with equal chance: the floor that the thesis's chapter 4 measures planners against."""

from overfly.arrays import Floats
from overfly.planners.horizon import Receding, State


class Random(Receding):
    def search(self, state: State, rest: Floats) -> Floats:
        return state.steps.poses[[self._random.integers(len(state.steps.poses))]]
