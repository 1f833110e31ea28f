"""What stays the same through a mission on a lattice: its moves, its sensor's reach and its scales.

All of it is measured from the first view, so the network needs to know nothing of the kind of map.
"""

import math
from functools import lru_cache

import numpy as np

from overfly.arrays import Floats, Ints, kernel
from overfly.maps.cell_outlook import CellOutlook
from overfly.maps.dense_outlook import DenseOutlook
from overfly.maps.view import View
from overfly.planners.base import Task
from overfly.planners.learned.features import WORTH
from overfly.planners.moves import Lattice
from overfly.planners.route.guess import LEAST, with_prior

MOST_MOVES = 28
NEAREST = 4  # of them, taken whatever they gain
FAR = 4  # of them, taken for their rate of gain alone; the others have to be both good and near
WIDEST_CELLS = 5.0  # a smooth map's look reaches far, but boxes so wide would tell no two poses apart
RAY_TURNS_RAD = np.radians([0, -45, 45, -90, 90])
RAY_STEPS = 10
BLURS = (0.07, 0.25)  # in sides of the field: the reaches over which interest is guessed
HOPE = 0.6  # the guess far from anything seen
DOUBTS = (0.03, 0.02)  # at each reach, the wider guess counts as much as seeing this share of the ground

Lookahead = DenseOutlook | CellOutlook


class Board:
    def __init__(self, task: Task, view: View, budget: float) -> None:
        assert isinstance(task.moves, Lattice)
        self.task, self.lattice, self.budget, self.grid = task, task.moves, budget, view.grid
        self.moves, self.usual_cost, self.exhaustive = _survey(self.lattice)
        self.inside = view.inside
        self.prior = float(np.clip(view.chance[view.inside].mean(), LEAST, 1 - LEAST))
        outlook = lookahead(view)
        self.first_uncertainty = max(float(outlook.remaining.max()), 1e-30)
        self.widths, self.shares = _reach(outlook, self.lattice.poses)
        corner_m = self.grid.west_m, self.grid.south_m
        self.places = (self.lattice.poses[:, :2] - corner_m) / self.grid.cell_m

    def interest(self, view: View) -> Floats:
        """[row, column]: the chance of interest, sharpened by the neighbourhood's.

        A map of independent cells says nothing of the ground beside a find. `route` krigs that, at the cost
        of a whole decision here; two blurs come near it.
        """
        chance, seen = view.chance.astype(np.float64), view.seen.astype(np.float64)
        yes, no = chance**2, (1 - chance) ** 2
        layers = np.array([seen * yes / (yes + no), seen])
        near: Floats | float = HOPE
        for blur, doubt in zip(BLURS[::-1], DOUBTS[::-1], strict=True):
            rows, columns = _blurs(self.grid.shape, blur)
            found, looked = rows @ layers @ columns
            near = (found + doubt * near) / (looked + doubt)
        return with_prior(chance, self.prior, np.asarray(np.clip(near, LEAST, 1 - LEAST))) * self.inside

    def costs_from(self, pose: Floats) -> tuple[int, Floats]:
        """The nearest of the lattice's poses, and the cost of a step to each; inf where there is none."""
        here, lattice = int(self.lattice.index(pose)), self.lattice
        if np.array_equal(lattice.poses[here], pose):
            return here, lattice.step_costs[here]
        return here, np.where(lattice.steps[here], lattice.cost(pose, lattice.poses), np.inf)

    def shortlist(self, table: Floats, costs: Floats, left: float) -> Ints:
        """The lattice's poses that are worth weighing and leave enough to finish, as many as `moves`."""
        spare, offset = left - self.lattice.finish_costs, float(self.task.cost_offset)
        return _shortlist(table, self.places, self.widths, self.shares, costs, spare, offset, self.moves)


def lookahead(view: View) -> Lookahead:
    outlook = view.outlook
    assert isinstance(outlook, DenseOutlook | CellOutlook)
    return outlook


@lru_cache(maxsize=8192)
def rays(lattice: Lattice, start: int, end: int) -> Floats:
    """[ray, step, 3]: ways on that start with this step, fanned out ahead, and turned back by the border."""
    poses = lattice.poses
    east, north, _ = poses[end] - poses[start]
    bearings = math.atan2(north, east) + RAY_TURNS_RAD
    ways = np.column_stack([np.cos(bearings), np.sin(bearings), np.zeros(len(bearings))])
    ways *= math.hypot(east, north) / np.abs(ways).sum(axis=1, keepdims=True)
    aims = poses[end] + ways[:, None] * np.arange(1, RAY_STEPS)[:, None]
    low, high = poses.min(axis=0), poses.max(axis=0)
    aims = low + np.abs(high - np.abs(high - aims) - low)
    return np.concatenate([np.tile(poses[end], (len(ways), 1, 1)), lattice.snap(poses[end], aims)], axis=1)


@lru_cache(maxsize=4)
def _survey(lattice: Lattice) -> tuple[int, float, bool]:
    """How many moves a state has, the cost of a usual one, and whether they are all that there are."""
    costs = np.sort(np.where(lattice.step_costs > 0, lattice.step_costs, np.inf), axis=1)
    most, nearest = int(np.isfinite(costs).sum(axis=1).max()), costs[:, :MOST_MOVES]
    return min(most, MOST_MOVES), float(np.median(nearest[np.isfinite(nearest)])), most <= MOST_MOVES


@lru_cache(maxsize=8)
def _blurs(shape: tuple[int, int], blur: float) -> list[Floats]:
    """A matrix for each axis. The kernel's sharp peak lets the nearest ground count most."""
    reach = blur * max(shape)
    return [np.exp(-np.abs(np.arange(n)[:, None] - np.arange(n)) / reach) / (2 * reach) for n in shape]


def _reach(outlook: Lookahead, poses: Floats) -> tuple[Floats, Floats]:
    """[pose]: a look as an even square: its side in cells, and the share of the uncertainty that it takes."""
    widths, shares, before = np.ones(len(poses)), np.zeros(len(poses)), outlook.remaining
    off_centre = np.abs(poses[:, :2] - poses[:, :2].mean(axis=0)).sum(axis=1)
    for height in np.unique(poses[:, 2]):
        level = poses[:, 2] == height
        after = outlook.after(poses[level][off_centre[level].argmin()]).remaining
        taken = (before - after) / np.maximum(before, 1e-30)
        if taken.any():
            shares[level] = share = taken @ taken / taken.sum()
            widths[level] = math.sqrt(taken.sum() / share)
    return widths, shares


@kernel
def _shortlist(
    table: Floats,
    places: Floats,
    widths: Floats,
    shares: Floats,
    costs: Floats,
    spare: Floats,
    offset: float,
    most: int,
) -> Ints:
    """An exact gain is too dear to work out for every pose, so a look is taken as a share of a box.

    The share is squared, since ground that is left half known has to be flown again.
    """
    options = np.flatnonzero((costs > 0) & (costs <= spare))
    if len(options) <= most:
        return options
    rates, rows, columns = np.empty(len(options)), table.shape[0] - 1, table.shape[1] - 1
    for i, pose in enumerate(options):
        x, y, half = places[pose, 0] + 0.5, places[pose, 1] + 0.5, min(widths[pose], WIDEST_CELLS) / 2
        c0, c1 = min(max(int(x - half), 0), columns), min(max(int(x + half), 0), columns)
        r0, r1 = min(max(int(y - half), 0), rows), min(max(int(y + half), 0), rows)
        worth = table[r1, c1, WORTH] - table[r0, c1, WORTH] - table[r1, c0, WORTH] + table[r0, c0, WORTH]
        rates[i] = (max(worth, 0.0) + 1e-9) * shares[pose] ** 2 / (costs[pose] + offset)
    chosen, nearness = np.empty(most, np.int64), 1 / costs[options]
    handy = rates * nearness
    for slot in range(most):
        best = (nearness if slot < NEAREST else handy if slot < most - FAR else rates).argmax()
        chosen[slot] = options[best]
        nearness[best] = handy[best] = rates[best] = -1.0
    return chosen
