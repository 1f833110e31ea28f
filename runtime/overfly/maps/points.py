"""The map of a flight with a point sensor, whose cost a reading grows with neither the flight nor the field.

A reading renews the tiles around it (see `kriging`). As the fitted model changes, older tiles are renewed in
turn, a few at a time.
"""

from statistics import NormalDist

import numpy as np

from overfly.arrays import Floats, Ints, Mask
from overfly.maps.interest import Objective
from overfly.maps.kriging import COUNT, LEFT, REACH, Model, fit, predict
from overfly.maps.normal import chance_above
from overfly.mission.grid import Grid
from overfly.mission.spec import Interest
from overfly.sensing.camera import Camera
from overfly.sensing.footprint import mark_inspected
from overfly.sensing.observation import Observation

FIT_EVERY = 20  # stations
RENEWED = 12  # older tiles, with each new station
SAMPLE_CELLS = 8000
DOUBT = 0.5  # added to the variance of ground far from any reading, which may be of another kind
SURPRISE = 0.5  # the share of unknown ground's chance that is the usual rate, whatever the bell curve says
UNREAD = np.array([[0.0], [0.0], [1.0]])  # the layers of a cell far from every reading
DRAWS = np.array([NormalDist().inv_cdf((i * 89 % 233 + 0.5) / 233) for i in range(233)])  # evenly shuffled


class PointMap:
    def __init__(self, grid: Grid, inside: Mask, camera: Camera, low_m: float) -> None:
        """`camera` stands for the ground that one reading speaks for."""
        self.grid, self.inside, self._camera = grid, inside, camera
        self.seen_from_m = np.full(grid.shape, np.inf, np.float32)
        self.model: Model | None = None
        self._low_m = low_m
        self._tile = max(2, round(camera.footprint_m(low_m)[0] / grid.cell_m))
        self._reached = np.zeros([-(-count // self._tile) for count in grid.shape], bool)
        self._lattice = np.full([2 * count for count in self._reached.shape], -1, np.int32)
        self._stations = np.zeros((self._lattice.size, 4))
        self._tiles = np.empty((self._reached.size, 2), np.int64)  # those reached, in order
        self._station_count = self._tile_count = self._turn = 0
        self._layers = np.repeat(UNREAD, inside.size).reshape(3, *grid.shape)

    def fuse(self, look: Observation) -> None:
        grid, pose = self.grid, look.pose
        level = pose._replace(height_m=self._low_m)  # a higher reading speaks for no more ground
        mark_inspected(self.seen_from_m, grid, self._camera, level, self._low_m, pose.height_m)
        row, column = 2 * look.row // self._tile, 2 * look.column // self._tile
        fresh = self._lattice[row, column] < 0
        if fresh:
            self._lattice[row, column] = self._station_count
            self._station_count += 1
        station = self._stations[self._lattice[row, column]]
        station[COUNT] += 1
        x, y = (pose.x_m - grid.west_m) / grid.cell_m - 0.5, (pose.y_m - grid.south_m) / grid.cell_m - 0.5
        station[:COUNT] += ((x, y, look.value[0, 0]) - station[:COUNT]) / station[COUNT]

        count = self._station_count
        if self.model is None or (fresh and (count < 2 * FIT_EVERY or count % FIT_EVERY == 0)):
            self.model = fit(self._stations[:count], self._lattice, self._tile)
        tiles = self._around(row // 2, column // 2, REACH if fresh else 1)
        if fresh:
            turns = (self._turn + np.arange(RENEWED)) % self._tile_count
            tiles, self._turn = np.vstack([tiles, self._tiles[turns]]), int(turns[-1]) + 1
        predict(self._layers, tiles, self._tile, self._stations, self._lattice, self.model)

    def _around(self, row: int, column: int, reach: int) -> Ints:
        offsets = np.argwhere(np.hypot(*np.ogrid[-reach : reach + 1, -reach : reach + 1]) < reach + 0.5)
        tiles = offsets + np.array([row, column]) - reach
        tiles = tiles[((tiles >= 0) & (tiles < self._reached.shape)).all(axis=1)]
        new = tiles[~self._reached[tuple(tiles.T)]]
        self._reached[tuple(new.T)] = True
        self._tiles[self._tile_count : self._tile_count + len(new)] = new
        self._tile_count += len(new)
        return tiles

    def at(self, cells: Ints | slice | None) -> tuple[Floats, Floats, Floats]:
        """Mean, standard deviation and share of the variance left, in flat cells; for None, the prior's."""
        model = self.model
        pull, weight, left = UNREAD if cells is None else self._layers.reshape(3, -1)[:, cells]
        assert model is not None
        # A prior measured on a few correlation lengths of ground is itself uncertain.
        patches = 1 + self._station_count * self._tile**2 / 2 / (2 * np.pi * model.length**2)
        variance = left * (1 + (DOUBT + 4 / patches) * left**2)
        return pull + (1 - weight) * model.mean, model.spread * np.sqrt(variance), left

    def near_readings(self) -> Ints:
        """The flat cells that some reading bears on. All others hold the prior."""
        return np.flatnonzero(self._layers[LEFT] < 1)

    def estimate(self) -> tuple[Floats, Floats]:
        """Mean and standard deviation, [row, column]; NaN outside the field."""
        mean, std, _ = self.at(np.s_[:]) if self.model else np.full((3, self.inside.size), np.nan)
        mean, std = (np.where(self.inside, part.reshape(self.grid.shape), np.nan) for part in (mean, std))
        return mean.astype(np.float32), std.astype(np.float32)


class PointSpots(Objective):
    """Readings crowd where the interest is, so a percentile is of what the map expects of the whole field.

    It is never beyond that of the ground seen, or a short flight would report no hot spots at all.
    """

    def __init__(self, interest: Interest, belief: PointMap) -> None:
        super().__init__(interest)
        self._belief, cells = belief, np.flatnonzero(belief.inside)
        self._sample = cells[np.linspace(0, len(cells) - 1, SAMPLE_CELLS).astype(int)]

    def _samples(self) -> list[Floats]:
        belief = self._belief
        if belief.model is None:
            return []
        mean, std, _ = belief.at(self._sample)
        seen = np.flatnonzero(np.isfinite(belief.seen_from_m) & belief.inside)
        return [
            mean + std * np.resize(DRAWS, SAMPLE_CELLS),
            belief.at(seen[:: 1 + len(seen) // SAMPLE_CELLS])[0],
        ]

    def chance(self) -> Floats:
        belief = self._belief
        chance = np.full(belief.grid.shape, self._share, np.float32)
        if belief.model is not None:
            threshold, near = self.sign * self.threshold(), belief.near_readings()
            for (mean, std, left), where in ((belief.at(None), np.s_[:]), (belief.at(near), near)):
                bell = chance_above(self.sign * mean, std, threshold)
                chance.ravel()[where] = bell + SURPRISE * left * (self._share - bell)
        chance *= belief.inside
        return chance
