"""The interest of unseen cells, guessed from seen ones where the map itself links only close neighbours.

It is kriging of the chance of interest on a coarse grid. The length of its kernel along each axis is
whichever of a few explains the seen cells best.
"""

import itertools
import math

import cv2
import numpy as np

from overfly.arrays import Floats
from overfly.maps.normal import chance_above
from overfly.maps.pooling import pool
from overfly.maps.view import View

SIDE = 16  # the most blocks along either axis
LENGTHS = (0.2, 0.6, 2.0)  # in sides of the field
FITTED_ON = 48  # blocks
KRIGED_FROM = 90
SHARPEN = 1.5
FAR = 0.6  # assumed far from anything seen: hopeful, since a walk that finds nothing there can turn back
LEAN = 3  # many cells that each lean one way say more together than their mean chance does
SURE2 = 0.03  # the least variance of a kriged number
LEVEL2 = 0.05  # the variance of the field's mean
LEAST = 0.01  # no guess is nearer than this to 0 or 1
SPREAD2 = 0.25  # the variance of a fair coin


def with_prior(chance: Floats, old: float, new: Floats) -> Floats:
    """What `chance` would be, had the prior been `new` in place of `old`."""
    yes, no = chance * new / old, (1 - chance) * (1 - new) / (1 - old)
    return np.asarray(yes / (yes + no))


class Guess:
    def __init__(self, view: View) -> None:
        self._block = math.ceil(max(view.grid.shape) / SIDE)
        self._cells = pool(view.inside, self._block)
        self._prior = float(np.clip(view.chance[view.inside].mean(), LEAST, 1 - LEAST))
        rows, columns = np.indices(self._cells.shape).reshape(2, -1).astype(np.float32) / max(
            self._cells.shape
        )
        apart = [np.abs(axis[:, None] - axis) for axis in (rows, columns)]
        along = [[np.exp(-axis / np.float32(length)) for length in LENGTHS] for axis in apart]
        self._kernels = np.array([a * b * SPREAD2 + LEVEL2 for a, b in itertools.product(*along)])

    def chance(self, view: View) -> Floats:
        counts = pool(view.seen, self._block).ravel()
        known = np.flatnonzero(counts)
        if len(known) == 0 or view.seen[view.inside].all():
            return view.chance
        leaning = view.chance**LEAN / (view.chance**LEAN + (1 - view.chance) ** LEAN)
        means = pool(leaning * view.seen, self._block).ravel() / np.maximum(counts, 1)
        noise = 0.02 + means * (1 - means) / np.maximum(counts, 1)

        def system(kernels: Floats, most: int) -> tuple[Floats, Floats, Floats]:
            used = known[np.linspace(0, len(known) - 1, min(most, len(known))).astype(int)]
            return used, kernels[..., used[:, None], used] + np.diag(noise[used]), means[used] - FAR

        _, covariances, values = system(self._kernels, FITTED_ON)
        misfits = values @ np.linalg.solve(covariances, values[None, :, None])[..., 0].T
        best = self._kernels[np.argmin(misfits + np.linalg.slogdet(covariances)[1])]
        used, covariance, values = system(best, KRIGED_FROM)
        weights = np.linalg.inv(covariance) @ best[used]
        mean, variance = FAR + values @ weights, best[0, 0] - (weights * best[used]).sum(axis=0)
        # The truth is a yes or a no, so the surer the kriged number, the nearer to one of them it stands for.
        coarse = chance_above(mean, np.sqrt(np.maximum(variance, 0) + SURE2) / SHARPEN, 0.5).reshape(
            self._cells.shape
        )
        fine = cv2.resize(coarse, None, fx=self._block, fy=self._block)[: view.grid.rows, : view.grid.columns]
        near = np.clip(fine, LEAST, 1 - LEAST)
        return np.where(view.seen, with_prior(view.chance, self._prior, near), near) * view.inside
