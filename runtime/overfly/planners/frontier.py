"""The best look along the edge of the known ground (thesis, Eq. 6.9, after Yamauchi 1997).

The thesis ignores how far off a look is. Here distance counts for little while the battery is full, and for
more as it empties.
"""

import cv2
import numpy as np

from overfly.arrays import Floats
from overfly.maps.pooling import pool
from overfly.maps.view import View
from overfly.planners.base import Situation, Survey, Task
from overfly.planners.horizon import NO_POSES, ROUNDING, Receding, State

MOST_PLACES = 200
PATIENCE = 0.1  # of the budget that is left: the cost of a look at which its gain counts half


class Frontier(Receding):
    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._places = NO_POSES[:, :2]

    def plan(self, view: View, situation: Situation) -> Floats:
        task = self._task
        if isinstance(task, Survey) and len(situation.ahead) > situation.committed:
            return situation.ahead
        tile_m = min(task.camera.footprint_m(task.low_m)) / 2 if isinstance(task, Survey) else 0.0
        self._places = frontier(view, max(1, round(tile_m / view.grid.cell_m)))
        if len(self._places) > MOST_PLACES:
            self._places = self._random.choice(self._places, MOST_PLACES, replace=False)
        return super().plan(view, situation)

    def search(self, state: State, rest: Floats) -> Floats:
        steps = state.steps  # with no frontier that gains anything, all ground is open to it
        if len(self._places):
            poses = np.column_stack([self._places, np.full(len(self._places), steps.poses[:, 2].min())])
            edge = state.chart.steps(state.pose, state.chart.moves.snap(state.pose, poses[:, None])[:, 0])
            edge = edge.where(edge.needs <= state.left + ROUNDING)
            if len(edge.poses) and state.outlook.gains(edge.poses).any():
                steps = edge
        rates = state.outlook.gains(steps.poses) / (steps.costs + PATIENCE * state.left)
        return steps.poses[[self._random.choice(np.flatnonzero(rates == rates.max()))]]


def frontier(view: View, block: int) -> Floats:
    """[place, (x, y)]: the middles of the tiles of `block` cells that are unseen, and touch seen ones."""
    cells, grid = pool(view.inside, block), view.grid
    seen = 2 * pool(view.seen & view.inside, block) > cells
    beside = cv2.dilate(seen.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
    rows, columns = np.nonzero(beside & ~seen & (cells > 0))
    return (np.column_stack([columns, rows]) + 0.5) * block * grid.cell_m + (grid.west_m, grid.south_m)
