"""What turns a learned choice of moves into a route, on a benchmark's lattice or in flight.

In flight the route is only ever added to, a stretch at a time, which keeps uploads few.
"""

from abc import ABC, abstractmethod

import numpy as np
import shapely

from overfly.arrays import Floats
from overfly.maps.view import View
from overfly.models.network import Network, load_network
from overfly.planners.base import HandOver, Situation, Survey, Task
from overfly.planners.horizon import NO_POSES
from overfly.planners.learned.features import FEATURE_VERSION, TRAIL
from overfly.planners.learned.lattice import LatticeState
from overfly.planners.learned.sky import Chart, SkyState
from overfly.planners.learned.sky_moves import LOW
from overfly.planners.learned.state import State
from overfly.planners.legs import join

AHEAD_S = (12.0, 22.0)  # a route shorter than the first is added to until it is as long as the second
PATIENCE_S = 90.0  # with no gain, on top of the time that a descent and a crossing of the field take
FINISHED = 0.01  # of the interest, or of the field: a remainder that is not worth handing over


class Learned(ABC):
    name: str  # in the registry

    def __init__(self, task: Task) -> None:
        self.task = task
        self.network: Network = task.model or load_network(self.name, FEATURE_VERSION, None)
        self._before: LatticeState | None = None
        self._chart: Chart | None = None
        self._planned: Floats = NO_POSES  # the last waypoints that were given out
        self._gained, self._gained_at_s = np.zeros(2), np.inf

    @abstractmethod
    def choose(self, state: State) -> int:
        """A move from `state`, which has a legal one."""

    def plan(self, view: View, situation: Situation) -> Floats:
        if isinstance(self.task, Survey):
            return self._fly(self.task, view, situation)
        pose = np.asarray(situation.position, np.float64)
        state = self._before = LatticeState.of(self.task, view, pose, situation.time_left_s, self._before)
        return state.poses[[self.choose(state)]] if state.legal.any() else NO_POSES

    def _fly(self, task: Survey, view: View, situation: Situation) -> Floats:
        if task.camera.is_point:  # no network has trained on a map that is inferred between the lines
            raise HandOver(f"{self.name} needs a camera")
        chart = self._chart = self._chart or Chart(task, view)
        self._watch(chart, view, situation)
        route = np.vstack([situation.position, situation.ahead]).astype(np.float64)
        times_s = task.motion.times(route)
        if times_s[-1] >= AHEAD_S[0]:
            return situation.ahead
        passed = self._planned[: max(len(self._planned) - len(situation.ahead), 0)]
        state = SkyState.of(chart, view, np.vstack([passed, route[0]]), situation.time_left_s)
        for pose, cost_s in zip(route[1:], np.diff(times_s), strict=True):
            state = state.at(pose, cost_s)
        while times_s[-1] < AHEAD_S[1] and state.legal.any() and not _only_crumbs(state, view):
            move = self.choose(state)
            pose = np.array([*task.airspace.nearest(state.poses[move, :2]), state.poses[move, 2]])
            route = np.vstack([route, join(task.airspace, route[-1], pose[None])])
            times_s, state = task.motion.times(route), state.after(move)
        in_hand_s = state.left_s - float(task.moves.finish(state.pose))
        unfinished = not _finished(state) and in_hand_s > PATIENCE_S
        if len(route) == 1 + situation.committed and unfinished:
            raise HandOver(f"{self.name} has no move left")
        self._planned = np.vstack([passed[-TRAIL:], route[1:]])
        return route[1:]

    def _watch(self, chart: Chart, view: View, situation: Situation) -> None:
        """Gain is a footprint of new ground seen, or a cell's worth of interest inspected."""
        task, sky, left_s = chart.task, chart.sky, situation.time_left_s
        footprint = (chart.swath_m / view.grid.cell_m) ** 2
        gained = np.array([np.count_nonzero(view.seen) / footprint, view.chance[view.inspected].sum()])
        self._gained = np.minimum(self._gained, gained)  # a percentile moves as more is seen
        ferrying = task.field.distance(shapely.Point(situation.position[:2])) > chart.swath_m
        untimed = ferrying or left_s > self._gained_at_s or np.isinf(self._gained_at_s)
        if untimed or (gained > self._gained + 1).any():
            self._gained, self._gained_at_s = gained, left_s
        journey_s = max((sky.top_m - sky.low_m) * sky.pace.down, task.field.area**0.5 * sky.pace.level)
        if self._gained_at_s - left_s > PATIENCE_S + journey_s:
            raise HandOver(f"{self.name} stopped gaining")


def _finished(state: SkyState) -> bool:
    return max(state.share_left, state.share_unseen) <= FINISHED


def _only_crumbs(state: SkyState, view: View) -> bool:
    """Whether all that is left would not count as a gain. A network would cross the field for each crumb."""
    chart = state.chart
    return bool(
        _finished(state)
        and state.pose[2] <= LOW * chart.sky.low_m  # from higher up, the last leg may yet find something
        and state.share_unseen * chart.task.field.area < chart.swath_m**2
        and state.worth.sum() * chart.cells.cell_m**2 < view.grid.cell_m**2
    )
