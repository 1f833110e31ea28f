"""The high pass: whether it pays, and its route.

Seeing a cell from high up saves mowing it, unless it then has to be inspected anyway. That saving is the
price at which the pass is annealed, heights included, so it climbs and descends on the way and leaves out
corners that cost more than they save. The first lap of the tour leaves some interest for later anyway, so the
last few corners are worth less than that saving, and are left too.
"""

import numpy as np

from overfly.arrays import Floats
from overfly.maps.view import View
from overfly.planners.need import LOWEST_SCOUT, choice_pays, scouting_pays, scouting_top_m, tour_need
from overfly.planners.route.anneal import Aim, Result
from overfly.planners.route.search import Search, ground_of

HEIGHTS = (0.5, 0.72, 0.9, 1.0)  # to draft at, as shares of the top
DRAFTED_SHARE = 0.92
DEAREST = 1.5  # ground that costs more than this many times the pass's mean is left unseen
BATTERY_SHARE = 0.4  # the most of the time left that one pass may take
HOME_SHARE = 0.5  # of the way home from its end, counted in that: the tour will make use of the rest
CELLS_ACROSS = 14
MOVES = 2500


class Scout:
    def __init__(self, search: Search) -> None:
        self._search = search
        self._top_m = self._dearest = 0.0
        self._back_by_s = 0.0  # the time left at which this pass must be over
        self._wait_until_s = np.inf  # the time left before which a pass that did not pay is not tried again

    def plan(self, view: View, route: Floats, fixed: int, time_s: float, under_way: bool) -> Floats | None:
        """`route` improved, or with a new pass after its `fixed` points; None if scouting does not pay."""
        task = self._search.task
        swath_m = task.camera.footprint_m(task.low_m)[0]
        mow_s = view.grid.cell_m**2 / swath_m * task.motion.pace.level  # for one cell
        top_m = scouting_top_m(task, view.grid.cell_m)
        if not scouting_pays(0.0, task.low_m, top_m) or (not under_way and time_s > self._wait_until_s):
            return None
        unseen = view.to_scout()
        if not under_way and float(unseen.sum()) * mow_s < 60:
            return None
        need, known_s = tour_need(view, swath_m, mow_s, time_s)
        price = (1 - need) * mow_s
        enough = known_s > (4.0 if under_way else 0.5) * time_s or (
            known_s > time_s and not choice_pays(view, swath_m, mow_s, time_s, mow_s * task.low_m / top_m)
        )
        if enough or not scouting_pays(need, task.low_m, top_m):
            self._wait_until_s = time_s - 30
            return None
        if not under_way:
            return self._begin(view, unseen, route[:fixed], top_m, price, time_s)
        price = min(price, self._dearest)
        ground = ground_of(task, view.grid, unseen, self._top_m, CELLS_ACROSS, np.inf)
        aim = self._aim(self._top_m, price, time_s)._replace(uploaded=route[0, 2] > 0.6 * self._top_m)
        return self._search.anneal(route, fixed, ground, aim, price, 0.5, MOVES // 5).points

    def _aim(self, top_m: float, price: float, time_s: float) -> Aim:
        task = self._search.task
        band_m = (max(LOWEST_SCOUT * task.low_m, top_m / 6), top_m)
        limit_s = time_s - self._back_by_s
        prices, home_xy = (price / 30, price), task.airspace.home_xy
        return Aim(np.inf, 1.0, limit_s, prices, band_m, task.low_m, home_xy, home_share=HOME_SHARE)

    def _begin(
        self, view: View, unseen: Floats, kept: Floats, top_m: float, price: float, time_s: float
    ) -> Floats | None:
        """The pass that saves most, of those from a few heights; none unless it saves a good deal."""
        search, task = self._search, self._search.task
        self._back_by_s = (1 - BATTERY_SHARE) * time_s
        self._wait_until_s = time_s - 30
        best, best_s = None, 10.0

        def spent_s(result: Result) -> float:
            return float(result.time_s + (result.points[-1, 2] - task.low_m) * task.motion.pace.down)

        for height_m in sorted({max(top_m * share, LOWEST_SCOUT * task.low_m) for share in HEIGHTS}):
            ground = ground_of(task, view.grid, unseen, height_m, CELLS_ACROSS, np.inf)
            aim = self._aim(height_m, price, time_s)
            route, _ = search.draft(
                kept, ground, aim._replace(goal=DRAFTED_SHARE * float(ground.worth.sum())), 6
            )
            drafted = search.anneal(route, len(kept), ground, aim, price, 0.0, 0)
            dearest = min(price, DEAREST * spent_s(drafted) / (drafted.worth + 1e-9))
            aim = self._aim(height_m, dearest, time_s)
            result = search.anneal(route, len(kept), ground, aim, dearest, 3.0, MOVES)
            # Ground beyond what the battery could inspect only widens the choice.
            mowing_s = price * result.worth
            saved_s = min(mowing_s, (time_s * mowing_s) ** 0.5) - 1.2 * spent_s(result)
            if saved_s > best_s:
                best, best_s, self._top_m, self._dearest = result.points, saved_s, height_m, dearest
        return best
