"""The ground that a leg sweeps, and what it is worth."""

import math
from typing import NamedTuple

import numpy as np

from overfly.arrays import Floats, Ints, kernel


class Ground(NamedTuple):
    """A raster of what each cell would gain from being seen, and how a camera sees it."""

    worth: Floats  # [row, column] float32
    west_m: float
    south_m: float
    cell_m: float
    across: float  # half the footprint's width, per metre of height
    along: float  # half its length
    ceiling_m: float  # a leg that goes higher gains nothing
    side_margin_m: float  # the aircraft may be this far off its line
    end_margin_m: float  # and turns this far short of a waypoint


@kernel
def sweep(ground: Ground, looks: Ints, points: Floats, a: int, b: int, change: int) -> float:
    """Add (`change` 1) or take away (-1) the leg from a to b in `looks`, which counts legs over each cell.

    Returns the change in the worth of the cells that some leg sees, or with a `change` of 0, what adding the
    leg would gain. The swath is a trapezium, since it widens with height.
    """
    if max(points[a, 2], points[b, 2]) > ground.ceiling_m:
        return 0.0
    if (points[a, 0], points[a, 1]) > (points[b, 0], points[b, 1]):
        a, b = b, a  # a reversed leg must cover the very same cells, rounding included
    scale = 1 / ground.cell_m
    ax, ay = (points[a, 0] - ground.west_m) * scale - 0.5, (points[a, 1] - ground.south_m) * scale - 0.5
    dx, dy = (points[b, 0] - points[a, 0]) * scale, (points[b, 1] - points[a, 1]) * scale
    length = math.sqrt(dx * dx + dy * dy)
    if length < 1e-6:
        return 0.0
    ux, uy = dx / length, dy / length
    half_a = (ground.across * points[a, 2] - ground.side_margin_m) * scale
    half_b = (ground.across * points[b, 2] - ground.side_margin_m) * scale
    before = max(ground.along * points[a, 2] - ground.end_margin_m, 0.0) * scale
    beyond = max(ground.along * points[b, 2] - ground.end_margin_m, 0.0) * scale
    widening = (half_b - half_a) / (before + length + beyond)
    half = half_a + widening * before
    sides = (
        _side(-ux, -uy, before),
        _side(ux, uy, length + beyond),
        _side(-uy - widening * ux, ux - widening * uy, half),
        _side(uy - widening * ux, -ux - widening * uy, half),
    )
    y0, y1 = ay - before * uy, ay + (length + beyond) * uy
    lowest, highest = min(y0 - half_a * ux, y1 - half_b * ux), max(y0 + half_a * ux, y1 + half_b * ux)
    rows, columns = looks.shape
    alone = 0 if change >= 0 else 1
    gained = np.float32(0.0)
    for row in range(max(0, math.ceil(lowest)), min(rows, math.floor(highest) + 1)):
        left, right = -ax, columns - 1 - ax
        for bounds_right, x_at_zero, slope in sides:
            x = x_at_zero + slope * (row - ay)
            if bounds_right:
                right = min(right, x)
            else:
                left = max(left, x)
        if left <= right:
            for column in range(np.uint64(int(left + ax + 0.9999)), np.uint64(int(right + ax + 1))):
                count = looks[np.uint64(row), column]
                gained += ground.worth[np.uint64(row), column] * np.float32(count == alone)
                looks[np.uint64(row), column] = count + change
    return float(gained) if change >= 0 else -float(gained)


@kernel
def _side(nx: float, ny: float, limit: float) -> tuple[bool, float, float]:
    """The half plane nx·x + ny·y ≤ limit, as a bound on x that is linear in y."""
    nx = nx if abs(nx) > 1e-9 else 1e-9
    return nx > 0, limit / nx, -ny / nx
