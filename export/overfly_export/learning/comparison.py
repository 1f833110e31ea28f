"""The old model against the new, on labels that neither has learnt from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from overfly.sensing.segmenter import Segmenter
from overfly_export.learning.selection import likeliest
from overfly_export.segmenter.examples import Example
from overfly_hil.class_score import confusion_counts, iou

FEW_LABELS = 100  # with fewer, a few points of mIoU are chance


class Comparison(NamedTuple):
    """IoUs are of the classes that the held labels hold, so that both means are over the same ones."""

    place: str
    earlier: bool  # a flight that only the old model's manifest names
    labels: int  # pixels
    old: dict[str, float]
    new: dict[str, float]

    @property
    def mious(self) -> tuple[float, float]:
        """The old and the new, as they are printed."""
        old, new = (round(float(np.mean(list(ious.values()))), 3) for ious in (self.old, self.new))
        return old, new

    @property
    def worse(self) -> bool:
        return bool(self.labels) and self.mious[1] < self.mious[0]


def compare(place: str, earlier: bool, held: Sequence[Example], old: Segmenter, new: Segmenter) -> Comparison:
    """The labels follow the new model's classes, which include the old one's."""
    classes, ious = new.classes, []
    for segmenter in (old, new):
        numbers = np.array([classes.index(name) for name in segmenter.classes])
        counts = np.zeros((len(classes),) * 2, np.int64)
        for example in held:
            predicted = likeliest(segmenter(example.image).probabilities, example.labels.shape)
            counts += confusion_counts(example.labels, numbers[predicted], len(classes))
        ious.append({classes[kind]: float(iou(counts)[kind]) for kind in np.flatnonzero(counts.any(axis=1))})
    return Comparison(place, earlier, int(counts.sum()), *ious)
