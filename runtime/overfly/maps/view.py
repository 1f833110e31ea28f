"""All that a planner may know of a map, whatever kind of map it is."""

from dataclasses import dataclass

import numpy as np

from overfly.arrays import Floats, Mask
from overfly.mission.grid import Grid


@dataclass(frozen=True)
class View:
    """Arrays are [row, column], and planners do not write to them."""

    grid: Grid
    inside: Mask
    chance: Floats  # float32 probability that the cell is interesting; 0 outside the field
    seen: Mask  # from any height
    inspected: Mask

    def to_inspect(self) -> Floats:
        """What a look from the lowest altitude gains: interesting cells, in expectation."""
        return self.chance * ~self.inspected

    def to_scout(self) -> Floats:
        """What a look from any height gains: cells seen for the first time."""
        return (self.inside & ~self.seen).astype(np.float32)
