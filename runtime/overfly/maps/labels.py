"""The objective of a labels flight (thesis, section 6.1): ground whose labels would teach the network most.

A cell is worth its score, which is the network's entropy, uncertainty or novelty there. That is discounted
three ways by what the training set holds: images of the very cell, ground of its kind anywhere, and ground
of its classes. The thesis has only the first, and so would collect every roof in a town.
"""

from typing import NamedTuple

import numpy as np

from overfly.arrays import Floats, Ints, Mask
from overfly.maps.interest import guess_unseen
from overfly.maps.semantic import window
from overfly.mission.grid import Grid
from overfly.sensing.camera import Pose
from overfly.sensing.observation import ClassObservation
from overfly.sensing.traits import ENTROPY, KIND, KINDS, TRAINING, entropy_levels, entropy_nats

SCORES = ("uncertainty", "novelty", "entropy")  # the layers after the classes' shares
IN_VIEW = 127  # of 255
FAMILIAR = 0.1  # images' worth of one kind of ground, with which its worth falls by √2
RAREST = 0.1  # of an even share: a class that is rarer still is worth no more
MEAN_CHANCE = 0.3  # what planners are told of ground of the mean worth
CURIOSITY = 0.15  # added to the guess for unseen ground
LEAST_CHANCE = 0.04  # just enough for planners, so that a field which is all labelled is still flown


class Holdings(NamedTuple):
    """What a training set holds, in images' worth of ground."""

    ground: Floats  # [kind, class]

    def discounts(self) -> Floats:
        """[kind, class]."""
        classes = self.ground.sum(axis=0) + FAMILIAR
        rarity = RAREST + classes / classes.mean()
        return np.asarray(np.outer(1 + self.ground.sum(axis=1) / FAMILIAR, rarity) ** -0.5)

    def plus(self, ground: Floats) -> "Holdings":
        return Holdings(self.ground + ground)


class LabelMap:
    sign = 1

    def __init__(self, grid: Grid, inside: Mask, classes: int, score: str, footprint_m2: float) -> None:
        self.grid, self.inside, self._classes = grid, inside, classes
        self._score = classes + SCORES.index(score)
        self._cell_share = grid.cell_m**2 / footprint_m2 / 255  # of an image, for each level of cover
        self._means = np.zeros((classes + len(SCORES), *grid.shape), np.float32)
        self._weight = np.zeros(grid.shape, np.float32)
        self._kind = np.zeros(grid.shape, np.uint8)
        self.training: Ints = np.zeros(grid.shape, np.int64)  # images that show each cell
        self.holdings = Holdings(np.zeros((KINDS, classes)))

    def fuse(self, look: ClassObservation) -> None:
        """A look with no traits is from a flight that sought something else."""
        if look.traits is None:
            return
        cells, cover = self._cells(look)
        self._weight[cells] += cover
        means = self._means[:, cells[0], cells[1]]
        means += cover / np.maximum(self._weight[cells], 1) * (self._layers(look) - means)
        np.copyto(self._kind[cells], look.traits[KIND], where=cover > IN_VIEW)
        if len(look.traits) > TRAINING:
            self.training[cells] += look.traits[TRAINING] * (cover > 0)
            self.holdings = self.holdings.plus(self.ground(look, look.traits[TRAINING]))

    def hold(self, look: ClassObservation) -> None:
        """This look's image joins the training set."""
        cells, cover = self._cells(look)
        self.training[cells] += cover > IN_VIEW
        self.holdings = self.holdings.plus(self.ground(look))

    def ground(self, look: ClassObservation, weights: Floats | float = 1.0) -> Floats:
        """[kind, class]: the share of a whole image that each takes up in this look."""
        assert look.traits is not None
        kinds, areas = look.traits[KIND].ravel(), self._cells(look)[1] * weights * self._cell_share
        return np.column_stack([np.bincount(kinds, (areas * share).ravel(), KINDS) for share in look.shares])

    def lesson(self, look: ClassObservation) -> Floats:
        """[kind, class], which times the holdings' discounts is what the look's image is worth."""
        cells = self._cells(look)[0]
        return self.ground(look, self._layers(look)[self._score] * _fresh(self.training[cells]))

    def worth(self) -> Floats:
        """[row, column] in the score's units; NaN where unseen."""
        worth = self._unlike() * _fresh(self.training)
        return np.where(self._weight > 0, worth, np.float32(np.nan))

    def chance(self) -> Floats:
        """Worth as planners take it, from 0 to 1. The scale follows the map, since scores have none."""
        seen, worth = self._weight > 0, self._unlike()
        mean = float(worth.sum()) / max(int(np.count_nonzero(seen)), 1)
        chance = np.minimum(worth * np.float32(MEAN_CHANCE / max(mean, 1e-12)), 1)
        chance = guess_unseen(chance, seen, self.inside, self.grid, MEAN_CHANCE)
        chance = (chance + np.float32(CURIOSITY) * ~seen) * _fresh(self.training)
        return np.asarray(np.clip(chance, LEAST_CHANCE, 1) * self.inside, np.float32)

    def threshold(self) -> float:
        return float("nan")

    def bands(self) -> Floats:
        """[each class's share, each of SCORES, kind, training; row, column]; NaN where unseen."""
        bands = np.concatenate([self._means, self._kind[None], self.training[None]], dtype=np.float32)
        bands[:, self._weight == 0] = np.nan
        return bands

    def _unlike(self) -> Floats:
        """The score, discounted for kind and class."""
        discounts = self.holdings.discounts().T.astype(np.float32)
        discount = sum(
            share * table[self._kind] for share, table in zip(self._means, discounts, strict=False)
        )
        return np.asarray(self._means[self._score] * discount)

    def _cells(self, look: ClassObservation) -> tuple[tuple[slice, slice], Floats]:
        cells = window(look.row, look.column, look.cover.shape)
        return cells, (look.cover * self.inside[cells]).astype(np.float32)

    def _layers(self, look: ClassObservation) -> Floats:
        assert look.traits is not None
        scores = look.uncertainty, look.novelty, entropy_nats(look.traits[ENTROPY], self._classes)
        return np.concatenate([look.shares, scores], dtype=np.float32)


def _fresh(training: Ints) -> Floats:
    """Squared, unlike the thesis's: a second view of labelled ground adds little but the labels' cost."""
    return np.asarray(1 / np.square(1 + training, dtype=np.float32))


def as_look(bands: Floats, height_m: float, confusion: Floats) -> ClassObservation:
    """A map's `bands` as one look at the whole grid, which is how a flight takes them in and records them."""
    nats, kind, training = np.nan_to_num(bands[-3:])
    traits = np.stack([kind, entropy_levels(nats, len(confusion)), np.minimum(training, 255)])
    cover = np.full(bands.shape[1:], 255, np.uint8)
    pose = Pose(0.0, 0.0, height_m)
    return ClassObservation.of(0.0, pose, 0, 0, bands[:-3], cover, confusion, traits.astype(np.uint8))
