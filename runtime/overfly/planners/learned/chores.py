"""How long the interest that is left will take, estimated by counting boxes.

A tour is about as long as the sides of all the boxes that it must enter, summed over boxes of every size. So
a straggler left in a corner keeps that whole corner's cost alive, and clearing it is rewarded at once, not
minutes later when the aircraft would have had to come back.
"""

import math

import numpy as np

from overfly.arrays import Floats, kernel

CROSSING = 0.8  # of its side, to inspect a box of the smallest size, which is two tiles wide
ENTERING = 0.5  # of its side, to visit a larger one
SHIFTS = (0, 5, 10)  # of the boxes, in tiles; a mean over these hides where their edges fall
FORGO, VISIT = range(2)


@kernel
def count_boxes(worth: Floats, price_s: float, tile_s: float) -> tuple[Floats, float]:
    """The boxes over `worth` [tile row, tile column], and the estimate in seconds.

    Boxes are [shift, row, column, (FORGO, VISIT)]: the seconds that a box's worth comes to at `price_s`, and
    those to do what is inside it. Each size lies to the right of the one before.
    """
    rows, columns = _shape(worth)
    boxes, total_s = np.zeros((len(SHIFTS), rows, 2 * columns + 32, 2)), 0.0
    for layout, shift in enumerate(SHIFTS):
        for row in range(worth.shape[0]):
            for column in range(worth.shape[1]):
                boxes[layout, (row + shift) // 2, (column + shift) // 2, FORGO] += (
                    price_s * worth[row, column]
                )
        (rows, columns), left, level = _shape(worth), 0, 0
        while rows * columns > 1:
            for row in range(rows):
                for column in range(columns):
                    forgo_s, visit_s = boxes[layout, row, left + column]
                    if forgo_s > 0:
                        larger = boxes[layout, row // 2, left + columns + column // 2]
                        larger[FORGO] += forgo_s
                        larger[VISIT] += _cost_s(forgo_s, visit_s, level, tile_s)
            rows, columns, left, level = (rows + 1) // 2, (columns + 1) // 2, left + columns, level + 1
        total_s += boxes[layout, 0, left, VISIT]
    return boxes, total_s / len(SHIFTS)


@kernel
def relief_s(worth: Floats, boxes: Floats, tile_s: float, leg: Floats, gain_s: float) -> float:
    """About how far the estimate falls if `gain_s` is taken from under a leg, [2, (x, y)] in tiles."""
    samples = 2 + int(math.hypot(leg[1, 0] - leg[0, 0], leg[1, 1] - leg[0, 1]))
    places, falls = np.empty((samples, 2), np.int64), np.empty((samples, 2))
    total_s = 0.0
    for layout, shift in enumerate(SHIFTS):
        (rows, columns), count = _shape(worth), 0
        for sample in range(samples):
            along = sample / (samples - 1)
            row = min(max(int(leg[0, 1] + along * (leg[1, 1] - leg[0, 1]) + shift) // 2, 0), rows - 1)
            column = min(max(int(leg[0, 0] + along * (leg[1, 0] - leg[0, 0]) + shift) // 2, 0), columns - 1)
            if count == 0 or row != places[count - 1, 0] or column != places[count - 1, 1]:
                places[count, 0], places[count, 1] = row, column
                falls[count, FORGO], falls[count, VISIT] = boxes[layout, row, column, FORGO], 0.0
                count += 1
        falls[:count, FORGO] *= min(gain_s / (falls[:count, FORGO].sum() + 1e-9), 1.0)
        left = level = 0
        while rows * columns > 1:
            kept = 0  # a straight leg never comes back to a box, so the parts of one follow each other
            for i in range(count):
                row, column, taken_s = places[i, 0], places[i, 1], falls[i, FORGO]
                forgo_s, visit_s = boxes[layout, row, left + column]
                fall_s = _cost_s(forgo_s, visit_s, level, tile_s)
                fall_s -= _cost_s(forgo_s - taken_s, visit_s - falls[i, VISIT], level, tile_s)
                if kept == 0 or row // 2 != places[kept - 1, 0] or column // 2 != places[kept - 1, 1]:
                    places[kept, 0], places[kept, 1], falls[kept] = row // 2, column // 2, 0.0
                    kept += 1
                falls[kept - 1, FORGO] += taken_s
                falls[kept - 1, VISIT] += fall_s
            rows, columns, left, level = (rows + 1) // 2, (columns + 1) // 2, left + columns, level + 1
            count = kept
        total_s += falls[0, VISIT]
    return total_s / len(SHIFTS)


@kernel
def _shape(worth: Floats) -> tuple[int, int]:
    """Of the smallest boxes."""
    return (worth.shape[0] + SHIFTS[-1] + 1) // 2, (worth.shape[1] + SHIFTS[-1] + 1) // 2


@kernel
def _cost_s(forgo_s: float, inside_s: float, level: int, tile_s: float) -> float:
    """A smooth minimum of going without a box, and doing it."""
    visit_s = inside_s + (ENTERING if level else CROSSING) * (2 << level) * tile_s
    return forgo_s * visit_s / math.sqrt(forgo_s**2 + visit_s**2)
