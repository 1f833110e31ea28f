"""The normal distribution's tail, over rasters."""

import math

import numpy as np

from overfly.arrays import Floats, kernel


def chance_above(mean: Floats, std: Floats, threshold: float) -> Floats:
    """The probability of `threshold` or more (thesis, Eq. 5.7)."""
    means, stds = (np.ascontiguousarray(layer, np.float64).ravel() for layer in (mean, std))
    return _chance_above(means, stds, float(threshold)).reshape(mean.shape)


@kernel
def _chance_above(mean: Floats, std: Floats, threshold: float) -> Floats:
    chance = np.empty(len(mean))
    for i in range(len(mean)):
        short = threshold - mean[i]
        chance[i] = 0.5 * math.erfc(short / (std[i] * math.sqrt(2))) if std[i] > 0 else short <= 0
    return chance
