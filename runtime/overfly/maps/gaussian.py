"""A Gaussian belief about each cell, in the sensor's own units, whose cost follows the footprint.

The errors that come with height (see `certainty`) are treated as fully correlated between frames, so no
number of frames reduces them. Only a lower look does.
"""

import math

import numpy as np

from overfly.arrays import Floats, Ints, Mask, kernel
from overfly.maps.certainty import (
    OFF_CENTRE,
    RANDOM,
    REACH,
    VALUE,
    Errors,
    chance_past,
    deviation,
    lasting_error,
)
from overfly.maps.prior import Prior, estimate_prior, grain
from overfly.mission.grid import Grid
from overfly.nearest import nearest_known
from overfly.sensing.observation import Observation

SAMPLE_CELLS = 4000  # statistics of the whole field use this many cells, however large it is
PRIOR_EVERY = 25  # frames
GLIMPSE_CELLS = 3000  # having seen only this many can double the variance of far ground


class GaussianMap:
    def __init__(
        self,
        grid: Grid,
        inside: Mask,
        focal_px: float,
        prior: Prior | None = None,
        errors: Errors | None = None,
    ) -> None:
        self.grid, self.inside, self.prior = grid, np.ascontiguousarray(inside), prior
        self.seen_from_m = np.full(grid.shape, np.inf, np.float32)
        self._estimates_prior = prior is None
        self._focal_px = focal_px
        errors = errors or Errors()
        self._errors = errors._replace(angle_rad=math.hypot(errors.angle_rad, 0.3 / focal_px))
        self._state = np.full((4, *grid.shape), np.nan, np.float32)
        self._seen = np.empty(int(inside.sum()), np.int32)  # flat indices, in the order first seen
        self._seen_count = 0
        self._frames = 0

    @property
    def seen(self) -> Ints:
        """Flat indices of the cells that have been seen."""
        return self._seen[: self._seen_count]

    @property
    def sample(self) -> Ints:
        """An even sample of `seen`."""
        return np.ascontiguousarray(self.seen[:: 1 + self._seen_count // SAMPLE_CELLS])

    def fuse(self, look: Observation) -> None:
        grid = self.grid
        prior = self.prior or Prior(0.0, max(look.noise, 1e-12), grid.cell_m, 0.0)
        self._seen_count = _fuse(
            self._state,
            self.seen_from_m,
            self.inside,
            self._seen,
            self._seen_count,
            look.value,
            look.cover,
            (look.row, look.column),
            (look.pose.x_m - grid.west_m, look.pose.y_m - grid.south_m, float(look.pose.height_m)),
            grid.cell_m,
            self._focal_px,
            look.noise / prior.spread,
            prior.slope_per_m / prior.spread,
            self._errors,
        )
        if self._estimates_prior and self._seen_count:
            if self._frames < PRIOR_EVERY or self._frames % PRIOR_EVERY == 0:
                self.prior = estimate_prior(self._state[VALUE], self.sample, grid.cell_m, look.noise)
            self._frames += 1

    def sampled_values(self) -> Floats:
        return self._state[VALUE].ravel()[self.sample]

    def chance_past(self, threshold: float, sign: int) -> Floats:
        """[row, column]: the probability of being above (`sign` 1) or below (-1); 0 where unseen."""
        spread = self.prior.spread if self.prior else 1.0
        return chance_past(
            self._state, self.seen, self.grid.cell_m, spread, self._errors, float(threshold), sign
        )

    def estimate(self) -> tuple[Floats, Floats]:
        """Mean and standard deviation, [row, column], of the whole field; NaN outside it.

        An unseen cell is predicted from the nearest seen one, and returns to the prior with distance.
        """
        mean, std = (np.full(self.grid.shape, np.nan, np.float32) for _ in range(2))
        if self.prior is None or not self._seen_count:
            return mean, std
        prior = self.prior
        mean[:] = self._state[VALUE]
        scale = (self.grid.cell_m, grain(self._state[VALUE], self.sample), prior.spread)
        std.flat[self.seen] = deviation(self._state, self.seen, *scale, self._errors)
        unseen = np.isnan(mean)
        distance, nearest = nearest_known(~unseen)
        guessed = unseen & self.inside
        source = nearest[guessed]
        correlation = np.exp(-distance[guessed] * self.grid.cell_m / prior.length_m)
        # A prior measured on a few correlation lengths of ground is itself uncertain.
        patches = 1 + self._seen_count * self.grid.cell_m**2 / (2 * math.pi * prior.length_m**2)
        # One small patch cannot show how the field changes over longer distances than its own width.
        widths = distance[guessed] / math.sqrt(self._seen_count)
        drift = np.minimum(2 * widths, GLIMPSE_CELLS / self._seen_count) * self._estimates_prior
        far_variance = prior.spread**2 * (1 + 3 / patches) * (1 + drift)
        mean[guessed] = prior.mean + correlation * (mean[~unseen][source] - prior.mean)
        std[guessed] = np.sqrt(
            far_variance * (1 - correlation**2) + (correlation * std[~unseen][source]) ** 2
        )
        return mean, std


@kernel
def _fuse(
    state: Floats,
    seen_from_m: Floats,
    inside: Mask,
    seen: Ints,
    seen_count: int,
    value: Floats,
    cover: Ints,
    first: tuple[int, int],
    camera_m: tuple[float, float, float],
    cell_m: float,
    focal_px: float,
    noise: float,
    slope: float,
    errors: Errors,
) -> int:
    east_m, north_m, height_m = camera_m
    for i in range(value.shape[0]):
        for j in range(value.shape[1]):
            row, column, share = first[0] + i, first[1] + j, cover[i, j] / 255
            if not inside[row, column] or np.isnan(value[i, j]) or share < 0.1:
                continue
            range_m2 = ((column + 0.5) * cell_m - east_m) ** 2 + ((row + 0.5) * cell_m - north_m) ** 2
            reach_m = range_m2 / height_m + height_m
            off_centre_m = (1 - share) * cell_m / 2
            pixels = max(1.0, share * (cell_m * focal_px / reach_m) ** 2)
            random = errors.frame_bias**2 + noise**2 / pixels
            cell = state[:, row, column]
            if np.isnan(cell[VALUE]):
                cell[VALUE], cell[RANDOM], cell[REACH], cell[OFF_CENTRE] = (
                    value[i, j],
                    random,
                    reach_m,
                    off_centre_m,
                )
                seen[seen_count] = row * state.shape[2] + column
                seen_count += 1
            else:
                # The gain that minimises (1-k)² R + k² r + ((1-k) S + k s)², for random variances R and r and
                # lasting errors S and s. With S = s it is the Kalman gain.
                lasting = lasting_error(cell[REACH], cell[OFF_CENTRE], slope, errors)
                better = lasting - lasting_error(reach_m, off_centre_m, slope, errors)
                gain = (cell[RANDOM] + lasting * better) / (cell[RANDOM] + random + better**2)
                gain = min(max(gain, 0.0), 1.0)
                cell[VALUE] += gain * (value[i, j] - cell[VALUE])
                cell[RANDOM] = (1 - gain) ** 2 * cell[RANDOM] + gain**2 * random
                cell[REACH] += gain * (reach_m - cell[REACH])
                cell[OFF_CENTRE] += gain * (off_centre_m - cell[OFF_CENTRE])
            seen_from_m[row, column] = min(seen_from_m[row, column], height_m)
    return seen_count
