"""A class map against the truth, beside the single frames that it was fused from.

All are judged on the same cells and averaged over the same classes, so what differs is the gain from fusion.
A frame is held only to the cells that it had mostly in view.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from overfly.arrays import Floats, Mask
from overfly.sensing.observation import ClassObservation

MOSTLY_IN_VIEW = 128  # of 255


def confusion_counts(truth: NDArray[Any], predicted: NDArray[Any], classes: int) -> NDArray[np.int64]:
    """[true class, predicted class]. Whatever is no class on either side, such as 255, is left out."""
    both = (truth >= 0) & (truth < classes) & (predicted >= 0) & (predicted < classes)
    pairs = truth[both].astype(np.int64) * classes + predicted[both].astype(np.int64)
    return np.bincount(pairs, minlength=classes**2).reshape(classes, classes)


def iou(counts: NDArray[Any]) -> Floats:
    """[class]: intersection over union; NaN for a class that is neither present nor predicted."""
    union = counts.sum(axis=0) + counts.sum(axis=1) - counts.diagonal()
    return counts.diagonal() / np.where(union > 0, union, np.nan)


def miou(counts: NDArray[Any]) -> float:
    """The mean IoU of the classes that are present or predicted; NaN if nothing was counted."""
    return float(np.nanmean(iou(counts))) if counts.any() else math.nan


def commonest_class(shares: Floats, indices: list[int]) -> Floats:
    """[grid] in the model's order, from the world's `shares` and the model's `indices` among them.

    A class that the model lacks is one past its last, and a cell with no label is NaN.
    """
    renumbered = np.full(len(shares), len(indices), np.float32)
    renumbered[indices] = np.arange(len(indices))
    return np.array([renumbered[row.argmax(axis=0)] + 0 * row[0] for row in shares.swapaxes(0, 1)])


def class_scores(
    mapped: Floats,
    looks: Iterable[ClassObservation],
    truth: Floats,
    inside: Mask,
    classes: tuple[str, ...],
    cell_m: float,
) -> dict[str, Any]:
    """`mapped` and `truth` are classes on the grid, or NaN."""
    votes = np.zeros((len(classes), *truth.shape), np.float32)
    closest, closest_m = (np.full(truth.shape, unset, np.float32) for unset in (np.nan, np.inf))
    for look in looks:
        rows, columns = np.nonzero(look.cover >= MOSTLY_IN_VIEW)
        said = look.shares.argmax(axis=0)[rows, columns]
        rows, columns = rows + look.row, columns + look.column
        votes[said, rows, columns] += 1
        lower = look.pose.height_m < closest_m[rows, columns]
        closest[rows[lower], columns[lower]] = said[lower]
        closest_m[rows[lower], columns[lower]] = look.pose.height_m

    scored = inside & np.isfinite(truth + mapped + closest)
    true, count = truth[scored].astype(int), len(classes) + 1
    frames = np.zeros((count, count))
    total = votes.sum(axis=0)[scored]
    for said_class, given in enumerate(votes):
        frames[:, said_class] = np.bincount(true, given[scored] / total, count)
    return {
        "scored_m2": round(np.count_nonzero(scored) * cell_m**2, 2),
        **_by_name("", confusion_counts(true, mapped[scored], count), classes),
        **_by_name("frame_", frames, classes),
        **_by_name("closest_frame_", confusion_counts(true, closest[scored], count), classes),
    }


def _by_name(prefix: str, counts: NDArray[Any], classes: tuple[str, ...]) -> dict[str, Any]:
    overlap, present = iou(counts)[:-1], counts[:-1].sum(axis=1) > 0
    return {
        f"{prefix}miou": float(overlap[present].mean()) if present.any() else None,
        f"{prefix}iou": {name: float(overlap[k]) if present[k] else None for k, name in enumerate(classes)},
    }
