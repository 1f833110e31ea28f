"""The thesis's chapters 4 and 5 as games: the benchmarks' own tasks, on fields of their own.

A reward is the step's part of the benchmark's figure, so it knows the truth. The state never does. The
map-specific games pay the chapter's specific reward instead, which knows only the map.
"""

import math
from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from overfly.arrays import Floats
from overfly.planners.base import Situation
from overfly.planners.horizon import NO_POSES, ROUNDING
from overfly.planners.learned.lattice import LatticeState
from overfly.planners.route import Walk
from overfly_hil.tasks import ch4, ch5, fields
from overfly_hil.tasks.trial import Trial

CH4_FIELDS = (fields.split, fields.split, fields.gaussian, fields.hotspots)
PRIOR_SPREAD = 0.2  # the authors vary the prior's variance and length by this share in training
CH5_REWARD = 10.0  # for an information integral of 1
SPECIFIC_REWARD = 5.0  # for all the uncertainty of the map
ADVICE_CELLS = 0.4  # a move that ends this much further from `route`'s is advised e times less


class _Game(ABC):
    def __init__(self, trial: Trial) -> None:
        self._trial, self._view = trial, trial.view()
        self.state = LatticeState.of(trial.task, self._view, trial.start, trial.budget, None)

    @abstractmethod
    def _look(self, pose: Floats, cost: float) -> float:
        """Take the look, and return its reward."""

    @property
    def done(self) -> bool:
        return not self.state.legal.any()

    def step(self, move: int) -> tuple[float, float]:
        before, trial = self.state, self._trial
        pose, cost = before.poses[move], float(before.costs[move])
        reward = self._look(pose, cost)
        self._view = trial.view()
        self.state = LatticeState.of(trial.task, self._view, pose, before.left - cost, before)
        return reward, float(before.discounts[move])

    @cached_property
    def _teacher(self) -> Walk:
        return Walk(self._trial.task)

    def advice(self) -> Floats:
        """`route` may pick a pose that is no candidate, so those nearest to it share the advice."""
        state = self.state
        route = self._teacher.plan(self._view, Situation(state.pose, NO_POSES, 0, state.left + ROUNDING))
        apart = np.linalg.norm(state.poses - (route[0] if len(route) else state.pose), axis=1)
        apart = np.where(state.legal, apart / self._view.grid.cell_m, np.inf)
        weights = np.exp((apart.min() - apart) / ADVICE_CELLS)
        return np.asarray(weights / weights.sum())


class Ch4Game(_Game):
    """Its score is minus the final trace."""

    def __init__(self, seed: int) -> None:
        draw = np.random.default_rng([seed, 4])
        truth = CH4_FIELDS[draw.integers(len(CH4_FIELDS))](draw, ch4.SIDE)
        variance, length_m = ch4.PRIOR * draw.uniform(1 - PRIOR_SPREAD, 1 + PRIOR_SPREAD, 2)
        super().__init__(ch4.Ch4(seed, truth, prior=(variance, length_m)))
        self.score = -self._trial.scores()["trace"]

    def _look(self, pose: Floats, cost: float) -> float:
        self._trial.look(pose)
        before, self.score = self.score, -self._trial.scores()["trace"]
        return math.log(before / self.score)


class Ch5Game(_Game):
    """Its score is the information integral, times 100."""

    _trial: ch5.Continuous | ch5.Discrete

    def __init__(self, trial: ch5.Continuous | ch5.Discrete) -> None:
        super().__init__(trial)
        self.score, self._uncertainty = 0.0, trial.uncertainty()

    def _look(self, pose: Floats, cost: float) -> float:
        self._trial.look(pose)
        before, self._uncertainty = self._uncertainty, self._trial.uncertainty()
        part = (before - self._uncertainty) * (self.state.left - cost / 2) / self._trial.budget
        self.score += 100 * part
        return CH5_REWARD * part


class SpecificGame(Ch5Game):
    def __init__(self, trial: ch5.Continuous | ch5.Discrete) -> None:
        super().__init__(trial)
        self._whole = self.state.board.first_uncertainty * self._view.chance.size

    def _look(self, pose: Floats, cost: float) -> float:
        gain = float(self._view.outlook.gains(pose[None])[0])
        super()._look(pose, cost)
        return SPECIFIC_REWARD * gain / self._whole


def ch4_game(seed: int) -> Ch4Game:
    return Ch4Game(seed)


def ch5_game(seed: int) -> Ch5Game:
    kind = (ch5.Continuous, ch5.Discrete)[np.random.default_rng([seed, 5]).integers(2)]
    return Ch5Game(kind(seed, varying=True))


def continuous_game(seed: int) -> SpecificGame:
    return SpecificGame(ch5.Continuous(seed, reward="specific"))


def discrete_game(seed: int) -> SpecificGame:
    return SpecificGame(ch5.Discrete(seed, reward="specific"))
