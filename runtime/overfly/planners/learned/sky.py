"""A real flight as a `State`. Its reward is in seconds: what a move gains, less the time that it takes.

Inspecting is priced so that the whole low tour earns a little more than it takes, and scouting by the mowing
that it saves. Scattered interest is weighted up, since dense patches will be flown to whatever happens.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
import shapely

from overfly.arrays import Floats, Mask, kernel
from overfly.maps.pooling import pool
from overfly.maps.view import View
from overfly.mission.grid import Grid
from overfly.planners.base import Survey
from overfly.planners.learned import features, sky_moves
from overfly.planners.learned.features import INSIDE, OWN, UNKNOWN, WORTH, Candidates, describe, summed
from overfly.planners.learned.sky_moves import COST_S, SHORTEST_M, Sky, appraise, flown, propose
from overfly.planners.learned.state import Inputs
from overfly.planners.need import tour_need
from overfly.planners.route.scout import LOWEST
from overfly.planners.route.search import Search
from overfly.planners.route.swath import Ground
from overfly.planners.route.tour import CELLS_ACROSS, HEADROOM, UNLIKELY
from overfly.sensing.footprint import INSPECTION_BAND

UNIT_S = 50.0  # of reward
HORIZON_S = 120.0  # what comes this much later counts for 1/e
TOUR_PRICE = 1.5
SCOUT_PRICE = 0.5
SPARSE = 0.4  # worth is weighted by its density to the power of minus this
GOAL = 0.9  # the share of the interest by which the aircraft should be sweeping up


class Chart:
    """What is fixed for a task and a grid."""

    def __init__(self, task: Survey, view: View) -> None:
        self.task, grid = task, view.grid
        self.swath_m = task.camera.footprint_m(task.low_m)[0]
        self.cells = Search(task).ground(
            grid, view.chance, task.low_m, CELLS_ACROSS, INSPECTION_BAND[1] * task.low_m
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
        top_m = min(task.high_m, task.camera.focal_px * grid.cell_m, widest_m)
        low_m = min(HEADROOM * task.low_m, task.high_m)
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
    tour_s: float
    need: float  # the share of the ground that a low tour has to cover
    known_s: float  # of touring, found and not yet flown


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
        found = view.chance * (view.seen & (view.chance > UNLIKELY))
        every, worth = chart.on_cells(found), chart.on_cells(found * ~view.inspected)
        side = 2 * chart.tile + 1
        weight = (cv2.blur(every, (side, side)) + np.float32(0.02)) ** np.float32(-SPARSE)
        weighted = worth * weight
        tiles = np.empty((features.LAYERS, *chart.inside.shape), np.float32)
        tiles[WORTH], tiles[OWN] = chart.on_tiles(worth), chart.on_tiles(weighted) * chart.in_reach
        tiles[UNKNOWN] = chart.on_tiles(chart.on_cells(view.inside & ~view.seen)) * chart.in_reach
        tiles[INSIDE] = chart.inside

        cell_s = chart.mow_s * view.grid.cell_m**2
        need, known_s = tour_need(view, chart.swath_m, cell_s, max(left_s, 1.0))
        tour_s = need * cell_s * np.count_nonzero(view.seen)
        prices = Prices(float(every.sum()) + 1, float((every * weight).sum()) + 1, tour_s, need, known_s)
        return cls(chart, prices, worth, weighted, tiles, np.array(trail[-features.TRAIL - 1 :]), left_s)

    @property
    def pose(self) -> Floats:
        return np.asarray(self.trail[-1])

    @property
    def poses(self) -> Floats:
        return self._moves[0].poses

    @property
    def legal(self) -> Mask:
        return self._moves[0].legal

    @property
    def rewards(self) -> Floats:
        return self._moves[0].rewards

    @property
    def costs_s(self) -> Floats:
        return self._moves[1]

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
        return float(self._table[-1, -1, UNKNOWN] / self._table[-1, -1, INSIDE])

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
            to_go,
            math.tanh(to_go * 8),
            min(prices.known_s / max(self.left_s, 1.0), 2.0),
            math.exp(-max(self.left_s, 0.0) / 300),
            self._scouting,
            math.log(chart.swath_m * sky.pace.level / 2.3),
        ]
        ground = features.Ground(self._table, *chart.tiles[1:4])
        footprint_m = 2 * chart.tiles.across * height_m
        return describe(ground, self.trail, footprint_m, self._moves[0], np.array(status))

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
        if sky.top_m < LOWEST * sky.low_m or 1 - prices.need < 1.3 * sky.low_m / sky.top_m:
            return 0.0
        spare_s = self.left_s - 2 * (sky.top_m - sky.low_m) * sky.pace.down
        return min(max(2 - 1.5 * prices.known_s / spare_s, 0.0), 1.0) if spare_s > 60 else 0.0

    @cached_property
    def _moves(self) -> tuple[Candidates, Floats]:
        chart, prices = self.chart, self.prices
        worth, weighted, unseen = self._grounds
        poses, found = propose(chart.sky, self.tiles, unseen, self.trail, self._scouting > 0)
        figures = appraise(chart.sky, worth, weighted, unseen, chart.scratch, self.trail, poses, found)
        tile_s = SCOUT_PRICE * chart.mow_s * chart.tiles.cell_m**2
        tour_s = TOUR_PRICE * prices.tour_s
        rates = (
            tour_s / prices.worth,
            tour_s / prices.weighted,
            tile_s * (1 - prices.need) * self._scouting,
            tile_s,
        )
        costs_s = figures[:, COST_S]
        in_time = costs_s + chart.task.moves.finish(poses) <= self.left_s
        legal, gains, costs, rewards, spare = _priced(
            chart.sky, figures, poses, found & in_time, self.trail[-1, 2], rates
        )
        return Candidates(
            poses, legal, 2 * unseen.across * poses[:, 2], gains, costs, rewards, spare
        ), costs_s


@kernel
def _priced(
    sky: Sky,
    figures: Floats,
    poses: Floats,
    found: Mask,
    height_m: float,
    rates: tuple[float, float, float, float],
) -> tuple[Mask, Floats, Floats, Floats, Floats]:
    """`rates` are the seconds earned by worth, by weighted worth, and by a tile seen from high and from low."""
    usual_s = 2 * sky.low_ray_m * sky.pace.level
    legal, gains, rewards = found.copy(), np.zeros(len(poses)), np.zeros(len(poses))
    spare = np.zeros((len(poses), 11))
    for move in np.flatnonzero(found):
        cost_s, corner_s, worth, weighted, beside, scouted = figures[move]
        high = max(poses[move, 2], height_m) > 1.05 * sky.low_m
        inspected_s, scouted_s = rates[1] * weighted, rates[2 if high else 3] * scouted
        gliding = poses[move, 2] < height_m - 1
        legal[move] = weighted > 0.02 or (scouted > 0.02 and (rates[2] > 0 or not high)) or gliding
        gains[move] = (inspected_s + scouted_s) / (2 * usual_s)
        rewards[move] = (inspected_s + scouted_s - cost_s) / UNIT_S
        spare[move, 0] = math.sqrt(rates[0] * worth / (2 * cost_s))
        spare[move, 1] = math.sqrt(inspected_s / (2 * cost_s))
        spare[move, 2] = math.sqrt(scouted_s / (2 * cost_s))
        spare[move, 3] = math.sqrt(rates[1] * beside / (2 * cost_s))
        spare[move, 4] = beside / (beside + weighted + 1e-6)
        spare[move, 5] = corner_s / 2
        spare[move, 6] = math.log(poses[move, 2] / sky.low_m)
        spare[move, 7] = math.asinh(10 * rewards[move])
        spare[move, 8] = sky_moves.INSPECTING <= move < sky_moves.SCOUTING
        spare[move, 9] = move >= sky_moves.SCOUTING
        spare[move, 10] = gliding
    return legal, gains, figures[:, COST_S] / usual_s, rewards, spare
