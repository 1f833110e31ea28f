"""What the field is like in general, estimated from the cells seen so far."""

import math
from dataclasses import dataclass

import numpy as np

from overfly.arrays import Floats, Ints, kernel


@dataclass(frozen=True)
class Prior:
    """A stationary Gaussian process with an exponential kernel, in the sensor's units."""

    mean: float
    spread: float  # standard deviation
    length_m: float  # the distance at which correlation has fallen to 1/e
    slope_per_m: float  # root mean square change between neighbouring cells


def estimate_prior(values: Floats, sample: Ints, cell_m: float, noise: float) -> Prior:
    """`values` is [row, column] with NaN where unseen; `sample` holds the flat indices of some seen cells."""
    seen = values.ravel()[sample].astype(np.float64)
    mean = float(seen.mean())
    # A featureless field still has a scale, set by the sensor's noise or else by rounding.
    spread = max(float(seen.std()), noise, 1e-5 * abs(mean), 1e-12)
    near = _semivariance(values, sample, 1)
    lag, reached = 1, near
    while reached < (1 - 1 / math.e) * spread**2 and lag < max(values.shape):
        farther = _semivariance(values, sample, 2 * lag)
        if math.isnan(farther):
            break
        lag, reached = 2 * lag, farther
    correlation = min(max(1 - reached / spread**2, 0.05), 0.6) if math.isfinite(reached) else 0.05
    slope = math.sqrt(2 * near) if near > 0 else spread
    return Prior(mean, spread, -lag * cell_m / math.log(correlation), slope / cell_m)


def grain(values: Floats, sample: Ints) -> float:
    """How rough the ground is from cell to cell: 0.25 if it is smooth, 0.5 if Brownian, 1 if white noise."""
    near, farther = (_semivariance(values, sample, lag) for lag in (1, 2))
    return min(max(near / farther, 0.25), 1.0) if near > 0 and farther > 0 else 0.5


@kernel
def _semivariance(values: Floats, sample: Ints, lag: int) -> float:
    """Half the mean squared difference between seen cells `lag` apart; NaN if there is no such pair."""
    rows, columns = values.shape
    total, pairs = 0.0, 0
    for index in sample:
        row, column = index // columns, index % columns
        for other_row, other_column in ((row + lag, column), (row, column + lag)):
            if other_row < rows and other_column < columns and not np.isnan(values[other_row, other_column]):
                total += (values[other_row, other_column] - values[row, column]) ** 2
                pairs += 1
    return total / (2 * pairs) if pairs else np.nan
