"""The ground as a rangefinder has found it so far, a guess at the rest, and the highest that it can be.

Every place is guessed from the nearest sounding and the slope round that. The guess follows a slope up but
hardly down. The bound needs no guess: ground that is nowhere steeper than `SAFE_SLOPE` lies under a cone
that rises at that slope from any sounding, and from any place where the rangefinder saw nothing within reach.
"""

import math
from typing import Any

import numpy as np

from overfly.arrays import Floats, Mask
from overfly.mission.grid import Grid

FINEST_M = 2.0
MOST_CELLS = 40_000
FIT_M = 10.0  # the scale over which a slope is measured
QUICK_FIT_M = 3.0
ROUGHNESS = 0.02  # a slope that means nothing over so short a way
DITCH_M = 10.0  # a hollow narrower than this is flown over
SAFE_SLOPE = 0.1
STEEPEST = 0.3
NOISE_M = 0.15
AGREED_M = 0.5
MOST_RISE_M = 40.0

X, Y, TOP, EAST, NORTH = range(5)


class Relief:
    def __init__(self, bounds: tuple[float, float, float, float]) -> None:
        area_m2 = (bounds[2] - bounds[0]) * (bounds[3] - bounds[1])
        self._grid = grid = Grid.covering(bounds, max(FINEST_M, math.sqrt(area_m2 / MOST_CELLS)))
        self._sounded = np.full((*grid.shape, 3), np.nan)  # the latest in each cell: x, y, height
        self._nearest = np.zeros((*grid.shape, 5))
        self._away_m = np.full(grid.shape, np.inf)
        self._apex = np.zeros((*grid.shape, 3))  # of the cone that counts there: x, y, height
        self._cone_m = np.full(grid.shape, np.inf)  # its height at the cell's centre

    def add(self, x_m: float, y_m: float, height_m: float) -> None:
        self._sounded[self._cell(x_m, y_m)] = x_m, y_m, height_m
        near = self._near(x_m, y_m)
        away_m = np.hypot(near[:, 0], near[:, 1])
        slope = _fit(near, FIT_M)
        if behind_m := math.hypot(*(behind := near[away_m <= FIT_M, :2].mean(axis=0))):
            # Where the ground turns upwards, the last few metres tell of it long before the rest.
            onward = -behind / behind_m
            slope += onward * max(float((_fit(near, QUICK_FIT_M) - slope) @ onward) - ROUGHNESS, 0.0)
        slope *= STEEPEST / max(float(np.hypot(*slope)), STEEPEST)
        # What lies lower is not carried uphill: the slope behind a ridge or a bank says nothing of its top.
        carried_m = near[:, 2] - np.maximum(near[:, :2] @ slope, 0.0)
        top_m = carried_m[away_m <= DITCH_M].max()

        to_here_m = self._distances_m(x_m, y_m)
        nearer = to_here_m <= self._away_m + FINEST_M  # of two that are as near, the later counts
        np.minimum(self._away_m, to_here_m, out=self._away_m)
        self._nearest[nearer] = x_m, y_m, float(top_m), *slope.tolist()
        self._cap((x_m, y_m, height_m), to_here_m, nearer)

    def add_under(self, x_m: float, y_m: float, height_m: float) -> None:
        """The ground there is no higher than that."""
        self._cap((x_m, y_m, height_m), self._distances_m(x_m, y_m), False)

    def agrees(self, x_m: float, y_m: float, height_m: float) -> bool:
        """Whether ground at that height has been found near there."""
        east_m, north_m, found_m = self._near(x_m, y_m).T
        return bool((abs(found_m - height_m)[np.hypot(east_m, north_m) <= DITCH_M] < AGREED_M).any())

    def top_m(self, x_m: Any, y_m: Any) -> Any:
        """The height at the nearest sounding."""
        return self._nearest[self._cell(x_m, y_m)][..., TOP]

    def plane(self, x_m: float, y_m: float) -> tuple[float, float, float]:
        """The likeliest height, and its rise to the east and to the north."""
        from_x_m, from_y_m, top_m, east, north = self._nearest[self._cell(x_m, y_m)].tolist()
        rise_m = east * (x_m - from_x_m) + north * (y_m - from_y_m)
        return top_m + min(max(rise_m, -MOST_RISE_M), MOST_RISE_M), east, north

    def guess_m(self, x_m: Any, y_m: Any, trusted_m: float, most_fall_m: float) -> Any:
        """Up to `trusted_m` from a sounding, the ground is taken to go on as it does there.

        So is a slope that is too steep for the cone, beyond that.
        """
        near: Floats = np.moveaxis(self._nearest[self._cell(x_m, y_m)], -1, 0)
        east_m, north_m = x_m - near[X], y_m - near[Y]
        away_m = np.maximum(np.hypot(east_m, north_m), 1e-6)
        slope = (near[EAST] * east_m + near[NORTH] * north_m) / away_m
        rise_m = slope * np.where(slope > SAFE_SLOPE, away_m, np.minimum(away_m, trusted_m))
        return near[TOP] + np.clip(rise_m, -most_fall_m, MOST_RISE_M)

    def highest_m(self, x_m: Any, y_m: Any) -> Any:
        apex = self._apex[self._cell(x_m, y_m)]
        return apex[..., TOP] + SAFE_SLOPE * np.hypot(x_m - apex[..., X], y_m - apex[..., Y])

    def _cap(self, apex: tuple[float, float, float], away_m: Floats, anyway: Mask | bool) -> None:
        """The lowest cone counts, but a nearer sounding's does `anyway`: PX4's height drifts."""
        cone_m = apex[TOP] + SAFE_SLOPE * away_m
        counts = (cone_m < self._cone_m) | anyway
        self._apex[counts], self._cone_m[counts] = apex, cone_m[counts]

    def _distances_m(self, x_m: float, y_m: float) -> Floats:
        east_m, north_m = self._grid.centres()
        return np.sqrt((east_m - x_m) ** 2 + (north_m - y_m) ** 2)

    def _near(self, x_m: float, y_m: float) -> Floats:
        """[sounding, (east of there, north of there, height)]."""
        row, column = self._cell(x_m, y_m)
        reach = math.ceil(2.5 * FIT_M / self._grid.cell_m)
        near = self._sounded[
            max(row - reach, 0) : row + reach + 1, max(column - reach, 0) : column + reach + 1
        ]
        return near[np.isfinite(near[..., 2])] - (x_m, y_m, 0.0)

    def _cell(self, x_m: Any, y_m: Any) -> tuple[Any, Any]:
        grid = self._grid
        rows = np.minimum(np.maximum((y_m - grid.south_m) / grid.cell_m, 0), grid.rows - 1)
        columns = np.minimum(np.maximum((x_m - grid.west_m) / grid.cell_m, 0), grid.columns - 1)
        return rows.astype(int), columns.astype(int)


def _fit(near: Floats, scale_m: float) -> Floats:
    """The slope of [sounding, (east, north, height)] round the origin; level where they do not tell."""
    weights = np.exp(-(near[:, 0] ** 2 + near[:, 1] ** 2) / (2 * scale_m**2))
    centred = near - weights @ near / weights.sum()
    moments = (centred.T * weights) @ centred / NOISE_M**2
    return np.linalg.solve(moments[:2, :2] + np.eye(2) / SAFE_SLOPE**2, moments[:2, 2])
