"""One answer labels many pixels: its segment, what lies around that, and the same ground in other images.

All the answers together show which colours each class has. So beyond its segment an answer runs on over
whatever colours suit its class: across the roofs of a street, but not off a leaf onto the soil. Weights fall
with distance, and where two answers disagree only the margin of the stronger counts.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import cv2
import numpy as np

from overfly.arrays import Floats, Ints, Mask, Picture
from overfly.sensing.posed import PosedImage
from overfly_export.learning.label_set import Answer
from overfly_export.learning.segments import Patch, depths_px, lab
from overfly_export.learning.views import (
    POSE_ERROR_M,
    Labels,
    View,
    carried,
    has_reading,
    match,
    moved,
    slide_for,
)
from overfly_hil.scene import UNLABELLED

SEGMENT_WEIGHT, SEGMENT_FADE_PX = 0.9, 30.0
BEYOND_WEIGHT, BEYOND_FADE_PX = 0.5, 14.0
OTHER_VIEW_WEIGHT = 0.7
LEAST_WEIGHT = 0.08
SUITS = 0.4  # a colour suits a class if that is at least this share as likely as the likeliest
PRIOR_POWER = 0.5  # at 0 plants spread onto the soil around them, and at 1 soil takes their rims
MIXING_ROUNDS = 8
COLOUR_STEPS = (8, 2, 2)  # the bins of Lab
MATCH_PX = 20  # from the middle of what is matched to its edge
MOST_COARSER = 2.5  # between two views, past which they show different things
MOST_OTHER_VIEWS = 4

_BINS = tuple(256 // step for step in COLOUR_STEPS)


class _Seed(NamedTuple):
    row: int
    column: int
    kind: int
    weight: float


def spread(
    images: Sequence[PosedImage],
    answers: Sequence[Answer],
    classes: Sequence[str],
    *,
    other_views: bool = True,
) -> dict[str, Labels]:
    """For the images that get any label. Only an answer's own pixel has the weight 1."""
    views = {image.name: View(image) for image in images}
    numbers = {name: i for i, name in enumerate(classes)}
    seeds: dict[str, list[_Seed]] = defaultdict(list)
    for answer in answers:
        if answer.label in numbers and answer.image in views:
            row, column = views[answer.image].from_stored(answer.row, answer.column)
            seeds[answer.image].append(_Seed(int(row), int(column), numbers[answer.label], 1.0))
    by_name = {image.name: image for image in images}
    pictures: dict[str, Picture] = {}

    def colours(name: str) -> Picture:
        if name not in pictures:
            pictures[name] = lab(views[name].picture(by_name[name]))
        return pictures[name]

    suits = _suitable_colours([(colours(name), own) for name, own in seeds.items()])
    if other_views:
        everyone = list(views.values())
        boxes = np.array([(view.footprint.min(axis=0), view.footprint.max(axis=0)) for view in everyone])
        for name, own in [(name, list(own)) for name, own in seeds.items()]:
            for seed, others in zip(own, _other_views(views[name], own, everyone, boxes), strict=True):
                for other in others:
                    if found := _found(seed, views[name], colours(name), other, colours(other.name)):
                        seeds[other.name].append(found)
    return {name: _painted(colours(name), own, suits) for name, own in seeds.items()}


def _bins(colours: Picture) -> Ints:
    light, a, b = (colours[..., axis] // step for axis, step in enumerate(COLOUR_STEPS))
    return (light.astype(np.int32) * _BINS[1] + a) * _BINS[2] + b


def _suitable_colours(answered: Sequence[tuple[Picture, Sequence[_Seed]]]) -> dict[int, Mask]:
    """For each class, by bin of colour. Every answer counts alike, whatever the size of its segment."""
    counts: dict[int, Floats] = defaultdict(lambda: np.zeros(math.prod(_BINS), np.float32))
    for colours, seeds in answered:
        for seed in seeds:
            patch = Patch.around(seed.row, seed.column, colours.shape)
            bins = _bins(colours[patch.window][patch.segment(colours)])
            np.add.at(counts[seed.kind], bins, np.float32(1 / len(bins)))
    if len(counts) < 2:  # nothing says where the one class ends
        return {kind: np.zeros(len(own), bool) for kind, own in counts.items()}
    for kind, own in counts.items():
        across = cv2.GaussianBlur(own.reshape(_BINS[0], -1), (1, 5), 1.0).reshape(_BINS).transpose(1, 2, 0)
        blurred = cv2.GaussianBlur(np.ascontiguousarray(across), (0, 0), 1.0).transpose(2, 0, 1)
        counts[kind] = blurred.ravel() / own.sum()
    likelihoods = np.array(list(counts.values()))
    ground = np.bincount(np.concatenate([_bins(colours[::5, ::5]).ravel() for colours, _ in answered]))
    shares = _class_shares(likelihoods[:, np.flatnonzero(ground)], ground[ground > 0])
    chances = likelihoods * shares[:, None] ** PRIOR_POWER
    return dict(zip(counts, chances > SUITS * chances.max(axis=0), strict=True))


def _class_shares(likelihoods: Floats, pixels: Ints) -> Floats:
    """The mixture of the classes' colours that best explains the images', by expectation-maximisation.

    Counting answers would not do, since rare classes are asked about on purpose.
    """
    shares = np.ones(len(likelihoods))
    for _ in range(MIXING_ROUNDS):
        joint = likelihoods * shares[:, None]
        shares = joint / (joint.sum(axis=0) + 1e-12) @ pixels / pixels.sum()
    return shares


def _other_views(
    view: View, seeds: Sequence[_Seed], views: Sequence[View], boxes: Floats
) -> list[list[View]]:
    """For each seed, some others that show its ground. `boxes` [view, (least, most), (x, y)] bound theirs."""
    ground = carried(view.to_ground, [(seed.column, seed.row) for seed in seeds])
    found: list[list[View]] = [[] for _ in seeds]
    near = ((boxes[:, 0] <= ground.max(axis=0)) & (boxes[:, 1] >= ground.min(axis=0))).all(axis=1)
    for other in compress(views, near):
        if (
            other is not view
            and 1 / MOST_COARSER < other.metres_per_pixel / view.metres_per_pixel < MOST_COARSER
        ):
            for index in np.flatnonzero(other.holds(carried(other.from_ground, ground))):
                found[index].append(other)
    return [others[:: math.ceil(len(others) / MOST_OTHER_VIEWS) or 1] for others in found]


def _found(seed: _Seed, view: View, colours: Picture, other: View, its_colours: Picture) -> _Seed | None:
    """The seed in another view: where its surroundings match, or where no error of pose can matter."""
    across = other.from_ground @ view.to_ground
    guess = carried(across, (seed.column, seed.row)).round()
    slide_px = slide_for(other.metres_per_pixel)

    def cut(picture: Picture, into: Floats, reach: int) -> Picture:
        into, size = moved(*(reach - guess)) @ into, (2 * reach + 1,) * 2
        return np.asarray(cv2.warpPerspective(picture, into, size, borderMode=cv2.BORDER_REPLICATE)[..., 0])

    slide = match(cut(colours, across, MATCH_PX), cut(its_colours, np.eye(3), MATCH_PX + slide_px))
    if slide is None:
        patch = Patch.around(seed.row, seed.column, colours.shape)
        if depths_px(patch.segment(colours))[patch.seed[::-1]] * view.metres_per_pixel < POSE_ERROR_M:
            return None
    place = guess if slide is None else (guess + slide).round()
    return _Seed(int(place[1]), int(place[0]), seed.kind, OTHER_VIEW_WEIGHT) if other.holds(place) else None


def _painted(colours: Picture, seeds: Sequence[_Seed], suits: dict[int, Mask]) -> Labels:
    kinds, shape = sorted({seed.kind for seed in seeds}), colours.shape[:2]
    # The last stays empty, as runner-up to a lone class.
    votes = np.zeros((len(kinds) + 1, *shape), np.float32)
    for seed in seeds:
        patch = Patch.around(seed.row, seed.column, shape)
        segment, suited = patch.segment(colours), suits[seed.kind][_bins(colours[patch.window])]
        beyond = patch.joined(segment | suited) * BEYOND_WEIGHT * np.exp(-patch.distances_px / BEYOND_FADE_PX)
        within = segment * SEGMENT_WEIGHT * np.exp(-patch.distances_px / SEGMENT_FADE_PX)
        own = votes[kinds.index(seed.kind)][patch.window]
        np.maximum(own, seed.weight * np.maximum(within, beyond), out=own)
    rows, columns = np.nonzero(votes.any(axis=0) & has_reading(cv2.cvtColor(colours, cv2.COLOR_Lab2RGB)))
    cast = votes[:, rows, columns]
    second, best = np.sort(cast, axis=0)[-2:]
    sure = best - second >= LEAST_WEIGHT
    labels, weights = painted = Labels.blank(shape)
    labels[rows[sure], columns[sure]] = np.array([*kinds, UNLABELLED])[cast.argmax(axis=0)[sure]]
    weights[rows[sure], columns[sure]] = (best - second)[sure]
    for seed in seeds:
        if seed.weight == 1:
            labels[seed.row, seed.column], weights[seed.row, seed.column] = seed.kind, 1
    return painted
