"""A map of classes from video: the share of each cell that each class covers, and how far that is trusted.

A network makes the same mistake in every frame of the same ground from the same height. So looks are
averaged, never multiplied, and a cell is trusted as far as the confusion matrices of its looks allow, however
many they are. A much better look replaces what was there, and a much worse one is ignored.
"""

import math

import numpy as np

from overfly.arrays import Floats, Ints, Mask, kernel
from overfly.maps.certainty import Errors, misplaced_m2
from overfly.maps.interest import guess_unseen
from overfly.maps.semantic import ScoreLayers, window
from overfly.mission.grid import Grid
from overfly.sensing.observation import ClassObservation

# Layers of the map's state. From TRUST on, each is a weighted mean over the looks fused into the cell.
WEIGHT = 0
BEST = 1  # the greatest weight of one look
TRUST = 2  # how much better than a guess the network is, from 0 to 1
SKILL = 3  # the same, at telling the wanted classes from the rest
HEIGHT = 4
SHARES = 5  # and on: one for each class

MOST_LOOKS = 32.0  # a cell's weight, in its best looks
WORST = 0.25  # of the best weight: a look from 1.4 times as high
# Standard deviations of the square root of a cover, which unlike the cover's own are alike from 0 to 1.
LEAST_ERROR = 0.03
BLIND_ERROR = 0.15  # added for a network with no skill


def skill(confusion: Floats, wanted: Mask) -> float:
    """The share of wanted pixels that are found, less the share of other pixels that are taken for them."""
    found = confusion[:, wanted].sum(axis=1)
    return 1.0 if wanted.all() else max(0.0, float(found[wanted].mean() - found[~wanted].mean()))


class CoverMap:
    """It is its own objective: a cell is interesting if the `wanted` classes cover `least_share` of it."""

    sign = 1

    def __init__(self, grid: Grid, inside: Mask, wanted: Mask, least_share: float) -> None:
        """`wanted` is [class]."""
        self.grid, self.inside = grid, np.ascontiguousarray(inside)
        self.seen_from_m = np.full(grid.shape, np.inf, np.float32)
        self.scores = ScoreLayers(grid.shape)
        self._wanted, self._least_share = wanted, least_share
        self._state = np.zeros((SHARES + len(wanted), *grid.shape), np.float32)
        self._root_cover = np.full(grid.shape, np.nan, np.float32)
        self._chance = np.zeros(grid.shape, np.float32)

    def fuse(self, look: ClassObservation) -> None:
        cells = window(look.row, look.column, look.cover.shape)
        hit, height_m = (look.cover > 0) & self.inside[cells], look.pose.height_m
        self.scores.fuse(look.row, look.column, look.uncertainty, look.novelty, hit)
        np.minimum(self.seen_from_m[cells], height_m, out=self.seen_from_m[cells], where=hit)

        confusion = look.confusion.astype(float)
        trust = max(0.0, float(np.trace(confusion) - 1) / (len(confusion) - 1))
        weights = (hit * (look.cover * np.float32(1 / 255 / height_m)) ** 4) * np.float32(trust**2 + 1e-3)
        marks = np.array([trust, skill(confusion, self._wanted), height_m], np.float32)
        _average(self._state, look.row, look.column, weights, marks, look.shares)

        state = self._state[:, cells[0], cells[1]]
        np.sqrt(state[SHARES:][self._wanted].sum(axis=0), out=self._root_cover[cells], where=hit)
        box = np.array([[part.start, part.stop] for part in cells])
        _judge(
            self._chance, self._state, self._root_cover, box, self.grid.cell_m, self._least_share, Errors()
        )

    def probabilities(self) -> Floats:
        """[class, row, column]: for a point in the cell. All classes are alike where it is unseen."""
        trust = self._state[TRUST]
        return np.asarray(trust * self._state[SHARES:] + (1 - trust) / len(self._wanted))

    def estimate(self) -> tuple[Floats, Floats]:
        """The likeliest class and its probability; NaN where unseen."""
        unseen = 0 * self._root_cover
        likeliest = self._state[SHARES:].argmax(axis=0).astype(np.float32)
        return likeliest + unseen, self.probabilities().max(axis=0) + unseen

    def cover(self) -> Floats:
        """The share of each cell that the wanted classes cover; NaN where unseen."""
        return np.minimum(self._root_cover**2, 1)

    def threshold(self) -> float:
        return self._least_share

    def chance(self) -> Floats:
        return guess_unseen(self._chance.copy(), np.isfinite(self.seen_from_m), self.inside, self.grid)


@kernel
def _average(state: Floats, row: int, column: int, weights: Floats, marks: Floats, shares: Floats) -> None:
    for i in range(weights.shape[0]):
        for j in range(weights.shape[1]):
            r, c, weight = row + i, column + j, float(weights[i, j])
            best = float(state[BEST, r, c])
            if weight == 0 or weight < WORST * best:
                continue
            # Whichever is the worse, the look or the cell's past, is discounted once more.
            past = min(float(state[WEIGHT, r, c]), MOST_LOOKS * best) * min(1.0, best / weight) ** 2
            state[BEST, r, c] = best = max(best, weight)
            weight *= (weight / best) ** 2
            state[WEIGHT, r, c] = past + weight
            gain = weight / (past + weight)
            for k in range(len(marks)):
                state[TRUST + k, r, c] += gain * (marks[k] - state[TRUST + k, r, c])
            for k in range(len(shares)):
                state[SHARES + k, r, c] += gain * (shares[k, i, j] - state[SHARES + k, r, c])


@kernel
def _judge(
    chance: Floats, state: Floats, root: Floats, box: Ints, cell_m: float, least_share: float, errors: Errors
) -> None:
    """In and around the box. A misplaced look trades cover between neighbours, so they count too."""
    rows, columns = root.shape
    for row in range(max(box[0, 0] - 1, 0), min(box[0, 1] + 1, rows)):
        for column in range(max(box[1, 0] - 1, 0), min(box[1, 1] + 1, columns)):
            here = root[row, column]
            if np.isnan(here):
                continue
            step = contrast2 = 0.0
            for r, c in ((row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)):
                if 0 <= r < rows and 0 <= c < columns and not np.isnan(root[r, c]):
                    step += (root[r, c] - here) / 4
                    contrast2 += (root[r, c] - here) ** 2 / 4
            moved2 = min(misplaced_m2(float(state[HEIGHT, row, column]), 0.0, errors) / cell_m**2, 1.0)
            misread = LEAST_ERROR + BLIND_ERROR * (1 - state[SKILL, row, column])
            past = here + min(moved2, 0.5) * step - math.sqrt(least_share)
            z = past / math.sqrt(misread**2 + moved2 * contrast2 / 2)
            chance[row, column] = 0.5 * math.erfc(-z / math.sqrt(2.0)) if z > -4 else 0.0
