"""From images and every kind of label to a `Lesson`'s examples. Retraining and the benchmark share it."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from overfly.arrays import Ints, Mask, Picture
from overfly.sensing.posed import PosedImage
from overfly_export.learning.label_set import Answer
from overfly_export.learning.spread import spread
from overfly_export.learning.views import Labels, View
from overfly_export.segmenter.examples import Example
from overfly_hil.scene import UNLABELLED

PSEUDO_WEIGHT = 0.3


@dataclass
class Material:
    examples: list[Example] = field(default_factory=list)
    pixels: Counter[str] = field(default_factory=Counter)  # labelled, by kind: dense, sparse, spread, pseudo


def material(
    images: Sequence[PosedImage],
    classes: Sequence[str],
    answers: Sequence[Answer] = (),
    *,
    masks: Mapping[str, Picture | Labels] | None = None,
    pseudo: Mapping[str, Labels] | None = None,
    spreading: bool = True,
    barred: Callable[[View], Mask] | None = None,
) -> Material:
    """An example for each image that has any label. Where labels meet, the surer kind wins.

    `masks` have the stored images' size, and may be as sparse as you like; they are never spread. One that
    comes with weights has its view's size. No label is left on the pixels that are `barred`.
    """
    masks, pseudo, made = masks or {}, pseudo or {}, Material()
    spreads = spread(images, answers, classes) if spreading else {}
    asked: dict[str, list[tuple[int, int, int]]] = {}
    for answer in answers:
        if answer.label in classes:
            asked.setdefault(answer.image, []).append(
                (answer.row, answer.column, classes.index(answer.label))
            )
    for image in images:
        view, name, layers = View(image), image.name, dict[str, Labels]()
        if name in pseudo:
            layers["pseudo"] = Labels(pseudo[name][0], pseudo[name][1] * np.float32(PSEUDO_WEIGHT))
        if name in spreads:
            layers["spread"] = spreads[name]
        if name in masks:
            mask = masks[name]
            layers["dense"] = mask if isinstance(mask, Labels) else _sure(_fitted(mask, view))
        if name in asked:
            layers["sparse"] = _sure(_dotted(view, *np.array(asked[name]).T))
        if not layers:
            continue
        labels, weights = Labels.blank(view.shape)
        free = np.ones(view.shape, bool) if barred is None else ~barred(view)
        for kind, layer in reversed(layers.items()):
            taken = free & (layer.labels != UNLABELLED)
            np.copyto(labels, layer.labels, where=taken)
            np.copyto(weights, layer.weights, where=taken)
            made.pixels[kind] += int(np.count_nonzero(taken))
            free &= ~taken
        if weights.any():
            made.examples.append(Example(view.picture(image), labels, view.metres_per_pixel, weights))
    return made


def _sure(labels: Picture) -> Labels:
    return Labels(labels, np.ones(labels.shape, np.float32))


def _dotted(view: View, rows: Ints, columns: Ints, kinds: Ints) -> Picture:
    labels = np.full(view.shape, UNLABELLED, np.uint8)
    labels[view.from_stored(rows, columns)] = kinds
    return labels


def _fitted(mask: Picture, view: View) -> Picture:
    """Shrinking by look-up would miss most of a few scattered labels."""
    if mask.shape == view.shape:
        return mask
    labelled = mask != UNLABELLED
    if np.count_nonzero(labelled) < view.shape[0] * view.shape[1] / 20:
        rows, columns = np.nonzero(labelled)
        return _dotted(view, rows, columns, mask[labelled])
    return np.asarray(cv2.resize(mask, view.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT))
