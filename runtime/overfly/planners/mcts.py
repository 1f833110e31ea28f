"""Monte Carlo tree search with progressive widening and cost-benefit rollouts (Choudhury et al. 2020).

An imagined look has one outcome, so the search is over paths alone. Weighing a state's moves is what costs
time, so the states that a rollout passes stay in the tree and are never weighed twice.
"""

import math

import numpy as np

from overfly.arrays import Floats
from overfly.planners.base import Survey, Task
from overfly.planners.horizon import Receding, State

SIMULATIONS = 65
SIMULATIONS_IN_FLIGHT = 25
DEPTH = 5
DISCOUNT = 0.95
EXPLORATION = 0.1  # UCT's constant, for values scaled so that the best is 1
WIDENING = (1.0, 0.6)  # (k, a): a node that has had N visits may have k N^a children
SHARPNESS = 10.0  # of the rollouts' softmax, over rewards scaled so that the best is 1


class _Node:
    def __init__(self, state: State, gain: float = 0.0, cost: float = 0.0, weight: float = 1.0) -> None:
        self.state, self.weight = state, weight  # the discount on the next step
        self.gain, self.cost = gain, cost  # discounted sums from the root
        self.children: dict[int, _Node] = {}  # by step
        self.visits = 0
        self.value = 0.0  # of the best path through here

    def grow(self, step: int) -> "_Node":
        state = self.state
        gain = self.gain + self.weight * float(state.gains[step])
        cost = self.cost + self.weight * (float(state.steps.costs[step]) + state.chart.offset)
        self.children[step] = _Node(state.after(step), gain, cost, self.weight * DISCOUNT)
        return self.children[step]


class Mcts(Receding):
    def __init__(self, task: Task, simulations: int | None = None) -> None:
        super().__init__(task)
        self._simulations = simulations or (
            SIMULATIONS_IN_FLIGHT if isinstance(task, Survey) else SIMULATIONS
        )

    def search(self, state: State, rest: Floats) -> Floats:
        node = _Node(state)
        self._replant(node, rest)
        for _ in range(self._simulations):
            self._simulate(node)
        path = []
        while node.children:
            node = max(node.children.values(), key=lambda child: child.value)
            path.append(node.state.pose)
        return np.array(path)

    def _replant(self, node: _Node, rest: Floats) -> None:
        """The first simulation follows what is left of the last plan, so that a good one is not lost."""
        for pose in rest[:DEPTH]:
            steps = np.flatnonzero((node.state.steps.poses == pose).all(axis=1))
            if not len(steps):
                break
            node = node.grow(int(steps[0]))

    def _simulate(self, root: _Node) -> None:
        path = [root]
        while len(path) <= DEPTH and len(path[-1].state.steps.costs):
            path.append(self._next(path[-1], root.value))
        value = path[-1].gain / path[-1].cost
        for node in path:
            node.visits += 1
            node.value = max(node.value, value)

    def _next(self, node: _Node, best: float) -> _Node:
        state, children = node.state, node.children
        if children and not node.visits:
            return next(iter(children.values()))
        if len(children) >= min(WIDENING[0] * (node.visits + 1) ** WIDENING[1], len(state.rates)):
            bonus = EXPLORATION * best * math.sqrt(math.log(node.visits))
            return max(children.values(), key=lambda child: child.value + bonus / math.sqrt(child.visits))
        # The largest of logits plus Gumbel noise is a draw from their softmax.
        logits = state.rates * (SHARPNESS / (state.rates.max() or 1.0))
        logits += self._random.gumbel(size=len(logits))
        logits[list(children)] = -np.inf
        return node.grow(int(logits.argmax()))
