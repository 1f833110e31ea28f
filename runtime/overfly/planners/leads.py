"""The ground of a real field that still wants a close look.

A flight's options reach only a few footprints. Leads carry a search beyond them to where the work is, and
the survey is over when none is left.
"""

import numpy as np
import shapely

from overfly.arrays import Floats, Ints, Mask
from overfly.maps.pooling import pool
from overfly.maps.view import View
from overfly.mission.shapes import grow
from overfly.planners.base import Survey

UNLIKELY = 0.03  # seen cells less likely than this to be interesting are not worth a look
LEADS = 24


class Leads:
    def __init__(self, task: Survey) -> None:
        self.task = task
        self._reach_m = min(task.camera.footprint_m(task.low_m)) / 2  # in view at any heading
        self._open: Mask | None = None  # [row, column] of tiles: within reach, and not yet tried
        self._latest: tuple[Floats, Ints] = np.empty((0, 3)), np.empty(0, np.int64)  # poses and flat tiles

    def poses(self, view: View, here: Floats, left_s: float) -> Floats:
        """[lead, 3]: affordable low looks at the tiles that promise most for the way there."""
        grid, task = view.grid, self.task
        block = max(1, int(2**0.5 * self._reach_m / grid.cell_m))
        worth = pool(view.chance * (~view.inspected & (~view.seen | (view.chance > UNLIKELY))), block)
        x = grid.west_m + (np.arange(worth.shape[1]) + 0.5) * block * grid.cell_m
        y = grid.south_m + (np.arange(worth.shape[0]) + 0.5) * block * grid.cell_m
        if self._open is None:
            self._open = shapely.contains_xy(grow(task.airspace.inner, self._reach_m), x, y[:, None])

        tiles = np.flatnonzero((worth > 0) & self._open)
        rows, columns = np.divmod(tiles, len(x))
        centres = np.column_stack([x[columns], y[rows], np.full(len(tiles), task.low_m)])
        away_s = (np.hypot(*(centres[:, :2] - here[:2]).T) + self._reach_m) * task.motion.pace.level
        promise = worth.ravel()[tiles] / away_s * (away_s + task.moves.finish(centres) <= left_s)
        while promise.any():
            best = np.argpartition(-promise, min(LEADS, len(tiles) - 1))[:LEADS]
            best = best[promise[best] > 0]
            poses = task.moves.snap(here, centres[best, None])[:, 0]
            useful = view.outlook.gains(poses) > 0  # at the edge, what is left may be out of sight
            self._open.flat[tiles[best[~useful]]] = False
            if useful.any():
                self._latest = poses[useful], tiles[best[useful]]
                return poses[useful]
            promise[best] = 0
        return centres[:0]

    def visit(self, pose: Floats) -> None:
        """A lead is followed once, so that ground which cannot be inspected does not hold the aircraft."""
        assert self._open is not None, "poses() comes first"
        poses, tiles = self._latest
        self._open.flat[tiles[(poses == pose).all(axis=1)]] = False
