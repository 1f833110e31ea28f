"""The low tour, flown in laps so that early gains come first.

The last tenth of the interest is scattered, and picking it up on the way would delay the other nine tenths.
So the first lap takes the quickest route through most of it, and later laps sweep up the rest, until the
battery or the ground worth a look runs out. Where all ground is worth the same, the lap is a lawnmower.
"""

import math
from typing import NamedTuple

import numpy as np

from overfly.arrays import Floats
from overfly.maps.pooling import pool
from overfly.maps.view import View
from overfly.mission.grid import Grid
from overfly.planners.base import Survey
from overfly.planners.coverage import mow_the_rest
from overfly.planners.leads import UNLIKELY
from overfly.planners.route.anneal import Aim
from overfly.planners.route.search import Search, ground_of
from overfly.planners.route.swath import Ground
from overfly.sensing.footprint import INSPECTION_BAND

LAPS = (0.915, 0.99, 1.0, 1.0)  # share of all the interest that is inspected by the end of each
NEVER_SKIP = 1.3  # ground that yields at least 1 / this of the lap's mean rate is not left for later
DEAREST_S = 60.0  # the longest detour for one interesting cell, unless there are very few of them
OUT_AND_BACK = 4.0  # times the draft's price, where the battery cannot finish even one row
UNSEEN = 0.01  # ground that was never seen is worth at least this
EVEN = 0.9  # mowing is best while (mean worth)² / mean(worth²), by tile, is above this
HEADROOM = 1.02  # a little above the lowest altitude, so that sagging does not narrow the swath
CELLS_ACROSS = 6

# A fresh draft is annealed long, and hot while the aircraft is still high: (at first, once settled).
MOVES = (5000, 2000)
HEAT_S = (3.0, 0.4)
SETTLING_PLANS = 20
MOVES_A_WAYPOINT = 200


def tour_height_m(task: Survey) -> float:
    return min(HEADROOM * task.low_m, task.high_m)


class _Stock(NamedTuple):
    """The interest as one plan finds it, in expected cells."""

    ground: Ground  # what is left to inspect, within reach
    total: float
    done: float
    time_s: float


class Tour:
    def __init__(self, search: Search) -> None:
        self._search, self._task = search, search.task
        self.height_m = tour_height_m(self._task)
        self._swath_m = self._task.camera.footprint_m(self._task.low_m)[0]
        self._lap = self._plans = 0
        self._price = self._cheapest = 0.0
        self._under_way = self._mowing = self._falling_short = False

    def forget(self) -> None:
        """The tour was given up for another high pass."""
        self._under_way, self._mowing, self._lap = False, False, 0

    def plan(self, view: View, route: Floats, fixed: int, time_s: float, scouting: bool) -> Floats:
        """`route` improved after its `fixed` points, or with the next lap there once it has run out."""
        chance = np.where(view.seen, view.chance * (view.chance > UNLIKELY), np.maximum(view.chance, UNSEEN))
        chance *= view.seen if scouting else view.inside
        worth = chance * ~view.inspected
        if self._lap == 0 and (self._mowing or not self._under_way) and self._even(view, worth, time_s):
            if not self._mowing:
                route = np.vstack([route[:fixed], mow_the_rest(self._task, view, route[fixed - 1])])
            self._mowing = self._under_way = True
            if len(route) > fixed:
                return route

        total, low_m = float(chance.sum()), self._task.low_m
        grid, near = self._within_reach(view, worth, route[0], time_s)
        ground = ground_of(self._task, grid, near, low_m, CELLS_ACROSS, INSPECTION_BAND[1] * low_m)
        stock = _Stock(ground, total, total - float(worth.sum()), time_s)
        redraft, self._mowing = self._falling_short or self._mowing, False
        if len(route) > fixed and not redraft:
            return self._improved(route, fixed, stock)
        if len(route) == fixed and self._under_way and not scouting:
            if self._task.motion.times(route)[-1] > 10:
                return self._improved(route, fixed, stock)
            self._lap = min(self._lap + 1, len(LAPS))
        self._under_way = True
        while self._lap < len(LAPS):
            fresh = self._drafted(route[:fixed], stock)
            if len(fresh) > fixed or scouting:
                return fresh
            self._lap += 1
        return route[:fixed]

    def _aim(self, stock: _Stock) -> Aim:
        dearest = DEAREST_S * min(max(100 / (stock.total + 1e-9), 1.0), 5.0)
        return Aim(
            goal=LAPS[min(self._lap, len(LAPS) - 1)] * stock.total - stock.done,
            slack=0.01 * stock.total + 1e-6,
            limit_s=stock.time_s,
            price_range=(min(self._cheapest, dearest), dearest),
            band_m=(self.height_m, self.height_m),
            floor_m=self.height_m,
            home_xy=self._task.airspace.home_xy,
        )

    def _drafted(self, kept: Floats, stock: _Stock) -> Floats:
        search, aim = self._search, self._aim(stock)
        route, price = search.draft(kept, stock.ground, aim, 6)
        measured = search.anneal(route, len(kept), stock.ground, aim, price, 0.0, 0)
        short_of_time = measured.time_s > 0.6 * stock.time_s
        self._cheapest = 1e-6 if short_of_time else NEVER_SKIP * measured.time_s / (measured.worth + 1e-9)
        self._price, self._plans = max(price, self._cheapest), 0
        improved = self._improved(route, len(kept), stock)
        if short_of_time and len(improved) <= len(kept) + 1:
            # At the draft's price a row only just pays for itself, and not for the way back along it.
            self._price *= OUT_AND_BACK
            improved = self._improved(route, len(kept), stock)
        return improved

    def _improved(self, route: Floats, fixed: int, stock: _Stock) -> Floats:
        age = min(self._plans / SETTLING_PLANS, 1.0)
        moves = min(MOVES[age in (0, 1)], MOVES_A_WAYPOINT * (len(route) + 4))
        cooled = age if route[0, 2] > 2 * self._task.low_m else 1.0
        heat_s = HEAT_S[0] + cooled * (HEAT_S[1] - HEAT_S[0])
        aim = self._aim(stock)._replace(uploaded=cooled == 1 and self._plans > 1)
        result = self._search.anneal(route, fixed, stock.ground, aim, self._price, heat_s, moves)
        self._price, self._plans = result.price, self._plans + 1
        # Annealing adds one waypoint at a time, so it cannot reach a far cluster that has just come to light.
        self._falling_short = (
            result.worth < 0.8 * aim.goal - aim.slack
            and result.time_s < 0.5 * stock.time_s
            and result.price < aim.price_range[1]
            and self._plans > 2
        )
        return result.points

    def _even(self, view: View, worth: Floats, time_s: float) -> bool:
        left = view.inside & ~view.inspected
        if left.sum() * view.grid.cell_m**2 > 4 * time_s * self._task.motion.speed_mps * self._swath_m:
            return False  # a compact patch near home is better than a few very long rows
        block = max(1, round(self._swath_m / view.grid.cell_m))
        sums, cells = pool(worth, block), pool(left, block)
        return bool(sums.sum() ** 2 > EVEN * cells.sum() * (sums**2 / np.maximum(cells, 1)).sum())

    def _within_reach(self, view: View, worth: Floats, here: Floats, time_s: float) -> tuple[Grid, Floats]:
        """The part of a large field that matters: what is seen, and more than could be mown around us."""
        grid = view.grid
        reach_m = 2 * math.sqrt(2 * max(time_s, 60) * self._task.motion.speed_mps * self._swath_m)
        spans = []
        for axis, start_m in ((1, grid.south_m), (0, grid.west_m)):
            near = (here[axis] + np.array([-reach_m, reach_m]) - start_m) // grid.cell_m
            cells = np.concatenate([np.flatnonzero(view.seen.any(axis=axis)), near])
            first, last = (
                np.clip([cells.min(), cells.max()], 0, grid.shape[1 - axis] - 1).astype(int).tolist()
            )
            spans.append(slice(first, last + 1))
        rows, columns = spans
        part = worth[rows, columns]
        west_m, south_m = grid.west_m + columns.start * grid.cell_m, grid.south_m + rows.start * grid.cell_m
        return Grid(west_m, south_m, grid.cell_m, part.shape[0], part.shape[1]), part
