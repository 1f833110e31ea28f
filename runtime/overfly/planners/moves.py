"""Where the aircraft may go next, and what that costs. Flights and the papers' tasks differ in both."""

from collections.abc import Callable
from functools import cached_property
from typing import Protocol

import numpy as np

from overfly.arrays import Floats, Ints, Mask, kernel


class Moves(Protocol):
    """Poses are (x, y, height). Costs are in the budget's unit, which is seconds in flight."""

    def options(self, here: Floats) -> Floats:
        """[pose, 3]: the poses that may come next."""

    def cost(self, start: Floats, end: Floats) -> Floats:
        """Between poses; the leading axes broadcast."""

    def finish(self, poses: Floats) -> Floats:
        """[...]: what must be left of the budget at each of [..., 3], to end where the mission has to."""

    def snap(self, here: Floats, paths: Floats) -> Floats:
        """The nearest [path, step, 3] of which each step is allowed after the one before."""

    def legs(self, start: Floats, end: Floats) -> Floats:
        """[waypoint, 3] that lead from `start` to `end`, round whatever is in the way."""


class Lattice:
    """A fixed set of poses, as in the papers' tasks.

    `cost` prices a step. `steps` [from, to] says which steps are allowed, all by default. With `end`, the
    mission has to finish at that pose. The aircraft may start off the lattice only if all steps are allowed.
    """

    def __init__(
        self,
        poses: Floats,
        cost: Callable[[Floats, Floats], Floats],
        steps: Mask | None = None,
        end: int | None = None,
    ) -> None:
        self.poses, self.end = np.ascontiguousarray(poses, np.float64), end
        self.steps = np.ones((len(poses), len(poses)), bool) if steps is None else steps
        self._cost, self._free = cost, steps is None
        self._west_first = np.argsort(self.poses[:, 0], kind="stable")
        self._sorted = np.ascontiguousarray(self.poses[self._west_first].T)

    @cached_property
    def step_costs(self) -> Floats:
        """[from, to]; inf where the step is not allowed."""
        return np.where(self.steps, self._cost(self.poses[:, None], self.poses[None]), np.inf)

    @cached_property
    def finish_costs(self) -> Floats:
        """[pose]: the cheapest way to the end."""
        if self.end is None:
            return np.zeros(len(self.poses))
        costs, fallen = np.full(len(self.poses), np.inf), np.array([self.end])
        costs[self.end] = 0.0
        while len(fallen):
            through = (self.step_costs[:, fallen] + costs[fallen]).min(axis=1)
            fallen = np.flatnonzero(through < costs)
            costs[fallen] = through[fallen]
        return costs

    def index(self, poses: Floats) -> Ints:
        """[...]: the nearest of the lattice's poses to each of [..., 3]."""
        flat = np.array(poses, np.float64, order="C").reshape(-1, 3)
        return self._west_first[_nearest(self._sorted, flat)].reshape(np.shape(poses)[:-1])

    def options(self, here: Floats) -> Floats:
        return self.poses if self._free else self.poses[self.steps[self.index(here)]]

    def cost(self, start: Floats, end: Floats) -> Floats:
        return self._cost(start, end)

    def finish(self, poses: Floats) -> Floats:
        return np.zeros(np.shape(poses)[:-1]) if self.end is None else self.finish_costs[self.index(poses)]

    def snap(self, here: Floats, paths: Floats) -> Floats:
        if self._free:
            return self.poses[self.index(paths)]
        wanted = np.array(paths, np.float64, order="C")
        return self.poses[_follow(self.poses, self.steps, int(self.index(here)), wanted)]

    def legs(self, start: Floats, end: Floats) -> Floats:
        return np.array([end])


@kernel
def _nearest(poses: Floats, points: Floats) -> Ints:
    """`poses` is [3, pose] in order of x, so a scan either way can stop once x alone is too far."""
    found = np.zeros(len(points), np.int64)
    for i in range(len(points)):
        x, y, z = points[i]
        least, middle = np.inf, np.searchsorted(poses[0], x)
        for first, way in ((middle, 1), (middle - 1, -1)):
            j = first
            while 0 <= j < poses.shape[1] and (poses[0, j] - x) ** 2 < least:
                apart = (poses[0, j] - x) ** 2 + (poses[1, j] - y) ** 2 + (poses[2, j] - z) ** 2
                if apart < least:
                    least, found[i] = apart, j
                j += way
    return found


@kernel
def _follow(poses: Floats, steps: Mask, start: int, paths: Floats) -> Ints:
    """[path, step]: of the poses allowed after the one before, the nearest. A dead end is stayed in."""
    found = np.empty(paths.shape[:2], np.int64)
    for path in range(len(paths)):
        last = start
        for step in range(paths.shape[1]):
            x, y, z = paths[path, step]
            least, allowed = np.inf, steps[last]
            for j in range(len(poses)):
                if allowed[j]:
                    apart = (poses[j, 0] - x) ** 2 + (poses[j, 1] - y) ** 2 + (poses[j, 2] - z) ** 2
                    if apart < least:
                        least, last = apart, j
            found[path, step] = last
    return found
