"""Examines a network on labelled tiles, and calibrates it.

The network runs once, and its samples' logits are kept at a fixed choice of labelled pixels. Any temperature,
and any smaller number of passes or members, can then be marked from those alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from overfly.arrays import Floats
from overfly_export.segmenter.network import Network, agreed, entropy, normalised
from overfly_export.segmenter.sampler import Crop
from overfly_hil.class_score import confusion_counts
from overfly_hil.scene import UNLABELLED

MOST_PIXELS = 400_000
CALIBRATION_PIXELS = 20_000
TEMPERATURES = np.geomspace(0.25, 4, 29)
BINS = 15


@dataclass(frozen=True)
class Marks:
    counts: NDArray[np.int64]  # [true class, predicted class]
    calibration_error: float
    auroc: float  # of the network's uncertainty, for telling wrong pixels from right ones
    entropy_auroc: float


@dataclass(frozen=True)
class Answers:
    logits: Tensor  # [sample, class, pixel]
    truth: Tensor  # [pixel]

    @classmethod
    @torch.inference_mode()
    def of(cls, network: Network, tiles: Sequence[Crop]) -> "Answers":
        rng, logits, truth = np.random.default_rng(0), [], []
        kept = MOST_PIXELS / sum(np.count_nonzero(tile.labels != UNLABELLED) for tile in tiles)
        for tile in tiles:
            rows, columns = np.nonzero((tile.labels != UNLABELLED) & (rng.random(tile.labels.shape) < kept))
            samples, _ = network.samples(torch.from_numpy(normalised(tile.image[None])))
            logits.append(samples[:, :, rows // network.stride, columns // network.stride])
            truth.append(torch.from_numpy(tile.labels[rows, columns]))
        return cls(torch.cat(logits, 2), torch.cat(truth).long())

    @classmethod
    def joined(cls, parts: Sequence["Answers"]) -> "Answers":
        return cls(torch.cat([part.logits for part in parts], 2), torch.cat([part.truth for part in parts]))

    def first(self, samples: int) -> "Answers":
        return Answers(self.logits[:samples], self.truth)

    def temperature(self) -> float:
        """The one at which confidence best matches accuracy."""
        step = max(len(self.truth) // CALIBRATION_PIXELS, 1)
        logits, truth = self.logits[..., ::step].contiguous(), self.truth[::step]

        def error(temperature: float) -> float:
            confidence, predicted = (logits / temperature).softmax(1).mean(0).max(0)
            return calibration_error(confidence.numpy(), (predicted == truth).numpy())

        return float(min(TEMPERATURES, key=error))

    def counts(self, temperature: float) -> NDArray[np.int64]:
        predicted = (self.logits / temperature).softmax(1).mean(0).max(0).indices
        return confusion_counts(self.truth.numpy(), predicted.numpy(), self.logits.shape[1])

    def marks(self, temperature: float) -> Marks:
        """Entropy stands in for the uncertainty of a single sample, as it does in flight."""
        probabilities, information = agreed(self.logits / temperature)
        confidence, predicted = probabilities[0].max(0)
        wrong = (predicted != self.truth).numpy()
        by_entropy = auroc(entropy(probabilities).numpy().ravel(), wrong)
        return Marks(
            self.counts(temperature),
            calibration_error(confidence.numpy(), ~wrong),
            auroc(information.numpy().ravel(), wrong) if len(self.logits) > 1 else by_entropy,
            by_entropy,
        )


def calibration_error(confidence: Floats, right: NDArray[np.bool_]) -> float:
    """The mean gap between confidence and accuracy, in bins of equal width (Guo et al. 2017)."""
    bins = np.minimum(confidence * BINS, BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(right))


def auroc(scores: Floats, positive: NDArray[np.bool_]) -> float:
    """The chance that a positive scores above a negative, with ties as half; NaN without both."""
    if positive.all() or not positive.any():
        return float("nan")
    negatives, positives = np.sort(scores[~positive]), np.sort(scores[positive])
    below = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return float(below.mean() / 2 / len(negatives))
