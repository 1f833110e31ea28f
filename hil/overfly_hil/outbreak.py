"""Disease that spreads from plant to plant, by the rules of the Waterberry Farms benchmark."""

import numpy as np

from overfly.arrays import Mask

SIDE = 31
INFECTIOUS_DAYS = 5
ESCAPE = 0.75  # the chance of not catching it from one neighbour in a day


def spread(draw: np.random.Generator, first: Mask, days: int) -> Mask:
    """[row, column]: what is infected or destroyed, that long after the cells `first` fell ill."""
    ill_since = np.where(first, 0, np.inf)
    for day in range(1, days + 1):
        ill = np.pad(np.isfinite(ill_since) & (day - ill_since <= INFECTIOUS_DAYS), 1).astype(int)
        edges = ill[:-2, 1:-1] + ill[2:, 1:-1] + ill[1:-1, :-2] + ill[1:-1, 2:]
        corners = ill[:-2, :-2] + ill[:-2, 2:] + ill[2:, :-2] + ill[2:, 2:]
        caught = draw.random(first.shape) >= ESCAPE ** (edges + corners // 2)
        ill_since[caught & np.isinf(ill_since)] = day
    return np.isfinite(ill_since)


def disease_field(draw: np.random.Generator, outbreaks: int, days: int) -> Mask:
    first = np.zeros((SIDE, SIDE), bool)
    first.flat[draw.choice(first.size, outbreaks, replace=False)] = True
    return spread(draw, first, days)
