"""The thesis's guided search (ch. 4): the network proposes and values moves, and a tree search checks it."""

import numpy as np

from overfly.planners.base import Survey, Task
from overfly.planners.learned.flight import Learned
from overfly.planners.learned.state import State
from overfly.planners.learned.tree import SearchSettings, search

ON_A_LATTICE = SearchSettings()
IN_FLIGHT = SearchSettings(simulations=24, horizon=8, wave=4, c1=1.0, least_spread=0.2)


class Guided(Learned):
    name = "guided"

    def __init__(self, task: Task, settings: SearchSettings | None = None) -> None:
        super().__init__(task)
        self.settings = settings or (IN_FLIGHT if isinstance(task, Survey) else ON_A_LATTICE)
        self._random = np.random.default_rng(task.seed)

    def choose(self, state: State) -> int:
        return search([state], self.network, self.settings, self._random)[0].best()
