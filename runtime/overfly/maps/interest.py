"""The hot-spot objective: from a Gaussian map and a threshold to the chance that each cell is interesting."""

import math
from abc import ABC, abstractmethod

import cv2
import numpy as np

from overfly.arrays import Floats, Mask
from overfly.maps.gaussian import GaussianMap
from overfly.maps.pooling import pool
from overfly.mission.grid import Grid
from overfly.mission.spec import Interest

USUAL_SHARE = 0.05  # of a field that is past a fixed threshold, assumed until the map knows better
USUAL_WEIGHT = 0.02  # that assumption counts as much as seeing this share of the field
NEIGHBOURHOOD_M = 12.0  # the scale on which unseen ground is guessed from seen ground


class Objective(ABC):
    def __init__(self, interest: Interest) -> None:
        self.sign = 1 if interest.above is not None or interest.highest_percent is not None else -1
        self._fixed = interest.above if self.sign > 0 else interest.below
        percent = interest.highest_percent if self.sign > 0 else interest.lowest_percent
        self._share = USUAL_SHARE if percent is None else percent / 100

    def threshold(self) -> float:
        """In the sensor's units. A percentile is NaN before any ground is seen."""
        if self._fixed is not None:
            return self._fixed
        samples = [self.sign * values.astype(np.float64) for values in self._samples() if values.size]
        return self.sign * min((float(np.quantile(s, 1 - self._share)) for s in samples), default=math.nan)

    @abstractmethod
    def _samples(self) -> list[Floats]:
        """Values that stand for the field. Of several samples' percentiles, the mildest counts."""

    @abstractmethod
    def chance(self) -> Floats:
        """float32 [row, column]; 0 outside the field."""


class HotSpots(Objective):
    """With a camera, a percentile is of the ground seen so far."""

    def __init__(self, interest: Interest, belief: GaussianMap) -> None:
        super().__init__(interest)
        self._belief = belief

    def _samples(self) -> list[Floats]:
        return [self._belief.sampled_values()]

    def chance(self) -> Floats:
        belief = self._belief
        chance = belief.chance_past(self.threshold(), self.sign)
        return guess_unseen(chance, np.isfinite(belief.seen_from_m), belief.inside, belief.grid, self._share)


def guess_unseen(chance: Floats, seen: Mask, inside: Mask, grid: Grid, share: float = USUAL_SHARE) -> Floats:
    """Fills in `chance`, which is 0 where unseen. Cells take after seen ones near them, or else after all."""
    cells, looked_at = int(np.count_nonzero(inside)), int(np.count_nonzero(seen))
    if looked_at == cells:
        return chance
    assumed = USUAL_WEIGHT * min(cells, 25_000)
    rate = float(chance.sum() + assumed * share) / (looked_at + assumed)
    block = max(1, round(NEIGHBOURHOOD_M / grid.cell_m))
    found, looked = (cv2.GaussianBlur(pool(layer, block), (5, 5), 1) / block**2 for layer in (chance, seen))
    guess = cv2.resize((found + 0.05 * rate) / (looked + 0.05), None, fx=block, fy=block)
    np.copyto(chance, guess[: grid.rows, : grid.columns], where=inside & ~seen)
    return chance
