"""The state of a mission whose looks are taken at the poses of a lattice, as in the papers' tasks.

As in the thesis's chapter 5, it reads only the chance of interest and the uncertainty, whatever the map. A
move's reward is the fall in the logarithm of their product's sum, so it has the same scale on every map, and
the last scraps of uncertainty still count.
"""

import math
from functools import cached_property

import numpy as np

from overfly.arrays import Floats, Ints, Mask, kernel
from overfly.maps.view import View
from overfly.planners.base import Task
from overfly.planners.horizon import ROUNDING
from overfly.planners.learned import features
from overfly.planners.learned.board import (
    RAY_STEPS,
    RAY_TURNS_RAD,
    WIDEST_CELLS,
    Board,
    Lookahead,
    lookahead,
    rays,
)
from overfly.planners.learned.state import Inputs, State

FADING = {True: 0.5, False: 1.0}  # by `task.early`: over a whole budget, rewards fade by e to this power
RAY_HORIZONS = (2.0, 5.0, 20.0)  # steps over which a ray's gains fade by e
TINY = 1e-12


class LatticeState:
    """Legal moves come first."""

    potential = 0.0

    def __init__(
        self, board: Board, outlook: Lookahead, interest: Floats, trail: Floats, left: float
    ) -> None:
        self.board, self.pose, self.left = board, trail[-1], left
        self._outlook, self._interest, self._trail = outlook, interest, trail

        layers = np.empty((features.LAYERS, *interest.shape))
        unknown = outlook.remaining.reshape(interest.shape) / board.first_uncertainty
        worth = interest * unknown
        self._total = float(worth.sum()) + TINY
        layers[features.WORTH], layers[features.UNKNOWN] = worth / (worth.max() + TINY), unknown
        layers[features.OWN], layers[features.INSIDE] = interest, board.inside
        self._table = features.summed(layers)

        self._here, costs = board.costs_from(self.pose)
        self._ends: Ints = np.full(board.moves, self._here)
        chosen = board.shortlist(self._table, costs, left + ROUNDING)
        self._count = len(chosen)
        self._ends[: self._count] = chosen
        self.legal: Mask = np.arange(board.moves) < self._count
        self.poses: Floats = board.lattice.poses[self._ends]
        self.costs: Floats = np.where(self.legal, costs[self._ends], board.usual_cost)
        self.discounts: Floats = np.exp(self.costs * (-FADING[board.task.early] / board.budget))

    @classmethod
    def of(cls, task: Task, view: View, pose: Floats, left: float, before: State | None) -> "LatticeState":
        """`before` is the state of the mission's last decision, and None at its start."""
        trail = np.array([pose], np.float64)
        if isinstance(before, LatticeState):
            board, trail = before.board, np.concatenate([before._trail[-features.TRAIL :], trail])
        else:
            board = Board(task, view, max(left, TINY))
        interest = board.interest(view)
        return cls(board, lookahead(view).weighted(interest), interest, trail, left)

    def after(self, move: int) -> "LatticeState":
        trail = np.concatenate([self._trail[-features.TRAIL :], self.poses[move : move + 1]])
        left = self.left - float(self.costs[move])
        return LatticeState(self.board, self._outlook.after(trail[-1]), self._interest, trail, left)

    @cached_property
    def _falls(self) -> Floats:
        """[move]: in the logarithm of what is left to gain."""
        shares = np.zeros(len(self.legal))
        if self._count:
            shares[: self._count] = self._outlook.gains(self.poses[: self._count]) / self._whole
        return -np.log1p(-np.minimum(shares, 0.99))

    @property
    def _whole(self) -> float:
        """All that is left to gain, in the outlook's unit."""
        return self._total * self.board.first_uncertainty

    @cached_property
    def rewards(self) -> Floats:
        if self.board.task.early:
            return np.asarray(self._falls * (2 * self.left - self.costs) / self.board.budget)
        return self._falls

    @cached_property
    def inputs(self) -> Inputs:
        board, grid = self.board, self.board.grid
        steps, widths = board.budget / board.usual_cost, board.widths[self._ends]
        spare = np.zeros((board.moves, features.SPARE_COLUMNS))
        spare[:, 0] = board.shares[self._ends]
        spare[:, 1] = np.minimum((self.left - self.costs) / (4 * board.usual_cost), 1)
        if board.exhaustive and self._count:
            paths = np.concatenate(
                [rays(board.lattice, self._here, end) for end in self._ends[: self._count].tolist()]
            )
            gains = self._outlook.along(paths).reshape(self._count, len(RAY_TURNS_RAD), RAY_STEPS)
            _compare_rays(gains, self.left / board.usual_cost, spare[:, 2:])
        else:
            spare[:, 2] = self._falls * self._total / (widths**2 * np.maximum(spare[:, 0], TINY))
        moves = features.Candidates(
            self.poses,
            self.legal,
            np.minimum(widths, WIDEST_CELLS) * grid.cell_m,
            self._falls * (steps / 3),
            (self.costs + board.task.cost_offset) / board.usual_cost,
            self.rewards,
            spare,
        )
        width = float(board.widths.min())
        status = [
            self.left / board.budget,
            min(self.left / (8 * board.usual_cost), 1),
            board.task.early,
            -1,  # tells a lattice from a flight
            board.prior,
            math.log(width / max(grid.shape)) + 1,
            math.log(self._total / self._interest.size + 1e-4) / 3 + 1,
            board.shares[self._here],
        ]
        ground = features.Ground(self._table, float(grid.west_m), float(grid.south_m), float(grid.cell_m))
        footprint_m = min(width, WIDEST_CELLS) * grid.cell_m
        return features.describe(ground, self._trail, footprint_m, moves, np.array(status, np.float64))


@kernel
def _compare_rays(gains: Floats, steps_left: float, columns: Floats) -> None:
    """From [move, ray, step], how each move's rays fall short of the best move's, four columns a horizon.

    Moves that lead to much the same ground differ by a few percent, so the shortfalls are magnified.
    """
    moves, count, steps = gains.shape
    for h, horizon in enumerate(RAY_HORIZONS):
        sums = np.zeros((moves, count))
        for step in range(steps):
            weight = math.exp(-step / horizon) * max(1 - step / steps_left, 0.0)
            for move in range(moves):
                for ray in range(count):
                    sums[move, ray] += weight * gains[move, ray, step]
        top, top_mean = sums.max() + TINY, TINY
        for move in range(moves):
            top_mean = max(top_mean, sums[move].mean())
        for move in range(moves):
            columns[move, 4 * h] = math.asinh(20 * (1 - sums[move].max() / top))
            columns[move, 4 * h + 1] = math.asinh(10 * (1 - sums[move].mean() / top_mean))
            columns[move, 4 * h + 2] = math.asinh(5 * (1 - sums[move, 0] / top))
            columns[move, 4 * h + 3] = math.asinh(5 * (1 - sums[move].min() / top)) - 1
