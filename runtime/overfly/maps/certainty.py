"""How far a cell of the Gaussian map can be trusted.

A look errs in two ways. Pixel noise and each frame's bias are random, and average out. Pose error and blur
put the reading in slightly the wrong place: that grows with height, is much the same from one frame to the
next, and matters as far as the ground changes around the cell. The weights below were fitted to simulated
flights over generated fields and aerial photographs.
"""

import math
from typing import NamedTuple

import numpy as np

from overfly.arrays import Floats, Ints, kernel

# Layers of the map's state. Each is a weighted mean over the looks fused into the cell.
VALUE = 0
RANDOM = 1  # variance that averages out, as a share of the prior's
REACH = 2  # range² / height in metres: the lever through which an angle's error moves the image
OFF_CENTRE = 3  # metres between the cell's centre and that of its part in view


class Errors(NamedTuple):
    """Standard deviations assumed of the aircraft and the camera."""

    position_m: float = 0.35
    angle_rad: float = math.radians(0.5)
    frame_bias: float = 0.03  # of the prior's spread
    unresolved_per_m: float = 0.0008  # of the prior's spread: detail too fine to show from that far


@kernel
def misplaced_m2(reach_m: float, off_centre_m: float, errors: Errors) -> float:
    return errors.position_m**2 + (errors.angle_rad * reach_m) ** 2 + off_centre_m**2


@kernel
def lasting_error(reach_m: float, off_centre_m: float, slope_per_m: float, errors: Errors) -> float:
    """The part of a look's error that does not average out. It and the slope are shares of the spread."""
    misplaced = slope_per_m**2 * misplaced_m2(reach_m, off_centre_m, errors)
    return math.sqrt(misplaced + (errors.unresolved_per_m * reach_m) ** 2)


@kernel
def _steps(values: Floats, row: int, column: int) -> tuple[float, float, float, float]:
    """From a cell to its neighbours south, north, west and east. An unseen one mirrors the one opposite."""
    rows, columns = values.shape
    here = values[row, column]
    south = values[row - 1, column] - here if row > 0 else np.nan
    north = values[row + 1, column] - here if row + 1 < rows else np.nan
    west = values[row, column - 1] - here if column > 0 else np.nan
    east = values[row, column + 1] - here if column + 1 < columns else np.nan
    return _or(south, north), _or(north, south), _or(west, east), _or(east, west)


@kernel
def _or(step: float, opposite: float) -> float:
    return step if step == step else 0.5 * opposite if opposite == opposite else 0.0


@kernel
def _bend2(values: Floats, row: int, column: int) -> float:
    south, north, west, east = _steps(values, row, column)
    return (south + north) ** 2 + (west + east) ** 2


@kernel
def deviation(
    state: Floats, cells: Ints, cell_m: float, grain: float, spread: float, errors: Errors
) -> Floats:
    """The standard deviation of seen cells.

    Bends in and around a cell betray texture finer than the cell, and so does the `grain` of the whole field.
    """
    values = state[VALUE]
    rows, columns = values.shape
    std = np.empty(len(cells), np.float32)
    for k, index in enumerate(cells):
        row, column = index // columns, index % columns
        around2, count = 0.0, 0
        for r in range(max(row - 1, 0), min(row + 2, rows)):
            for c in range(max(column - 1, 0), min(column + 2, columns)):
                if not np.isnan(values[r, c]):
                    around2 += _bend2(values, r, c)
                    count += 1
        south, north, west, east = _steps(values, row, column)
        slope2 = ((north - south) ** 2 + (east - west) ** 2) / 4
        change = math.sqrt(0.55 * slope2 + 0.2 * _bend2(values, row, column) + 0.32 * around2 / count)
        change *= 0.5 + 0.85 * grain
        reach_m, off_centre_m = state[REACH, row, column], state[OFF_CENTRE, row, column]
        lasting = lasting_error(reach_m, off_centre_m, change / cell_m / spread, errors)
        std[k] = spread * math.sqrt(state[RANDOM, row, column] + lasting**2)
    return std


@kernel
def chance_past(
    state: Floats, cells: Ints, cell_m: float, spread: float, errors: Errors, threshold: float, sign: int
) -> Floats:
    """[row, column]: the probability that each of the seen `cells` is truly past the threshold.

    A misplaced reading trades places with its neighbours, and does not go beyond them. So the bank of a cold
    river has a wide deviation but no chance of being hot, which a bell curve of that width would give it.
    """
    values = state[VALUE]
    rows, columns = values.shape
    chance = np.zeros((rows, columns), np.float32)
    for index in cells:
        row, column = index // columns, index % columns
        south, north, west, east = _steps(values, row, column)
        reach_m = state[REACH, row, column]
        moved2 = misplaced_m2(reach_m, state[OFF_CENTRE, row, column], errors) / cell_m**2
        texture2 = min(south**2, north**2) + min(west**2, east**2)
        random = state[RANDOM, row, column] + (0.15 * errors.unresolved_per_m * reach_m) ** 2
        z = sign * (values[row, column] - threshold) / math.sqrt(spread**2 * random + 2.0 * moved2 * texture2)
        if z > -3.5:
            own = 0.5 * math.erfc(-z / math.sqrt(2.0))
            shared = min(0.25 * math.sqrt(moved2), 0.12) * own
            chance[row, column] += own
            for r, c in ((row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)):
                if 0 <= r < rows and 0 <= c < columns and not np.isnan(values[r, c]):
                    chance[r, c] += shared
                    chance[row, column] -= shared
    return np.minimum(np.maximum(chance, np.float32(0)), np.float32(1))
