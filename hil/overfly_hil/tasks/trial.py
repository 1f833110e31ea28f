"""One mission of a paper's task. It holds the truth; a planner gets only a `Task` and views of the map."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from overfly.arrays import Floats
from overfly.maps.view import View
from overfly.mission.grid import Grid
from overfly.planners.base import Task
from overfly.planners.moves import Lattice

Record = dict[str, Any]


class Trial(ABC):
    """A field, a map of it and a sensor. It is flown once."""

    task: Task
    lattice: Lattice
    start: Floats
    budget: float

    @abstractmethod
    def view(self) -> View:
        """What the planner may know now."""

    @abstractmethod
    def look(self, pose: Floats) -> None:
        """Take a reading of the truth, and add it to the map."""

    @abstractmethod
    def scores(self) -> dict[str, float]:
        """The metrics that are followed through the mission."""

    def totals(self, record: Record) -> dict[str, float]:
        """The metrics of the whole mission, beyond the last value of each score."""
        return {}


def cell_poses(grid: Grid, height: float) -> Floats:
    """[cell, 3]: above each centre, row by row."""
    x, y = np.broadcast_arrays(*grid.centres())
    return np.column_stack([x.ravel(), y.ravel(), np.full(x.size, height)])
