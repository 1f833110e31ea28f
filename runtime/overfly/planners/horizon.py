"""What the papers' planners share: each searches a few looks ahead, flies a little, and searches again.

A planner supplies `search`, which sees only a `State`: an outlook, a pose and a budget. `Receding` turns that
into a route, for a benchmark or for a flight.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from overfly.arrays import Floats
from overfly.maps.outlook import Outlook
from overfly.maps.view import View
from overfly.planners.base import Situation, Survey, Task
from overfly.planners.leads import Leads

NEARBY = 40  # options weighed for each look after the first
ROUNDING = 1e-9  # lets the last step of a way to the end be taken when the budget fits it exactly
STRETCH_S = 12.0  # a flight's route is made at least this long, so that uploads are few
MOST_LOOKS = 5  # of one stretch

NO_POSES: Floats = np.empty((0, 3))


class Steps(NamedTuple):
    """Moves from one pose, cheapest first."""

    poses: Floats  # [step, 3]
    costs: Floats
    needs: Floats  # the cost, and that of finishing afterwards

    def where(self, chosen: np.ndarray | slice) -> "Steps":
        return Steps(self.poses[chosen], self.costs[chosen], self.needs[chosen])


class Chart:
    """A task's moves, each priced once."""

    def __init__(self, task: Task) -> None:
        self.moves, self.offset = task.moves, task.cost_offset
        self._nearby: dict[bytes, Steps] = {}

    def steps(self, here: Floats, poses: Floats) -> Steps:
        costs = self.moves.cost(here, poses)
        order = np.argsort(costs, kind="stable")
        order = order[costs[order] > 0]  # a free look could be repeated for ever
        return Steps(poses[order], costs[order], costs[order] + self.moves.finish(poses[order]))

    def nearby(self, here: Floats) -> Steps:
        if (key := here.tobytes()) not in self._nearby:
            steps = self.steps(here, self.moves.options(here))
            self._nearby[key] = steps.where(np.arange(min(NEARBY, len(steps.costs))))
        return self._nearby[key]


class State:
    """Where a search stands. Nothing is worked out until it is asked for.

    With `far`, all the task's options are open and those poses too; without, only the nearest options.
    """

    def __init__(
        self, chart: Chart, outlook: Callable[[], Outlook], pose: Floats, left: float, far: Floats | None
    ) -> None:
        self.chart, self.pose, self.left = chart, pose, left
        self._outlook, self._far = outlook, far

    @cached_property
    def outlook(self) -> Outlook:
        return self._outlook()

    @cached_property
    def steps(self) -> Steps:
        """Those that leave enough to finish."""
        if self._far is None:
            steps = self.chart.nearby(self.pose)
        else:
            steps = self.chart.steps(self.pose, np.vstack([self.chart.moves.options(self.pose), self._far]))
        affordable = steps.needs <= self.left + ROUNDING
        return steps if affordable.all() else steps.where(affordable)

    @cached_property
    def gains(self) -> Floats:
        return self.outlook.gains(self.steps.poses)

    @cached_property
    def rates(self) -> Floats:
        """The thesis's reward for each step: gain over cost."""
        return self.gains / (self.steps.costs + self.chart.offset)

    def after(self, step: int) -> "State":
        return self.at(self.steps.poses[step], float(self.steps.costs[step]))

    def at(self, pose: Floats, cost: float, far: Floats | None = None) -> "State":
        return State(self.chart, lambda: self.outlook.after(pose), pose, self.left - cost, far)


class Receding(ABC):
    def __init__(self, task: Task) -> None:
        self._task, self._chart = task, Chart(task)
        self._random = np.random.default_rng(task.seed)
        self._leads = Leads(task) if isinstance(task, Survey) else None

    @abstractmethod
    def search(self, state: State, rest: Floats) -> Floats:
        """[look, 3], at least one, each affordable after those before. `state` has a step to take.

        `rest` is what has not been flown of the last answer.
        """

    def plan(self, view: View, situation: Situation) -> Floats:
        if self._leads is not None:
            return self._fly(view, situation, self._leads)
        here = np.asarray(situation.position, np.float64)
        state = State(self._chart, lambda: view.outlook, here, situation.time_left_s, NO_POSES)
        return self.search(state, situation.ahead) if len(state.steps.costs) else NO_POSES

    def _fly(self, view: View, situation: Situation, leads: Leads) -> Floats:
        """The route in force stands until its end is near, and then gets one more stretch."""
        if len(situation.ahead) > situation.committed:
            return situation.ahead
        moves, motion = self._task.moves, leads.task.motion
        route = np.vstack([situation.position, situation.ahead])
        left_s = situation.time_left_s - motion.times(route)[-1]
        far = leads.poses(view, route[-1], left_s)
        if not len(far):
            return situation.ahead
        state = State(self._chart, lambda: view.outlook, route[0], left_s, far)
        for pose in situation.ahead:
            state = state.at(pose, 0.0, far)
        looks, until_s = NO_POSES, motion.times(route)[-1] + STRETCH_S
        for _ in range(MOST_LOOKS):
            if not len(looks):
                if not len(state.steps.costs):
                    break
                looks = self.search(state, NO_POSES)
            look, looks = looks[0], looks[1:]
            longer = np.vstack([route, moves.legs(route[-1], look)])
            flown_s = motion.times(longer)[-1]
            left_s = situation.time_left_s - flown_s
            if left_s < moves.finish(look):  # the search only estimates detours and corners
                break
            route = longer
            leads.visit(look)
            if flown_s >= until_s:
                break
            state = state.at(look, state.left - left_s, far)
        return route[1:]
