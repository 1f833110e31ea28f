"""Where the aircraft may go next, and what that costs. Flights and the papers' tasks differ in both."""

from collections.abc import Callable
from functools import cached_property
from typing import Protocol

import numpy as np

from overfly.arrays import Floats, Ints, Mask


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
        self._index = {tuple(pose): i for i, pose in enumerate(self.poses.tolist())}

    @cached_property
    def step_costs(self) -> Floats:
        """[from, to]; inf where the step is not allowed."""
        return np.where(self.steps, self._cost(self.poses[:, None], self.poses[None]), np.inf)

    @cached_property
    def finish_costs(self) -> Floats:
        """[pose]: the cheapest way to the end."""
        costs = np.zeros(len(self.poses))
        if self.end is not None:
            costs[np.arange(len(costs)) != self.end] = np.inf
            while ((cheaper := (self.step_costs + costs).min(axis=1)) < costs).any():
                costs = np.minimum(costs, cheaper)
        return costs

    def index(self, poses: Floats) -> Ints:
        """[...]: the nearest of the lattice's poses to each of [..., 3]."""
        flat = np.reshape(poses, (-1, 3))
        found = np.array([self._index.get(tuple(pose), -1) for pose in flat.tolist()], np.int64)
        if (between := found < 0).any():
            found[between] = self._apart2(flat[between]).argmin(axis=1)
        return found.reshape(np.shape(poses)[:-1])

    def options(self, here: Floats) -> Floats:
        return self.poses if self._free else self.poses[self.steps[self.index(here)]]

    def cost(self, start: Floats, end: Floats) -> Floats:
        return self._cost(start, end)

    def finish(self, poses: Floats) -> Floats:
        return np.zeros(np.shape(poses)[:-1]) if self.end is None else self.finish_costs[self.index(poses)]

    def snap(self, here: Floats, paths: Floats) -> Floats:
        snapped, last = np.empty_like(paths), self.index(here)
        for step in range(paths.shape[1]):
            last = np.where(self.steps[last], self._apart2(paths[:, step]), np.inf).argmin(axis=1)
            snapped[:, step] = self.poses[last]
        return snapped

    def legs(self, start: Floats, end: Floats) -> Floats:
        return np.array([end])

    def _apart2(self, points: Floats) -> Floats:
        """[point, pose]: squared distances, less a constant for each point."""
        return np.asarray((self.poses**2).sum(axis=1) - 2 * points @ self.poses.T)
