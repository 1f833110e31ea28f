"""All that a planner may know of a map, whatever kind of map it is."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from overfly.arrays import Floats, Mask
from overfly.maps.outlook import Outlook
from overfly.mission.grid import Grid


@dataclass(frozen=True)
class View:
    """Arrays are [row, column], and planners do not write to them."""

    grid: Grid
    inside: Mask
    chance: Floats  # float32 probability that the cell is interesting; 0 outside the field
    seen: Mask  # from any height
    inspected: Mask
    # These two cost time that not every planner wants to spend, so they are worked out on first use.
    measure_uncertainty: Callable[[], Floats] = field(kw_only=True, repr=False)
    make_outlook: Callable[[], Outlook] = field(kw_only=True, repr=False)

    @cached_property
    def uncertainty(self) -> Floats:
        """Variance, or for classes the exponential of the entropy."""
        return self.measure_uncertainty()

    @cached_property
    def outlook(self) -> Outlook:
        return self.make_outlook()

    def to_scout(self) -> Floats:
        """What a look from any height gains: cells seen for the first time."""
        return (self.inside & ~self.seen).astype(np.float32)
