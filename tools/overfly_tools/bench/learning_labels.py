"""The person of the learning benchmark, who answers from the truth and whose work is counted."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from overfly.arrays import Picture
from overfly.errors import InputError
from overfly.models.segmenter_graph import MOST_PIXELS
from overfly.sensing.posed import PosedImage
from overfly.sensing.segmenter import Segmenter
from overfly_export.learning.label_set import Answer
from overfly_export.learning.pseudo import PIXELS_EACH, pseudo_labels
from overfly_export.learning.questions import Questions
from overfly_export.learning.retrain import MOST_PSEUDO
from overfly_export.learning.selection import choose_pixels, choose_weighted
from overfly_export.learning.teaching import material
from overfly_export.learning.views import Labels, evenly, has_reading
from overfly_export.segmenter.examples import Example, class_counts
from overfly_hil.scene import UNLABELLED

MOST_CLICKS = 20_000
OUTLINE_ERROR_PX = 1.5


class Allowance(NamedTuple):
    """With neither, nothing is labelled."""

    share: float = 0.0  # of each image's pixels
    clicks: int = 0  # over all the flights

    @classmethod
    def of(cls, words: str) -> "Allowance":
        if words in ("dense", "none"):
            return cls(share=float(words == "dense"))
        if re.fullmatch(r"\d*\.?\d+%", words) and 0 < float(words[:-1]) <= 100:
            return cls(share=float(words[:-1]) / 100)
        if re.fullmatch(r"\d{1,9}", words) and 0 < int(words) <= MOST_CLICKS:
            return cls(clicks=int(words))
        raise InputError(
            f"--labels {words!r} is no budget; give dense, none, a share of the pixels such as 0.5%, "
            f"or 1 to {MOST_CLICKS} clicks"
        )


class Person:
    def __init__(self, classes: tuple[str, ...], seed: int) -> None:
        self._classes, self._seed, self._rng = classes, seed, np.random.default_rng(seed)
        self._masks: dict[str, Labels] = {}
        self._answers: list[Answer] = []
        self.clicks = 0

    @property
    def labelled(self) -> set[str]:
        return {*self._masks, *(answer.image for answer in self._answers)}

    def outline(self, name: str, truth: Picture) -> None:
        """Dense labels cost a click for each corner of the polygons around all but the commonest class."""
        self._masks[name] = Labels(truth, np.ones(truth.shape, np.float32))
        for kind in np.argsort(class_counts(truth, len(self._classes)))[:-1]:
            rings, _ = cv2.findContours(
                (truth == kind).astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE
            )
            self.clicks += sum(len(cv2.approxPolyDP(ring, OUTLINE_ERROR_PX, True)) for ring in rings)
        self.clicks += 1

    def dot(self, image: PosedImage, truth: Picture, segmenter: Segmenter, rule: str, share: float) -> None:
        rgb, count = image.read(), max(int(share * truth.size), 1)
        seen, allowed, dots = segmenter(rgb), has_reading(rgb), Labels.blank(truth.shape)
        if rule == "weighted":
            places, weights = choose_weighted(seen, count, self._rng, allowed)
        else:
            places, weights = choose_pixels(rule, seen, count, self._rng, allowed=allowed), np.ones(1)
        dots.labels[places], dots.weights[places] = truth[places], weights
        self._masks[image.name] = dots
        self.clicks += len(places[0])

    def answer(
        self, images: Sequence[PosedImage], truths: dict[str, Picture], segmenter: Segmenter, until: int
    ) -> None:
        """The page's questions, `until` so many in all. Where the truth has no class, a click is a skip."""
        questions = Questions(images, segmenter, self._seed)
        while len(self._answers) < until and (asked := questions.next(self._answers)):
            kind = truths[asked.image][asked.row, asked.column]
            label = None if kind == UNLABELLED else self._classes[kind]
            self._answers.append(Answer(asked.image, asked.row, asked.column, label, "truth"))
            self.clicks += 1

    def examples(
        self, stored: Sequence[PosedImage], pseudo: Mapping[str, Labels] | None = None
    ) -> tuple[list[Example], int]:
        """What to learn from, and how many of its pixels have the person's labels, spread or not."""
        made = material(stored, self._classes, self._answers, masks=self._masks, pseudo=pseudo)
        return made.examples, sum(made.pixels.values()) - made.pixels["pseudo"]

    def pseudo(self, stored: Sequence[PosedImage], segmenter: Segmenter, rule: str) -> dict[str, Labels]:
        """For as many images as `overfly retrain` takes, and as large a share of each."""
        if not stored:
            return {}
        counts = np.array([sum(answer.label == name for answer in self._answers) for name in self._classes])
        counts = counts + sum(class_counts(mask, len(self._classes)) for mask, _ in self._masks.values())
        each = round(PIXELS_EACH * stored[0].camera.width_px * stored[0].camera.height_px / MOST_PIXELS)
        shares = counts if counts.any() else None
        return pseudo_labels(
            evenly(stored, MOST_PSEUDO), segmenter, rule, each, self._seed, class_shares=shares
        )
