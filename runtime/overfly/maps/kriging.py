"""A Gaussian process made local: each tile of cells is predicted from only the stations nearest to it.

A station is the mean of the readings in one square of a lattice, so they cannot crowd. The kernel is
exponential, with a nugget for noise and for detail finer than the stations.
"""

import math
from typing import NamedTuple

import numpy as np

from overfly.arrays import Floats, Ints, kernel

X, Y, VALUE, COUNT = range(4)  # of a station; x and y are in cells, from the first cell's centre
NEIGHBOURS = 20
REACH = 5  # tiles
BESIDE = np.array(
    [(0, 1), (1, 0), (1, 1), (1, -1), (0, 2), (2, 0), (2, 1), (1, 2), (2, -1), (1, -2), (0, 4), (4, 0)]
)
FITTED = 600  # stations that a fit looks at, however many there are

# A cell's mean is PULL + (1 - WEIGHT) · the prior's mean, and its variance LEFT · the prior's. So a new
# estimate of those two needs no new prediction.
PULL, WEIGHT, LEFT = range(3)


class Model(NamedTuple):
    mean: float
    spread: float
    length: float  # in cells
    nugget: float  # share of the variance


def fit(stations: Floats, lattice: Ints, tile: int) -> Model:
    """From [station, 4] in the order flown. A survey dwells on hot spots, so crowded stations weigh less."""
    chosen = np.arange(0, len(stations), 1 + len(stations) // FITTED)
    place, value = stations[chosen, :VALUE], stations[chosen, VALUE]
    blocks = np.floor(place / (REACH * tile)) @ (1, 2**20)
    _, block, crowd = np.unique(blocks, return_inverse=True, return_counts=True)
    weight = 1 / np.maximum(crowd[block], 0.2 * crowd.max())
    mean = float(np.average(value, weights=weight))
    spread = max(math.sqrt(np.average((value - mean) ** 2, weights=weight)), 1e-6 * abs(mean), 1e-12)
    if len(stations) < 16:
        return Model(mean, spread, float(tile), 0.3)

    # The semivariogram, between stations that were flown 1, 2, 4 ... apart, and between neighbouring lines:
    # a field with stripes along the lines looks smooth on any one of them.
    squares = (2 * (place[:, None, ::-1] + 0.5) // tile).astype(int) + BESIDE
    rows, columns = np.clip(squares, 0, np.array(lattice.shape) - 1).transpose(2, 0, 1)
    other = np.hstack([chosen[:, None] - 2 ** np.arange(6), lattice[rows, columns]])
    paired = (other >= 0) & (other != chosen[:, None])
    step = stations[chosen, None] - stations[np.maximum(other, 0)]
    apart = np.hypot(step[..., X], step[..., Y])[paired]
    half_square = 0.5 * (step[..., VALUE][paired] / spread) ** 2
    band = np.log2(np.maximum(4 * apart / tile, 1)).astype(int)
    pairs = np.bincount(band)
    lag, found = (np.bincount(band, part)[pairs > 0] / pairs[pairs > 0] for part in (apart, half_square))
    lengths, nuggets = tile * np.geomspace(0.25, 40, 24), np.geomspace(0.005, 0.8, 16)
    expected = 1 - (1 - nuggets[:, None]) * np.exp(-lag / lengths[:, None, None])
    misfit = np.log(expected / np.clip(found, 1e-3, 1)) ** 2 @ (pairs[pairs > 0] / np.sqrt(lag + tile))
    length, nugget = np.unravel_index(misfit.argmin(), misfit.shape)
    return Model(mean, spread, float(lengths[length]), float(nuggets[nugget]))


@kernel
def _nearest(stations: Floats, lattice: Ints, row: int, column: int, x: float, y: float) -> Ints:
    """The stations nearest to (x, y) in the tile at (row, column). The lattice has four squares to a tile."""
    found = lattice[
        max(2 * (row - REACH), 0) : 2 * (row + REACH + 1),
        max(2 * (column - REACH), 0) : 2 * (column + REACH + 1),
    ]
    near, away2, count = np.empty(NEIGHBOURS + 1, np.int32), np.empty(NEIGHBOURS + 1), 0
    for line in found:
        for index in line:
            if index >= 0:
                at, distance2 = count, (stations[index, X] - x) ** 2 + (stations[index, Y] - y) ** 2
                while at and away2[at - 1] > distance2:
                    near[at], away2[at] = near[at - 1], away2[at - 1]
                    at -= 1
                near[at], away2[at], count = index, distance2, min(count + 1, NEIGHBOURS)
    return near[:count]


@kernel
def _whiten(lower: Floats, vector: Floats, count: int) -> float:
    """Forward substitution in place. Returns the result's squared length."""
    total = 0.0
    for i in range(count):
        rest = vector[i]
        for j in range(i):
            rest -= lower[i, j] * vector[j]
        vector[i] = rest / lower[i, i]
        total += vector[i] ** 2
    return total


@kernel
def _correlate(stations: Floats, near: Ints, x: float, y: float, model: Model, out: Floats) -> None:
    for i, index in enumerate(near):
        apart = math.sqrt((stations[index, X] - x) ** 2 + (stations[index, Y] - y) ** 2)
        out[i] = (1 - model.nugget) * math.exp(-apart / model.length)


@kernel
def predict(layers: Floats, tiles: Ints, tile: int, stations: Floats, lattice: Ints, model: Model) -> None:
    """Write [layer, row, column] in each of `tiles` [n, (row, column)], which are `tile` cells wide."""
    _, rows, columns = layers.shape
    lower, shared = np.empty((NEIGHBOURS, NEIGHBOURS)), np.empty(NEIGHBOURS)
    for row, column in tiles:
        near = _nearest(stations, lattice, row, column, (column + 0.5) * tile - 0.5, (row + 0.5) * tile - 0.5)
        count = len(near)
        values, ones = np.empty(count), np.ones(count)
        for i, index in enumerate(near):
            _correlate(stations, near[:i], stations[index, X], stations[index, Y], model, lower[i])
            lower[i, i] = math.sqrt(1 - _whiten(lower, lower[i], i))
            values[i] = stations[index, VALUE]
        _whiten(lower, values, count)
        _whiten(lower, ones, count)
        for r in range(row * tile, min((row + 1) * tile, rows)):
            for c in range(column * tile, min((column + 1) * tile, columns)):
                _correlate(stations, near, float(c), float(r), model, shared)
                layers[LEFT, r, c] = 1 - _whiten(lower, shared, count)
                pull = weight = 0.0
                for i in range(count):
                    pull += shared[i] * values[i]
                    weight += shared[i] * ones[i]
                layers[PULL, r, c], layers[WEIGHT, r, c] = pull, weight
