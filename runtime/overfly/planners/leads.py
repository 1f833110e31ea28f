"""The ground of a real field that still wants a close look.

A flight's options reach only a few footprints. Leads carry a search beyond them to where the work is, and
the survey is over when none is left.
"""

import numpy as np

from overfly.arrays import Floats
from overfly.maps.pooling import pool
from overfly.maps.view import View
from overfly.planners.base import Survey

UNLIKELY = 0.03  # seen cells less likely than this to be interesting are not worth a look
UNSEEN = 0.01  # ground that was never seen is worth at least this
LEADS = 24


class Leads:
    def __init__(self, task: Survey) -> None:
        self.task = task
        self._tile_m = 0.7 * min(task.camera.footprint_m(task.low_m))  # in view at any heading
        self._tiles: dict[bytes, list[tuple[int, int]]] = {}  # that each of the latest leads stands for
        self._tried: list[tuple[int, int]] = []

    def poses(self, view: View, here: Floats, left_s: float) -> Floats:
        """[lead, 3]: affordable low looks at the tiles that promise most for the way."""
        grid, task = view.grid, self.task
        likely = np.where(view.seen, view.chance * (view.chance > UNLIKELY), np.maximum(view.chance, UNSEEN))
        block = max(1, int(self._tile_m / grid.cell_m))
        worth = pool(likely * (view.inside & ~view.inspected), block)
        for tile in self._tried:
            worth[tile] = 0
        rows, columns = np.nonzero(worth)
        x = grid.west_m + (columns + 0.5) * block * grid.cell_m
        y = grid.south_m + (rows + 0.5) * block * grid.cell_m
        poses = np.column_stack([x, y, np.full(len(x), task.low_m)])
        away_s = (np.hypot(x - here[0], y - here[1]) + self._tile_m) * task.motion.pace.level
        promise = worth[rows, columns] / away_s * (away_s + task.moves.finish(poses) <= left_s)
        best = np.argpartition(-promise, LEADS)[:LEADS] if len(x) > LEADS else np.arange(len(x))
        best = best[promise[best] > 0]
        poses = task.moves.snap(here, poses[best, None])[:, 0]
        self._tiles = {}
        for pose, tile in zip(poses, zip(rows[best], columns[best], strict=True), strict=True):
            self._tiles.setdefault(pose.tobytes(), []).append(tile)
        return poses

    def visit(self, pose: Floats) -> None:
        """A lead is followed once: ground that lies too far beyond the airspace stays uninspected."""
        self._tried += self._tiles.pop(pose.tobytes(), [])
