"""Labelled pictures, and their split by area.

Neighbouring pixels are nearly copies of each other, so validation holds back whole blocks of ground.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from overfly.arrays import Picture
from overfly.errors import InputError
from overfly_hil.scene import UNLABELLED, Scene

HELD_SHARE = 0.12
BLOCK_PX = 384
LEAST_BLOCKS = 3  # along a picture's shorter side
SPLITS_TRIED = 300
COARSER = 4

Band = tuple[float, float]  # the finest and the coarsest metres per pixel
Block = tuple[slice, slice]


@dataclass(frozen=True, eq=False)
class Example:
    image: Picture  # [row, column, 3] RGB
    labels: Picture  # [row, column]; as few pixels as you like need be labelled
    metres_per_pixel: float
    weights: NDArray[np.float32] | None = None  # [row, column]: how much each label counts


def matched(scenes: Sequence[Scene], first: Sequence[str] = ()) -> tuple[tuple[str, ...], list[Example]]:
    """The classes of all the scenes, after `first`, and the scenes with their labels numbered to suit."""
    spellings: dict[str, str] = {}
    for name in [*first, *(name for scene in scenes for name in scene.classes)]:
        spellings.setdefault(name.casefold(), name)
    classes = tuple(spellings.values())
    if len(classes) > UNLABELLED:
        raise InputError(f"the scenes name {len(classes)} classes in all; use at most {UNLABELLED}")
    examples = []
    for scene in scenes:
        numbers = np.full(256, UNLABELLED, np.uint8)
        numbers[: len(scene.classes)] = [classes.index(spellings[name.casefold()]) for name in scene.classes]
        examples.append(Example(scene.image, cv2.LUT(scene.labels, numbers), scene.metres_per_pixel))
    return classes, examples


def own_band(examples: Sequence[Example]) -> Band:
    scales = [example.metres_per_pixel for example in examples]
    return min(scales), COARSER * max(scales)


def class_counts(labels: Picture, classes: int) -> NDArray[np.float64]:
    return cv2.calcHist([labels], [0], None, [256], [0, 256]).ravel()[:classes].astype(float)


def split(
    examples: Sequence[Example], classes: int, share: float = HELD_SHARE
) -> tuple[list[Example], list[Example]]:
    """What to learn from, and what to hold back. Each has the same pictures, with the other's labels blank.

    Of many random choices of blocks, it takes the one that comes nearest to holding `share` of every class.
    No seed changes it, so that models of the same ground are validated alike.
    """
    blocks = [(index, block) for index, example in enumerate(examples) for block in _blocks(example.labels)]
    counts = np.array([class_counts(examples[index].labels[block], classes) for index, block in blocks])
    labelled = np.flatnonzero(counts.any(axis=1))
    if len(labelled) < 2:
        raise InputError("the labels lie in one spot, so none can be held back; label more of the ground")
    counts = counts[:, counts.any(axis=0)]
    counts /= counts.sum(axis=0)

    def fault(choice: NDArray[np.intp]) -> float:
        held = counts[choice].sum(axis=0)
        return float(100 * (held > 0.999).sum() + 10 * (held == 0).sum() + np.abs(held - share).sum())

    rng, size = np.random.default_rng(0), max(round(share * len(labelled)), 1)
    sizes = [min(size + trial % 2, len(labelled) - 1) for trial in range(SPLITS_TRIED)]
    learning = [replace(example, labels=example.labels.copy()) for example in examples]
    held: dict[int, Example] = {}
    for chosen in min((rng.choice(labelled, size, replace=False) for size in sizes), key=fault):
        index, block = blocks[chosen]
        if index not in held:
            held[index] = replace(examples[index], labels=np.full_like(examples[index].labels, UNLABELLED))
        held[index].labels[block] = examples[index].labels[block]
        learning[index].labels[block] = UNLABELLED
    return learning, list(held.values())


def _blocks(labels: Picture) -> list[Block]:
    side_px = max(min(BLOCK_PX, min(labels.shape) // LEAST_BLOCKS), 1)
    rows, columns = (np.linspace(0, n, round(n / side_px) + 1).astype(int) for n in labels.shape)
    return [
        (slice(*rows[row : row + 2]), slice(*columns[column : column + 2]))
        for row in range(len(rows) - 1)
        for column in range(len(columns) - 1)
    ]
