"""LAIP's baselines, which fix their path before they start. Paths are [reading, (row, column)]."""

import math
from itertools import cycle

import numpy as np

from overfly.arrays import Floats, Ints
from overfly_hil.outbreak import SIDE

EDGE = SIDE - 1


def lawnmower(readings: int, winds: int | None = None) -> Ints:
    """The fixed-budget lawnmower: by default, the most winds, of two rows each, that fit."""
    winds = winds or min(max(readings // (2 * EDGE) - 1, 1), EDGE // 2)
    # Summed wind by wind, as in Waterberry Farms: rounding decides which cells some rows read.
    rows = (np.cumsum([0, *[EDGE / winds] * winds])[:, None] + [0, EDGE / winds / 2]).ravel()[:-1]
    corners = [(row, end) for i, row in enumerate(rows) for end in ((EDGE, 0) if i % 2 else (0, EDGE))]
    return _read_along(np.array(corners), readings)


def limited_random(draw: np.random.Generator, readings: int, nearest_next: bool) -> Ints:
    """Grid-limited randomness: a random point in each square of the finest grid whose tour fits."""
    for across in range(max(readings // EDGE + 2, 2), 1, -1):
        squares = np.indices((across, across)).transpose(1, 2, 0)
        squares[1::2] = squares[1::2, ::-1].copy()
        points = np.vstack([(0, 0), (squares.reshape(-1, 2) + draw.random((across**2, 2))) * SIDE / across])
        for i in range(1, len(points) if nearest_next else 0):
            nearest = i + np.linalg.norm(points[i:] - points[i - 1], axis=1).argmin()
            points[[i, nearest]] = points[[nearest, i]]
        if np.ceil(np.linalg.norm(np.diff(points, axis=0), axis=1)).sum() < readings:
            break
    return _read_along(points, readings)


def _read_along(waypoints: Floats, readings: int) -> Ints:
    """As in Waterberry Farms: a step goes a cell's length or to the waypoint, and a finished path repeats."""
    here, places = waypoints[0], [waypoints[0]]
    for waypoint in cycle(waypoints):
        length = math.dist(here, waypoint)
        places += [here + (waypoint - here) / length * gone for gone in range(1, math.ceil(length))]
        places += [waypoint] * (length > 0)
        here = waypoint
        if len(places) >= readings:
            break
    return np.minimum(np.array(places[:readings]).astype(int), EDGE)
