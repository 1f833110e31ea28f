"""The network's inputs: the map round the aircraft and round each move's end, at three scales.

Lengths are in footprints and directions are from the heading, so a field's size, shape and bearing do not
show. Every sample is a mean over a box, read from a summed-area table in constant time.
"""

import math
from typing import NamedTuple

import numpy as np

from overfly.arrays import Floats, Mask, kernel
from overfly.planners.learned.state import Inputs

FEATURE_VERSION = 1

# The rasters, each about 0 to 1: interest that is left to gain, uncertainty or unseen ground, one more of
# the task's choosing, and the field.
WORTH, UNKNOWN, OWN, INSIDE = range(4)
LAYERS = 4

VIEW_SIDE = 8
VIEW_STEPS = (0.5, 1.5, 4.5)  # footprints from one sample of the view to the next
VIEW_LAYERS = (LAYERS + 1) * len(VIEW_STEPS)  # the last three show the trail
BOXES = (1.2, 3.0, 8.0)  # the sides, in footprints, of the boxes round a move's end

SPARE_COLUMNS = 14  # of each move, for the task to fill
MOVE_FEATURES = 10 + 40 + SPARE_COLUMNS
TRAIL = 3  # earlier poses that are remembered
SPARE_STATUS = 12
STATUS = 3 * TRAIL + 3 + SPARE_STATUS

HISTORY_LAYERS = slice(LAYERS * len(VIEW_STEPS), VIEW_LAYERS)
HISTORY_STATUS = slice(0, 3 * TRAIL)


class Ground(NamedTuple):
    table: Floats  # from `summed`
    west_m: float
    south_m: float
    cell_m: float


class Candidates(NamedTuple):
    """Arrays are float64 [move, ...]. Rows of illegal moves are not read."""

    poses: Floats
    legal: Mask
    footprints_m: Floats  # the width of what is seen from each pose
    gains: Floats  # about 1 for a good move
    costs: Floats  # positive, and about 1 for a usual move
    rewards: Floats
    spare: Floats  # [move, at most SPARE_COLUMNS], of order 1


def describe(ground: Ground, trail: Floats, footprint_m: float, moves: Candidates, spare: Floats) -> Inputs:
    """`trail` is [pose, 3], ending where the aircraft is. `spare` has at most SPARE_STATUS values."""
    return Inputs(*_describe(ground, trail, footprint_m, moves, spare))


@kernel
def summed(layers: Floats) -> Floats:
    """The summed-area table [row + 1, column + 1, layer] of [layer, row, column]."""
    _, rows, columns = layers.shape
    table = np.zeros((rows + 1, columns + 1, LAYERS))
    for row in range(rows):
        worth = unknown = own = inside = 0.0
        for column in range(columns):
            worth += layers[WORTH, row, column]
            unknown += layers[UNKNOWN, row, column]
            own += layers[OWN, row, column]
            inside += layers[INSIDE, row, column]
            table[row + 1, column + 1, WORTH] = table[row, column + 1, WORTH] + worth
            table[row + 1, column + 1, UNKNOWN] = table[row, column + 1, UNKNOWN] + unknown
            table[row + 1, column + 1, OWN] = table[row, column + 1, OWN] + own
            table[row + 1, column + 1, INSIDE] = table[row, column + 1, INSIDE] + inside
    return table


@kernel
def heading_of(trail: Floats) -> tuple[float, float]:
    """The unit direction of the last move over the ground; east if there was none."""
    for i in range(len(trail) - 1, 0, -1):
        east, north = trail[i, 0] - trail[i - 1, 0], trail[i, 1] - trail[i - 1, 1]
        length = math.sqrt(east**2 + north**2)
        if length > 1e-6:
            return east / length, north / length
    return 1.0, 0.0


@kernel
def _box(table: Floats, x: float, y: float, side: float) -> tuple[float, float, float, float]:
    """Each layer's mean over a box, in cells. The root keeps a few specks in a large box from vanishing."""
    whole = max(int(side + 0.5), 1)
    left, bottom = math.floor(x - whole / 2 + 0.5), math.floor(y - whole / 2 + 0.5)
    r0, r1 = max(bottom, 0), min(bottom + whole, table.shape[0] - 1)
    c0, c1 = max(left, 0), min(left + whole, table.shape[1] - 1)
    if r0 >= r1 or c0 >= c1:
        return 0.0, 0.0, 0.0, 0.0
    share = 1.0 / whole**2
    worth = table[r1, c1, WORTH] - table[r0, c1, WORTH] - table[r1, c0, WORTH] + table[r0, c0, WORTH]
    unknown = (
        table[r1, c1, UNKNOWN] - table[r0, c1, UNKNOWN] - table[r1, c0, UNKNOWN] + table[r0, c0, UNKNOWN]
    )
    own = table[r1, c1, OWN] - table[r0, c1, OWN] - table[r1, c0, OWN] + table[r0, c0, OWN]
    inside = table[r1, c1, INSIDE] - table[r0, c1, INSIDE] - table[r1, c0, INSIDE] + table[r0, c0, INSIDE]
    return (
        math.sqrt(max(worth * share, 0.0)),
        math.sqrt(max(unknown * share, 0.0)),
        math.sqrt(max(own * share, 0.0)),
        inside * share,
    )


@kernel
def _view(table: Floats, trail: Floats, footprint: float) -> Floats:
    """Lengths are in cells. The aircraft heads along the rows, from the middle."""
    view = np.zeros((VIEW_LAYERS, VIEW_SIDE, VIEW_SIDE), np.float32)
    x, y, middle = trail[-1, 0], trail[-1, 1], VIEW_SIDE / 2
    east, north = heading_of(trail)
    for scale in range(len(VIEW_STEPS)):
        step = VIEW_STEPS[scale] * footprint
        for i in range(VIEW_SIDE):
            for j in range(VIEW_SIDE):
                left, ahead = (i + 0.5 - middle) * step, (j + 0.5 - middle) * step
                means = _box(table, x + ahead * east - left * north, y + ahead * north + left * east, step)
                for layer in range(LAYERS):
                    view[scale * LAYERS + layer, i, j] = means[layer]
        for age in range(1, min(TRAIL + 1, len(trail))):
            dx, dy = trail[-1 - age, 0] - x, trail[-1 - age, 1] - y
            row, column = (dy * east - dx * north) / step + middle, (dx * east + dy * north) / step + middle
            if 0 <= row < VIEW_SIDE and 0 <= column < VIEW_SIDE:
                view[LAYERS * len(VIEW_STEPS) + scale, int(row), int(column)] += 1 / age
    return view


@kernel
def _surroundings(
    table: Floats, x: float, y: float, east: float, north: float, size: float, out: Floats
) -> None:
    """40 samples: ahead of a move's end, to its left, behind it and to its right."""
    for scale in range(len(BOXES)):
        side = BOXES[scale] * size
        for quarter in range(4):
            means = _box(table, x + 0.7 * side * east, y + 0.7 * side * north, side)
            for layer in range(INSIDE):
                out[(scale * 4 + quarter) * INSIDE + layer] = means[layer]
            if scale == 1:
                out[36 + quarter] = means[INSIDE]
            east, north = -north, east


@kernel
def _describe(
    ground: Ground, trail_m: Floats, footprint_m: float, candidates: Candidates, spare_status: Floats
) -> tuple[Floats, Floats, Floats]:
    table, west_m, south_m, cell_m = ground
    poses, legal, footprints_m, gains, costs, rewards, spare_columns = candidates
    trail = np.empty((len(trail_m), 2))
    for i in range(len(trail)):
        trail[i, 0], trail[i, 1] = (trail_m[i, 0] - west_m) / cell_m, (trail_m[i, 1] - south_m) / cell_m
    x, y, footprint = trail[-1, 0], trail[-1, 1], footprint_m / cell_m
    east, north = heading_of(trail)

    best_rate, best_reward = 1e-9, -1e9
    for m in range(len(poses)):
        if legal[m]:
            best_rate, best_reward = max(best_rate, gains[m] / costs[m]), max(best_reward, rewards[m])
    moves = np.zeros((len(poses), MOVE_FEATURES), np.float32)
    for m in range(len(poses)):
        if not legal[m]:
            continue
        end_x, end_y = (poses[m, 0] - west_m) / cell_m, (poses[m, 1] - south_m) / cell_m
        length = math.sqrt((end_x - x) ** 2 + (end_y - y) ** 2)
        to_east, to_north = ((end_x - x) / length, (end_y - y) / length) if length > 1e-6 else (east, north)
        moves[m, 0] = 1.0
        moves[m, 1] = math.sqrt(max(gains[m], 0.0))
        moves[m, 2] = math.log(costs[m])
        moves[m, 3] = math.sqrt(max(gains[m], 0.0) / costs[m])
        moves[m, 4] = gains[m] / costs[m] / best_rate
        moves[m, 5] = math.asinh(4 * (rewards[m] - best_reward))
        moves[m, 6] = to_east * east + to_north * north
        moves[m, 7] = to_north * east - to_east * north
        moves[m, 8] = math.log1p(length / footprint)
        moves[m, 9] = math.log(footprints_m[m] / footprint_m)
        _surroundings(table, end_x, end_y, to_east, to_north, footprints_m[m] / cell_m, moves[m, 10:50])
        for column in range(spare_columns.shape[1]):
            moves[m, 50 + column] = spare_columns[m, column]

    status = np.zeros(STATUS, np.float32)
    for age in range(1, min(TRAIL + 1, len(trail))):
        dx, dy = (trail[-1 - age, 0] - x) / footprint, (trail[-1 - age, 1] - y) / footprint
        status[3 * age - 3] = math.asinh(dx * east + dy * north)
        status[3 * age - 2] = math.asinh(dy * east - dx * north)
        status[3 * age - 1] = math.asinh((trail_m[-1 - age, 2] - trail_m[-1, 2]) / footprint_m)
    for layer in range(INSIDE):
        status[3 * TRAIL + layer] = math.sqrt(max(table[-1, -1, layer], 0.0) / table[-1, -1, INSIDE])
    for i in range(len(spare_status)):
        status[3 * TRAIL + 3 + i] = spare_status[i]
    return _view(table, trail, footprint), moves, status
