"""Looks ahead on a map whose cells are independent, at a cost that follows the footprint and not the field.

Each cell holds an amount of uncertainty. A look scales it by the cell's own share, and caps it by what can be
known from that height. A copy holds only its list of looks: they are played onto one shared scratch raster,
and wiped off it again, within each call. So one thread uses an outlook and its copies at a time.
"""

import copy
import math
from collections.abc import Callable

import numpy as np

from overfly.arrays import Floats, Ints, kernel
from overfly.mission.grid import Grid

# From heights [look]: half the footprint's width in metres, and the most uncertainty that a look leaves.
Sight = Callable[[Floats], tuple[Floats | float, Floats | float]]
Geometry = tuple[int, int, bool]  # rows, columns, and whether a footprint is a disk rather than a square
EDGE = 1e-9  # cells: a centre on the footprint's edge is in view


class CellOutlook:
    """A look gains Σ worth · drop in the amount, over the cells whose centres it has in view.

    With `entropy`, the amounts are entropies and the drop is the share of their exponential that goes.
    """

    def __init__(
        self,
        grid: Grid,
        amount: Floats,
        worth: Floats,
        sight: Sight,
        *,
        disk: bool,
        share_left: Floats | None = None,
        entropy: bool = False,
    ) -> None:
        self._grid, self._sight, self._entropy = grid, sight, entropy
        self._geometry = (grid.rows, grid.columns, disk)
        self.amount, self.worth, self._share = (
            np.ascontiguousarray(layer, np.float32).ravel()
            for layer in (amount, worth, np.empty(0) if share_left is None else share_left)
        )
        self._scratch = self.amount.copy()
        self._taken = np.empty((0, 4))

    def gains(self, poses: Floats) -> Floats:
        return self.along(np.reshape(poses, (-1, 1, 3)))[:, 0]

    def along(self, paths: Floats) -> Floats:
        looks = self._looks(paths).reshape(*np.shape(paths)[:2], 4)
        layers = self.amount, self._scratch, self._share
        return _along(*layers, self._geometry, self._taken, looks, self.worth, self._entropy)

    def after(self, pose: Floats) -> "CellOutlook":
        twin = copy.copy(self)
        twin._taken = np.concatenate([self._taken, self._looks(pose)])
        return twin

    @property
    def remaining(self) -> Floats:
        """[cell]: the amounts after the imagined looks."""
        amount = self.amount.copy()
        _play(amount, self._share, self._geometry, self._taken)
        return amount

    def weighted(self, worth: Floats) -> "CellOutlook":
        """A copy whose looks gain Σ worth · drop in `remaining`."""
        twin = copy.copy(self)
        twin.worth, twin._entropy = np.ascontiguousarray(worth, np.float32).ravel(), False
        return twin

    def footprint(self, pose: Floats) -> tuple[Ints, Floats]:
        """The flat cells in view, and the share of its amount that the look leaves in each."""
        layers = self.amount, self._scratch, self._share
        cells, before, after = _footprint(*layers, self._geometry, self._taken, self._looks(pose)[0])
        return cells, np.divide(after, before, out=np.ones(len(cells)), where=before > 0)

    def _looks(self, poses: Floats) -> Floats:
        """[look, (column, row, half width, cap)], in cells."""
        grid, poses = self._grid, np.reshape(poses, (-1, 3))
        looks = np.empty((len(poses), 4))
        looks[:, 2], looks[:, 3] = self._sight(poses[:, 2])
        looks[:, :2] = poses[:, :2] - (grid.west_m + grid.cell_m / 2, grid.south_m + grid.cell_m / 2)
        looks[:, :3] /= grid.cell_m
        return looks


@kernel
def _span(middle: float, half: float, count: int) -> tuple[int, int]:
    return max(0, math.ceil(middle - half - EDGE)), min(count, math.floor(middle + half + EDGE) + 1)


@kernel
def _run(geometry: Geometry, look: Floats, row: int) -> tuple[int, int]:
    """The flat cells of this row that are in view: the first, and the one after the last."""
    _, columns, disk = geometry
    half = math.sqrt(max(look[2] ** 2 - (row - look[1]) ** 2, 0.0)) if disk else look[2]
    first, end = _span(look[0], half, columns)
    return row * columns + first, row * columns + max(first, end)


@kernel
def _left(amount: float, share: Floats, cell: int, cap: float) -> float:
    return float(min(amount * share[cell] if len(share) else amount, np.float32(cap)))


@kernel
def _play(scratch: Floats, share: Floats, geometry: Geometry, looks: Floats) -> None:
    for look in looks:
        for row in range(*_span(look[1], look[2], geometry[0])):
            for cell in range(*_run(geometry, look, row)):
                scratch[cell] = _left(scratch[cell], share, cell, look[3])


@kernel
def _wipe(scratch: Floats, amount: Floats, geometry: Geometry, looks: Floats) -> None:
    for look in looks:
        for row in range(*_span(look[1], look[2], geometry[0])):
            for cell in range(*_run(geometry, look, row)):
                scratch[cell] = amount[cell]


@kernel
def _along(
    amount: Floats,
    scratch: Floats,
    share: Floats,
    geometry: Geometry,
    taken: Floats,
    paths: Floats,
    worth: Floats,
    entropy: bool,
) -> Floats:
    gains, steps = np.zeros(paths.shape[:2]), paths.shape[1]
    _play(scratch, share, geometry, taken)
    for path in range(len(paths)):
        for step in range(steps):
            look, gain = paths[path, step], 0.0
            for row in range(*_span(look[1], look[2], geometry[0])):
                for cell in range(*_run(geometry, look, row)):
                    drop = scratch[cell] - _left(scratch[cell], share, cell, look[3])
                    gain += worth[cell] * (1 - math.exp(-drop) if entropy else drop)
            gains[path, step] = gain
            if step + 1 < steps:
                _play(scratch, share, geometry, paths[path, step : step + 1])
        if steps > 1:
            _wipe(scratch, amount, geometry, paths[path, : steps - 1])
            _wipe(scratch, amount, geometry, taken)
            _play(scratch, share, geometry, taken)
    _wipe(scratch, amount, geometry, taken)
    return gains


@kernel
def _footprint(
    amount: Floats, scratch: Floats, share: Floats, geometry: Geometry, taken: Floats, look: Floats
) -> tuple[Ints, Floats, Floats]:
    most = min((2 * int(look[2]) + 2) ** 2, len(amount))
    cells, before, after, count = np.empty(most, np.int32), np.empty(most), np.empty(most), 0
    _play(scratch, share, geometry, taken)
    for row in range(*_span(look[1], look[2], geometry[0])):
        for cell in range(*_run(geometry, look, row)):
            cells[count], before[count] = cell, scratch[cell]
            after[count] = _left(scratch[cell], share, cell, look[3])
            count += 1
    _wipe(scratch, amount, geometry, taken)
    return cells[:count], before[:count], after[:count]
