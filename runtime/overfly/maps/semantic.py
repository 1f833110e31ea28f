"""The layers of the thesis's semantic map (section 6.1): classes in log odds, and running means of scores.

A look is a patch of cells, and costs no more than its patch. The thesis's rule for classes takes every look
as independent, which suits images that lie far apart. Video needs `cover.CoverMap`.
"""

import numpy as np

from overfly.arrays import Floats, Mask

LEAST_PROBABILITY = 1e-6


def window(row: int, column: int, shape: tuple[int, ...]) -> tuple[slice, slice]:
    """The cells of a patch whose first is at this row and column."""
    return slice(row, row + shape[-2]), slice(column, column + shape[-1])


def _logit(probability: Floats) -> Floats:
    return np.asarray(np.log(probability / (1 - probability)))


class LogOdds:
    """An occupancy grid for each class."""

    def __init__(self, classes: int, shape: tuple[int, int]) -> None:
        self._prior = _logit(np.array(1 / classes))
        self.log_odds = np.full((classes, *shape), self._prior)  # [class, row, column]

    def fuse(self, row: int, column: int, probabilities: Floats) -> None:
        clipped = np.clip(probabilities.astype(float), LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
        rows, columns = window(row, column, clipped.shape)
        self.log_odds[:, rows, columns] += _logit(clipped / clipped.sum(axis=0)) - self._prior

    def probabilities(self) -> Floats:
        """Each class against the rest, so they need not sum to 1."""
        return np.asarray(np.exp(-np.logaddexp(0, -self.log_odds)))


class ScoreLayers:
    """What the network does not know, and how often it has been shown. Arrays are [row, column]."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.hits = np.zeros(shape, np.int32)  # frames
        self.training = np.zeros(shape, np.int32)  # images kept, which can be labelled
        self.uncertainty = np.zeros(shape, np.float32)  # the means over the hits
        self.novelty = np.zeros(shape, np.float32)

    def fuse(self, row: int, column: int, uncertainty: Floats, novelty: Floats, hit: Mask) -> None:
        cells = window(row, column, hit.shape)
        self.hits[cells] += hit
        share = hit / np.maximum(self.hits[cells], 1).astype(np.float32)
        for mean, score in ((self.uncertainty[cells], uncertainty), (self.novelty[cells], novelty)):
            mean += share * (score - mean)

    def count_image(self, row: int, column: int, shown: Mask) -> None:
        self.training[window(row, column, shown.shape)] += shown

    def by_name(self) -> dict[str, Floats]:
        """Copies. A score is NaN where there was no hit."""
        unseen = np.where(self.hits > 0, np.float32(0), np.float32(np.nan))
        return {
            "uncertainty": self.uncertainty + unseen,
            "novelty": self.novelty + unseen,
            "hits": self.hits.astype(np.float32),
            "training": self.training.astype(np.float32),
        }
