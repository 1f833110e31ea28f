"""Which frames of a labels flight are offered for labelling, and in what order.

A frame cannot be kept in memory until the flight ends, so it is judged as it comes, against a sample of the
frames before it. The order is settled afterwards, when all the candidates are known.
"""

import math
from collections import deque
from typing import NamedTuple

import cv2
import numpy as np

from overfly.arrays import Floats
from overfly.maps.labels import IN_VIEW, Holdings, LabelMap
from overfly.maps.semantic import window
from overfly.sensing.camera import Camera, Pose
from overfly.sensing.footprint import INSPECTION_BAND
from overfly.sensing.observation import ClassObservation

MOST_OVERLAP = 0.1  # of a frame, with this flight's other candidates
LEAST_FILLED = 0.7  # of as much of the field as a frame can hold
BETTER_THAN = 0.6  # this share of the sampled frames
LEAST_WORTH = 0.1  # of the flight's best candidate, so that even ground stops being collected
SAMPLED = 128  # frames, half a footprint apart


class Candidate(NamedTuple):
    time_s: float
    pose: Pose
    worth: float
    ground: Floats  # these two are [kind, class], as `LabelMap` gives them
    lesson: Floats


class Candidates:
    def __init__(self, labels: LabelMap, camera: Camera, low_m: float) -> None:
        self._labels, self._low_m = labels, low_m
        self.choosy = True  # otherwise any frame of new ground will do, as in an ordinary survey
        self.taken: list[Candidate] = []
        self._shown = np.zeros(labels.grid.shape, bool)
        self._before: Holdings | None = None
        self._sample: deque[Floats] = deque(maxlen=SAMPLED)
        self._sampled_xy = (math.inf, math.inf)
        self._spacing_m = min(camera.footprint_m(low_m)) / 2
        side = max(1, round(math.sqrt(math.prod(camera.footprint_m(low_m))) / labels.grid.cell_m))
        filled = cv2.blur(labels.inside.astype(np.float32), (side, side), borderType=cv2.BORDER_CONSTANT)
        self._least_share = LEAST_FILLED * float(filled.max())

    def offer(self, look: ClassObservation) -> float | None:
        """Its worth, if it becomes a candidate, which the map then counts as part of the training set."""
        labels, pose = self._labels, look.pose
        if look.traits is None or not INSPECTION_BAND[0] <= pose.height_m / self._low_m <= INSPECTION_BAND[1]:
            return None
        ground = labels.ground(look)
        if ground.sum() < self._least_share * min(1.0, pose.height_m / self._low_m) ** 2:
            return None
        cells = window(look.row, look.column, look.cover.shape)
        shown = (look.cover > IN_VIEW) & labels.inside[cells]
        if not shown.any() or self._shown[cells][shown].mean() > MOST_OVERLAP:
            return None
        lesson, discounts = labels.lesson(look), labels.holdings.discounts()
        if math.dist(pose[:2], self._sampled_xy) >= self._spacing_m:
            self._sample.append(lesson)
            self._sampled_xy = pose[:2]
        worth = float((lesson * discounts).sum())
        if self.choosy and worth < self._bar(discounts):
            return None
        if self._before is None:
            self._before = labels.holdings
        self._shown[cells] |= shown
        labels.hold(look)
        self.taken.append(Candidate(look.time_s, pose, worth, ground, lesson))
        return worth

    def ranked(self) -> list[Candidate]:
        """Each is the worthiest once those before it are labelled, so any first few are a good choice."""
        if (holdings := self._before) is None:
            return []
        lessons, ranked = np.array([candidate.lesson for candidate in self.taken]), []
        left = np.ones(len(lessons), bool)
        while left.any():
            worths = np.where(left, np.tensordot(lessons, holdings.discounts()), -1.0)
            best = int(worths.argmax())
            ranked.append(self.taken[best]._replace(worth=float(worths[best])))
            holdings, left[best] = holdings.plus(self.taken[best].ground), False
        return ranked

    def _bar(self, discounts: Floats) -> float:
        usual = float(np.quantile([np.vdot(lesson, discounts) for lesson in self._sample], BETTER_THAN))
        best = max((candidate.worth for candidate in self.taken), default=0.0)
        return max(0.99 * usual, LEAST_WORTH * best)
