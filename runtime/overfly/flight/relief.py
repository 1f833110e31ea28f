"""The ground as a rangefinder has found it so far, and a cautious guess at the rest.

Every place is guessed from the nearest sounding and the slope round that. The guess follows a slope up but
hardly down, and rises in any direction in which the slope has not been measured. Further off it rises in all
directions, so a mission that is never replaced climbs away from ground that nobody has seen.
"""

import math
from typing import Any

import numpy as np

from overfly.arrays import Floats
from overfly.mission.grid import Grid

FINEST_M = 2.0
MOST_CELLS = 40_000
FIT_M = 10.0  # the scale over which a slope is measured
QUICK_FIT_M = 3.0
ROUGHNESS = 0.02  # a slope that means nothing over so short a way
DITCH_M = 10.0  # a hollow narrower than this is flown over
UNKNOWN_SLOPE = 0.1
STEEPEST = 0.3
NOISE_M = 0.15
AGREED_M = 0.5
MOST_RISE_M = 40.0

X, Y, TOP, EAST, NORTH, VAR_EAST, COVARIANCE, VAR_NORTH = range(8)


class Relief:
    def __init__(self, bounds: tuple[float, float, float, float]) -> None:
        area_m2 = (bounds[2] - bounds[0]) * (bounds[3] - bounds[1])
        self._grid = grid = Grid.covering(bounds, max(FINEST_M, math.sqrt(area_m2 / MOST_CELLS)))
        self._sounded = np.full((*grid.shape, 3), np.nan)  # the latest in each cell: x, y, height
        self._nearest = np.zeros((*grid.shape, 8))
        self._away_m = np.full(grid.shape, np.inf)

    def add(self, x_m: float, y_m: float, height_m: float) -> None:
        self._sounded[self._cell(x_m, y_m)] = x_m, y_m, height_m
        near = self._near(x_m, y_m)
        away_m = np.hypot(near[:, 0], near[:, 1])
        slope, variance = _fit(near, FIT_M)
        if behind_m := math.hypot(*(behind := near[away_m <= FIT_M, :2].mean(axis=0))):
            # Where the ground turns upwards, the last few metres tell of it long before the rest.
            onward = -behind / behind_m
            slope += onward * max((_fit(near, QUICK_FIT_M)[0] - slope) @ onward - ROUGHNESS, 0.0)
        slope *= STEEPEST / max(float(np.hypot(*slope)), STEEPEST)
        # What lies lower is not carried uphill: the slope behind a ridge or a bank says nothing of its top.
        carried_m = near[:, 2] - np.maximum(near[:, :2] @ slope, 0.0)
        top_m = carried_m[away_m <= DITCH_M].max()

        east_m, north_m = self._grid.centres()
        to_here_m = np.sqrt((east_m - x_m) ** 2 + (north_m - y_m) ** 2)
        nearer = to_here_m <= self._away_m + FINEST_M  # of two that are as near, the later counts
        self._away_m[nearer] = to_here_m[nearer]
        self._nearest[nearer] = x_m, y_m, top_m, *slope, *variance[0], variance[1, 1]

    def agrees(self, x_m: float, y_m: float, height_m: float) -> bool:
        """Whether ground at that height has been found near there."""
        east_m, north_m, found_m = self._near(x_m, y_m).T
        return bool((abs(found_m - height_m)[np.hypot(east_m, north_m) <= DITCH_M] < AGREED_M).any())

    def top_m(self, x_m: Any, y_m: Any) -> Any:
        """The height at the nearest sounding."""
        return self._nearest[self._cell(x_m, y_m)][..., TOP]

    def plane(self, x_m: float, y_m: float) -> tuple[float, float, float]:
        """The likeliest height, and its rise to the east and to the north."""
        from_x_m, from_y_m, top_m, east, north = self._nearest[self._cell(x_m, y_m)][: NORTH + 1].tolist()
        rise_m = east * (x_m - from_x_m) + north * (y_m - from_y_m)
        return top_m + min(max(rise_m, -MOST_RISE_M), MOST_RISE_M), east, north

    def cautious_m(self, x_m: Any, y_m: Any, trusted_m: float, most_fall_m: float) -> Any:
        """Up to `trusted_m` from a sounding, the ground is taken to go on as it does there."""
        near: Floats = np.moveaxis(self._nearest[self._cell(x_m, y_m)], -1, 0)
        east_m, north_m = x_m - near[X], y_m - near[Y]
        away_m = np.maximum(np.hypot(east_m, north_m), 1e-6)
        variance = near[VAR_EAST] * east_m**2 + near[VAR_NORTH] * north_m**2
        doubt_m = np.sqrt(np.maximum(variance + 2 * near[COVARIANCE] * east_m * north_m, 0.0))
        slope = (near[EAST] * east_m + near[NORTH] * north_m + doubt_m) / away_m
        rise_m = np.maximum(slope * np.minimum(away_m, trusted_m), -most_fall_m)
        rise_m += np.maximum(slope, UNKNOWN_SLOPE) * np.maximum(away_m - trusted_m, 0.0)
        return near[TOP] + np.minimum(rise_m, MOST_RISE_M)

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


def _fit(near: Floats, scale_m: float) -> tuple[Floats, Floats]:
    """The slope of [sounding, (east, north, height)] round the origin, and its covariance."""
    weights = np.exp(-(near[:, 0] ** 2 + near[:, 1] ** 2) / (2 * scale_m**2))
    centred = near - weights @ near / weights.sum()
    moments = (centred.T * weights) @ centred / NOISE_M**2
    variance = np.linalg.inv(moments[:2, :2] + np.eye(2) / UNKNOWN_SLOPE**2)
    return variance @ moments[:2, 2], variance
