"""A real flight as a `State`: the map on cells and on tiles, from which imagined legs take what they see."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from overfly.arrays import Floats, Mask
from overfly.maps.pooling import pool
from overfly.maps.view import View
from overfly.mission.grid import Grid
from overfly.planners.base import Survey
from overfly.planners.leads import UNLIKELY
from overfly.planners.learned import features
from overfly.planners.learned.chores import count_boxes
from overfly.planners.learned.features import INSIDE, OWN, UNKNOWN, WORTH, Candidates, describe, summed
from overfly.planners.learned.sky_moves import COST_S, LOW, Sky, appraise, flown, propose
from overfly.planners.learned.sky_prices import MARGINAL, UNIT_S, Rates, priced
from overfly.planners.learned.state import Inputs
from overfly.planners.motion import SHORTEST_M
from overfly.planners.need import scouting_pays, scouting_top_m, tour_need
from overfly.planners.route.search import ground_of
from overfly.planners.route.swath import Ground
from overfly.planners.route.tour import CELLS_ACROSS, tour_height_m
from overfly.sensing.footprint import INSPECTION_BAND

HORIZON_S = 100.0  # what comes this much later counts for 1/e
SCOUT_PRICE = 0.5  # of the mowing that scouting saves
SPARSE = 0.75  # worth is weighted by its density to minus this power, since dense patches are flown anyway
LIKELY = 2.0  # unseen ground counts as interest where its chance is this many times the field's
WORTH_A_CLIMB = 0.2  # the share of the field that is unseen
GOAL = 0.9  # the share of the interest by which the aircraft should be sweeping up


class Chart:
    """What is fixed for a task and a grid."""

    def __init__(self, task: Survey, view: View) -> None:
        self.task, grid = task, view.grid
        self.swath_m = task.camera.footprint_m(task.low_m)[0]
        self.cells = ground_of(
            task, grid, view.chance, task.low_m, CELLS_ACROSS, INSPECTION_BAND[1] * task.low_m
        )
        self.block = round(self.cells.cell_m / grid.cell_m)
        self.tile = max(1, round(self.swath_m / 2 / self.cells.cell_m))  # in those cells
        self.inside = self.on_tiles(self.on_cells(view.inside))
        tiles = Grid(grid.west_m, grid.south_m, self.tile * self.cells.cell_m, *self.inside.shape)
        self.tiles = self.cells._replace(cell_m=tiles.cell_m, ceiling_m=math.inf)
        self.scratch = (np.zeros(self.cells.worth.shape, np.int16), np.zeros(tiles.shape, np.int16))

        centres = np.stack(np.broadcast_arrays(*tiles.centres(), task.low_m), axis=-1)
        places, wanted = centres.copy(), self.inside > 0
        places[wanted] = task.moves.snap(centres[0, 0], centres[wanted][None])[0]
        self.in_reach = np.linalg.norm(places - centres, axis=-1) < 0.4 * self.swath_m
        free = shapely.contains_xy(
            task.airspace.inner.buffer(-tiles.cell_m), centres[..., 0], centres[..., 1]
        )

        across_m = math.sqrt(task.field.area)
        widest_m = 0.6 * across_m * task.low_m / self.swath_m
        top_m = min(scouting_top_m(task, grid.cell_m), widest_m)
        low_m = tour_height_m(task)
        self.sky = Sky(
            task.airspace.walls,
            np.ascontiguousarray(places[..., :2]),
            free,
            task.motion.pace,
            low_m,
            top_m := max(top_m, low_m),
            max(1.3 * self.swath_m, SHORTEST_M + 1),
            max(0.55 * task.camera.footprint_m(top_m)[0], 2 * SHORTEST_M),
        )
        self.mow_s = task.motion.pace.level / self.swath_m  # for a square metre

    def on_cells(self, layer: Floats | Mask) -> Floats:
        return pool(layer, self.block) / np.float32(self.block**2)

    def on_tiles(self, cells: Floats) -> Floats:
        return pool(cells, self.tile) / np.float32(self.tile**2)


@dataclass(frozen=True)
class Prices:
    """As the map stood when the state was read from it. Totals are sums over cells, inspected or not."""

    worth: float
    weighted: float
    paying: float  # the density of interest that just pays for flying over it
    tour_s: float
    need: float  # the share of the ground that a low tour has to cover
    known_s: float  # of touring, found and not yet flown


class _Moves(NamedTuple):
    candidates: Candidates
    costs_s: Floats
    rewards: Floats


@dataclass(frozen=True)
class SkyState:
    chart: Chart
    prices: Prices
    worth: Floats  # [cell]: the chance of interest on seen ground that is not yet inspected
    weighted: Floats
    tiles: Floats  # [layer, tile]: the rasters of `features`
    trail: Floats
    left_s: float

    @classmethod
    def of(cls, chart: Chart, view: View, trail: Floats, left_s: float) -> "SkyState":
        unseen, usual = (
            view.inside & ~view.seen,
            float(view.chance.sum()) / np.count_nonzero(view.inside) + 1e-6,
        )
        found = view.chance * (
            view.chance > np.where(unseen, np.float32(max(LIKELY * usual, 0.1)), np.float32(UNLIKELY))
        )
        every, worth = chart.on_cells(found), chart.on_cells(found * ~view.inspected)
        cell_s = chart.mow_s * view.grid.cell_m**2
        need, known_s = tour_need(view, chart.swath_m, cell_s, max(left_s, 1.0))
        tour_s = need * cell_s * np.count_nonzero(view.seen)
        total = float(every.sum()) + 1
        side = 2 * chart.tile + 1
        paying = min(chart.mow_s * chart.cells.cell_m**2 * total / (MARGINAL * tour_s + 1), 1.0)
        weight = (cv2.blur(every, (side, side)) + np.float32(paying)) ** np.float32(-SPARSE)
        weighted = worth * weight
        promise = unseen * np.clip(view.chance * np.float32(0.3 / usual) + np.float32(0.7), 0.95, 2.5)
        tiles = np.empty((features.LAYERS, *chart.inside.shape), np.float32)
        tiles[WORTH], tiles[OWN] = chart.on_tiles(worth), chart.on_tiles(weighted) * chart.in_reach
        tiles[UNKNOWN] = chart.on_tiles(chart.on_cells(promise)) * chart.in_reach
        tiles[INSIDE] = chart.inside

        prices = Prices(total, float((every * weight).sum()) + 1, paying, tour_s, need, known_s)
        return cls(chart, prices, worth, weighted, tiles, np.array(trail[-features.TRAIL - 1 :]), left_s)

    @property
    def pose(self) -> Floats:
        return np.asarray(self.trail[-1])

    @property
    def poses(self) -> Floats:
        return self._moves.candidates.poses

    @property
    def legal(self) -> Mask:
        return self._moves.candidates.legal

    @property
    def rewards(self) -> Floats:
        return self._moves.rewards

    @property
    def costs_s(self) -> Floats:
        return self._moves.costs_s

    @cached_property
    def discounts(self) -> Floats:
        return np.exp(self.costs_s / -HORIZON_S)

    @cached_property
    def _table(self) -> Floats:
        return summed(self.tiles)

    @property
    def share_left(self) -> float:
        """Of the interest that has been found."""
        return float(self._table[-1, -1, WORTH]) * self.chart.tile**2 / self.prices.worth

    @property
    def share_unseen(self) -> float:
        """Of the field. Ground beside what is interesting counts for more."""
        return min(float(self._table[-1, -1, UNKNOWN] / self._table[-1, -1, INSIDE]), 1.0)

    @property
    def potential(self) -> float:
        return -self._boxes[1] / UNIT_S

    @cached_property
    def _boxes(self) -> tuple[Floats, float]:
        chart = self.chart
        price_s = MARGINAL * self.prices.tour_s / self.prices.worth * chart.tile**2
        return count_boxes(self.tiles[WORTH], price_s, chart.tiles.cell_m * chart.sky.pace.level)

    @cached_property
    def inputs(self) -> Inputs:
        chart, prices, sky, height_m = self.chart, self.prices, self.chart.sky, float(self.trail[-1, 2])
        unseen_s = self._table[-1, -1, UNKNOWN] * chart.tiles.cell_m**2 * chart.mow_s
        left, unseen = self.share_left, self.share_unseen
        to_go = max(left * (1 - unseen) + unseen - (1 - GOAL), 0.0)
        status = [
            1.0,  # looks are taken all the way
            math.log(height_m / sky.low_m),
            math.log(sky.top_m / height_m),
            prices.need,
            math.log1p(unseen_s / 100),
            math.log1p(to_go * prices.tour_s / 50),
            math.log(prices.paying) / 2 + 1,
            math.tanh(to_go * 8),
            min(prices.known_s / max(self.left_s, 1.0), 2.0),
            math.exp(-max(self.left_s, 0.0) / 300),
            self._scouting,
            math.log(chart.swath_m * sky.pace.level / 2.3),
        ]
        ground = features.Ground(self._table, *chart.tiles[1:4])
        footprint_m = 2 * chart.tiles.across * height_m
        return describe(ground, self.trail, footprint_m, self._moves.candidates, np.array(status))

    def after(self, move: int) -> "SkyState":
        return self.at(self.poses[move], float(self.costs_s[move]))

    def at(self, pose: Floats, cost_s: float) -> "SkyState":
        chart, tiles = self.chart, self.tiles.copy()
        low = pose[2] <= chart.cells.ceiling_m
        worth, weighted = (self.worth.copy(), self.weighted.copy()) if low else (self.worth, self.weighted)
        trail = np.concatenate([self.trail[-features.TRAIL :], pose[None]])
        state = replace(
            self, worth=worth, weighted=weighted, tiles=tiles, trail=trail, left_s=self.left_s - cost_s
        )
        flown(chart.sky, *state._grounds, tiles, chart.scratch, self.trail, pose)
        return state

    @cached_property
    def _grounds(self) -> tuple[Ground, Ground, Ground]:
        cells, tiles = self.chart.cells[1:], self.chart.tiles[1:]
        return Ground(self.worth, *cells), Ground(self.weighted, *cells), Ground(self.tiles[UNKNOWN], *tiles)

    @cached_property
    def _scouting(self) -> float:
        """From 1 down to 0, as the interest already found comes to fill the battery, or the field."""
        sky, prices = self.chart.sky, self.prices
        if not scouting_pays(prices.need, sky.low_m, sky.top_m):
            return 0.0
        if self.pose[2] <= LOW * sky.low_m and self.share_unseen < WORTH_A_CLIMB:
            return 0.0
        spare_s = self.left_s - 2 * (sky.top_m - sky.low_m) * sky.pace.down
        return min(max(2 - 1.5 * prices.known_s / spare_s, 0.0), 1.0) if spare_s > 60 else 0.0

    @cached_property
    def _moves(self) -> _Moves:
        chart, prices = self.chart, self.prices
        worth, weighted, unseen = self._grounds
        poses, found = propose(chart.sky, self.tiles, unseen, self.trail, self._scouting > 0)
        figures = appraise(chart.sky, worth, weighted, unseen, chart.scratch, self.trail, poses, found)
        tile_s = SCOUT_PRICE * chart.mow_s * chart.tiles.cell_m**2
        rates = Rates(
            worth_s=prices.tour_s / prices.worth,
            weighted_s=prices.tour_s / prices.weighted,
            high_tile_s=tile_s * (1 - prices.need) * self._scouting,
            low_tile_s=tile_s,
        )
        found &= figures[:, COST_S] + chart.task.moves.finish(poses) <= self.left_s
        moves, rewards = priced(
            chart.sky, unseen, self.tiles, self._boxes[0], self.pose, poses, found, figures, rates
        )
        return _Moves(moves, figures[:, COST_S], rewards)
