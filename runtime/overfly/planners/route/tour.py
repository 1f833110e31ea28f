"""The low tour, flown in laps so that early gains come first.

The last tenth of the interest is scattered, and picking it up on the way would delay the other nine tenths by
about as long again. So the first lap takes the quickest route through most of it, and later laps sweep up the
rest, until the battery or the ground worth a look runs out.
"""

import math

import numpy as np

from overfly.arrays import Floats
from overfly.maps.view import View
from overfly.mission.grid import Grid
from overfly.planners.route.anneal import Aim
from overfly.planners.route.search import Search
from overfly.sensing.footprint import INSPECTION_BAND

LAPS = (0.93, 0.99, 1.0, 1.0)  # share of all the interest that is inspected by the end of each
NEVER_SKIP = 2.0  # ground that yields at least 1 / this of the lap's mean rate is not left for later
DEAREST_S = 60.0  # the longest detour for one interesting cell, unless there are very few of them
UNLIKELY = 0.03  # seen cells less likely than this to be interesting are not worth a look
UNSEEN = 0.01  # ground that was never seen is worth at least this
HEADROOM = 1.02  # a little above the lowest altitude, so that sagging does not narrow the swath
CELLS_ACROSS = 6
# A fresh draft is annealed long and hot, and from then on less with each plan: (at first, in the end).
MOVES = (8000, 3500)
HEAT_S = (3.0, 0.4)
SETTLING_PLANS = 20
MOVES_A_WAYPOINT = 200


class Tour:
    def __init__(self, search: Search) -> None:
        self._search = search
        task = search.task
        self.height_m = min(HEADROOM * task.low_m, task.high_m)
        self._lap = self._plans = 0
        self._price = self._cheapest = 0.0
        self._under_way = False
        self._falling_short = False

    def forget(self) -> None:
        """The tour was given up for another high pass."""
        self._under_way, self._lap = False, 0

    def plan(self, view: View, route: Floats, fixed: int, time_s: float, scouting: bool) -> Floats:
        """`route` improved after its `fixed` points, or with the next lap there once it has run out."""
        chance = np.where(view.seen, view.chance * (view.chance > UNLIKELY), np.maximum(view.chance, UNSEEN))
        chance *= view.seen if scouting else view.inside
        total = float(chance.sum())
        worth = chance * ~view.inspected
        done = total - float(worth.sum())
        grid, worth = self._within_reach(view, worth, route, time_s)
        task = self._search.task
        ground = self._search.ground(grid, worth, task.low_m, CELLS_ACROSS, INSPECTION_BAND[1] * task.low_m)
        dearest = DEAREST_S * min(max(100 / (total + 1e-9), 1.0), 5.0)

        def aim() -> Aim:
            prices = (min(self._cheapest, dearest), dearest)
            band_m = (self.height_m, self.height_m)
            goal = LAPS[self._lap] * total - done
            return Aim(
                goal, 0.01 * total + 1e-6, time_s, prices, band_m, self.height_m, task.airspace.home_xy
            )

        def improved(start: Floats) -> Floats:
            age = min(self._plans / SETTLING_PLANS, 1.0)
            self._plans += 1
            moves = min(MOVES[age == 1] // (2 if age == 0 else 1), MOVES_A_WAYPOINT * (len(start) + 4))
            heat_s = HEAT_S[1] if start[0, 2] < 2 * task.low_m else HEAT_S[0] + age * (HEAT_S[1] - HEAT_S[0])
            wish = aim()
            result = self._search.anneal(start, fixed, ground, wish, self._price, heat_s, moves)
            self._price = result.price
            self._falling_short = result.worth < 0.8 * wish.goal - wish.slack and result.time_s < 0.6 * time_s
            self._falling_short &= result.price < dearest
            return result.points

        if len(route) > fixed and not self._falling_short:
            return improved(route)
        if len(route) == fixed and self._under_way and not scouting:
            if fixed > 1 and self._search.task.motion.times(route)[-1] > 10:
                return improved(route)
            self._lap += 1
        self._under_way = True
        while self._lap < len(LAPS):
            fresh, self._price = self._search.draft(route[:fixed], ground, aim(), 6)
            drafted = self._search.anneal(fresh, fixed, ground, aim(), self._price, 0.0, 0)
            time_limited = drafted.time_s > 0.7 * time_s
            self._cheapest = 1e-6 if time_limited else NEVER_SKIP * drafted.time_s / (drafted.worth + 1e-9)
            self._price, self._plans = max(self._price, self._cheapest), 0
            fresh = improved(fresh)
            if len(fresh) > fixed or scouting:
                return fresh
            self._lap += 1
        self._lap = len(LAPS) - 1
        return route[:fixed]

    def _within_reach(self, view: View, worth: Floats, route: Floats, time_s: float) -> tuple[Grid, Floats]:
        """The part of a large field that matters: what has been seen, and more than could be mown around us."""
        task, grid = self._search.task, view.grid
        reach_m = math.sqrt(
            2 * max(time_s, 60) * task.motion.speed_mps * task.camera.footprint_m(task.low_m)[0]
        )
        spans = []
        for axis, start_m in ((1, grid.south_m), (0, grid.west_m)):
            seen = np.flatnonzero(view.seen.any(axis=axis))
            near = (
                np.array([route[0, axis] - 2 * reach_m, route[0, axis] + 2 * reach_m]) - start_m
            ) // grid.cell_m
            cells = np.clip(np.concatenate([seen, near]), 0, grid.shape[1 - axis] - 1).astype(int)
            spans.append(slice(cells.min(), cells.max() + 1))
        rows, columns = spans
        part = worth[rows, columns]
        west_m, south_m = grid.west_m + columns.start * grid.cell_m, grid.south_m + rows.start * grid.cell_m
        return Grid(float(west_m), float(south_m), grid.cell_m, part.shape[0], part.shape[1]), part
