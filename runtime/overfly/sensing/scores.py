"""How unsure a network is of each pixel, and how new the pixel is to it (thesis, sections 6.1 and 7.1).

Scores are in nats, and are not normalised. Classes lie along the third axis from the end, so that one image
[class, row, column] and a batch of them take the same code.
"""

import cv2
import numpy as np

from overfly.arrays import Floats, Ints

TINY = 1e-8  # inside the logarithm, as the thesis's code has it
TINY_SHARE = 1e-6
NEIGHBOURS = 20
SIMILARITIES = 2**22  # held at once


def entropy(probabilities: Floats) -> Floats:
    """[..., class, row, column] to [..., row, column]."""
    return np.asarray(-(probabilities * np.log(probabilities + TINY)).sum(axis=-3))


def mutual_information(samples: Floats) -> Floats:
    """[..., sample, class, row, column] to [..., row, column]: how far the samples disagree."""
    return np.asarray(entropy(samples.mean(axis=-4)) - entropy(samples).mean(axis=-3))


def unit_vectors(vectors: Floats) -> Floats:
    """[vector, feature], as float32. A zero vector stays zero, and so is unlike everything."""
    vectors = np.asarray(vectors, np.float32)
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), TINY))


def novelty(latent: Floats, training: Floats, neighbours: int = NEIGHBOURS) -> Floats:
    """[feature, row, column] to [row, column]: the mean cosine distance to the nearest training vectors.

    `training` is [vector, feature]. With none, nothing is novel.
    """
    if len(training) == 0:
        return np.zeros(latent.shape[1:], np.float32)
    seen, known = unit_vectors(latent.reshape(len(latent), -1).T), unit_vectors(training)
    count, alike = min(neighbours, len(known)), []
    for part in np.array_split(seen, 1 + len(seen) * len(known) // SIMILARITIES):
        cosines = known @ part.T
        nearest = cosines.max(0, keepdims=True) if count == 1 else np.partition(cosines, -count, 0)[-count:]
        alike.append(nearest.mean(axis=0))
    return np.asarray(np.maximum(1 - np.concatenate(alike), 0).reshape(latent.shape[1:]))


def region_impurity(predicted: Ints, classes: int, radius_px: int = 1) -> Floats:
    """[row, column]: the entropy of the classes predicted around each pixel, inside the image."""
    window = (2 * radius_px + 1,) * 2
    present = (np.asarray(predicted == index, np.float32) for index in range(classes))
    counts = np.stack(
        [cv2.boxFilter(one, -1, window, normalize=False, borderType=cv2.BORDER_CONSTANT) for one in present]
    )
    shares = counts / np.maximum(counts.sum(axis=0), 1)
    return np.asarray(-(shares * np.log(shares + TINY_SHARE)).sum(axis=0))
