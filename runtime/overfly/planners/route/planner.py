"""Joins the high pass and the low tour into one route, and warm-starts both from what is left of it."""

import numpy as np

from overfly.arrays import Floats
from overfly.maps.view import View
from overfly.planners.base import Situation, Survey
from overfly.planners.legs import join
from overfly.planners.route.scout import Scout
from overfly.planners.route.search import Search
from overfly.planners.route.tour import Tour

TOUR_LEAD_S = 80.0  # the tour is drafted this long before the aircraft is down, to have time to improve it


class Route:
    def __init__(self, task: Survey) -> None:
        self._task = task
        search = Search(task)
        self._scout, self._tour = Scout(search), Tour(search)
        self._fruitless = False  # the pass is ending, and has found nothing to inspect

    def plan(self, view: View, situation: Situation) -> Floats:
        task, ahead = self._task, situation.ahead
        time_s = float(situation.time_left_s - task.motion.return_s(0.0, task.low_m))
        route = np.vstack([situation.position, ahead])
        if not len(ahead):
            route[0, :2] = task.airspace.path(route[0, :2], route[0, :2])[0]
        committed = 1 + situation.committed
        above = np.flatnonzero(ahead[:, 2] > 1.2 * task.low_m)
        high = int(above[-1]) + 2 if len(above) else 1  # points of `route` up to the end of the high pass

        # The waypoint being flown to stays, however far off it is: a new one would need an upload.
        steady = min(max(committed, 2), len(route))
        if high > 1:
            scouted = self._scout.plan(view, route[:high], min(steady, high), time_s, under_way=True)
        else:
            scouted = self._scout.plan(view, route, committed, time_s, under_way=False)
        if scouted is None:
            if high > committed:
                self._tour.forget()
                route = route[:committed]
            fixed = committed if route[0, 2] > 3 * task.low_m else min(steady, len(route))
            return self._tour.plan(view, route, fixed, time_s, scouting=False)[1:]
        if high == 1:
            self._tour.forget()
            self._fruitless = False
        low = route[high:] if high > 1 else route[:0]

        scout_s = task.motion.times(scouted)[-1]
        down_s = (scouted[-1, 2] - task.low_m) * task.motion.pace.down
        if scout_s + down_s > TOUR_LEAD_S and scout_s > 15 and not len(low) and len(scouted) > committed:
            return scouted[1:]
        if committed > high > 1:
            scouted = route[:high]
        else:  # the pass may now end somewhere else
            low = np.vstack([join(task.airspace, scouted[-1], low[:1]), low[1:]])
            low[:, 2] = self._tour.height_m
        fixed = max(len(scouted), committed)
        route = self._tour.plan(view, np.vstack([scouted, low]), fixed, time_s, scouting=not self._fruitless)
        if len(route) == committed and not self._fruitless:
            # Adding nothing would end the flight, with the ground that the pass left out never seen.
            self._fruitless = True
            self._tour.forget()
            route = self._tour.plan(view, route, committed, time_s, scouting=False)
        return route[1:]
