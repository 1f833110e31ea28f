"""Asks the planner for routes, and lets none into force that has not been checked.

The aircraft flies on while the planner thinks. If the planner is slow, raises or answers wrongly, the route
in force stands; when that runs out, the aircraft goes home.
"""

import math
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np

from overfly.arrays import Floats
from overfly.flight.budget import Point
from overfly.flight.course import Course, agreement, same
from overfly.flight.rolling import Rules
from overfly.flight.voice import Voice
from overfly.flight.worker import Worker
from overfly.planners.base import Situation

REPLAN_S = 3.0
COMMITTED_S = 5.0
SLOW_S = 10.0


class _Asked(NamedTuple):
    answer: Future[Floats]
    time_s: float
    ahead: list[Point]
    committed: int
    passed: int


class Planning:
    def __init__(self, course: Course, worker: Worker, voice: Voice) -> None:
        self._course, self._worker, self._voice = course, worker, voice
        self._asked: _Asked | None = None
        self._asked_s = -math.inf
        self._asked_at_end = False
        self.ending = False  # the planner has seen the end of the route come near, and added nothing
        self.failure: str | None = None  # what was wrong with its latest answer

    def step(self, now_s: float, position: Point, rules: Rules) -> None:
        if self._asked is None and self._due(now_s, position, rules):
            self._ask(now_s, position, rules)
        if self._asked and self._asked.answer.done():
            asked, self._asked = self._asked, None
            self._take(now_s, asked, rules)
        elif self._asked and now_s - self._asked.time_s > SLOW_S:
            self._voice.say(now_s, "planner is slow, keeping to the route", warning=True)

    def restart(self) -> None:
        """The airspace has changed: an answer on its way is void, and a new one is due."""
        self._asked, self._asked_s, self.ending, self.failure = None, -math.inf, False, None

    def _committed(self, position: Point, rules: Rules) -> int:
        motion, time_s = rules.budget.motion, 0.0
        for count, point in enumerate(self._course.route):
            level_s = math.dist(position[:2], point[:2]) / motion.speed_mps
            rise_m = point[2] - position[2]
            time_s += max(level_s, rise_m / motion.climb_mps, -rise_m / motion.descent_mps)
            if time_s > COMMITTED_S:
                return count
            position = point
        return len(self._course.route)

    def _due(self, now_s: float, position: Point, rules: Rules) -> bool:
        if now_s - self._asked_s >= REPLAN_S:
            return True
        return not self._asked_at_end and self._committed(position, rules) == len(self._course.route)

    def _ask(self, now_s: float, position: Point, rules: Rules) -> None:
        ahead, budget = list(self._course.route), rules.budget
        committed = self._committed(position, rules)
        left_s = budget.left_s(now_s)
        if budget.takeoff_s is None:
            left_s -= budget.pace * budget.motion.takeoff_s(position[2])
        time_left_s = rules.planner_time_s(ahead[-1] if ahead else position, left_s)
        situation = Situation(np.array(position), np.array(ahead).reshape(-1, 3), committed, time_left_s)
        self._asked = _Asked(
            self._worker.plan(now_s, situation), now_s, ahead, committed, self._course.passed
        )
        self._asked_s, self._asked_at_end = now_s, committed == len(ahead)

    def _take(self, now_s: float, asked: _Asked, rules: Rules) -> None:
        while self._worker.notices:
            self._voice.say(now_s, self._worker.notices.popleft(), warning=True)
        kept = asked.ahead[: asked.committed]
        if error := asked.answer.exception():
            return self._reject(now_s, f"raised {error!r}")
        if fault := rules.fault(asked.answer.result()):
            return self._reject(now_s, f"gave a route that {fault}")
        route: list[Point] = [(x, y, height) for x, y, height in asked.answer.result().tolist()] or kept
        if agreement(route, kept) < len(kept):
            return self._reject(now_s, "changed waypoints that were too close to change")
        self.failure = None

        passed = self._course.passed - asked.passed
        if passed > asked.committed or agreement(self._course.route, kept[passed:]) < len(kept) - passed:
            self._voice.counts["plans_late"] += 1
            self._asked_s = -math.inf
            return None
        self.ending = len(route) == len(kept)
        self._course.route = kept[passed:] + [
            point for i, point in enumerate(route) if i >= len(kept) and not (i and same(point, route[i - 1]))
        ]
        self._asked_at_end = self._asked_at_end and (self.ending or len(kept) == 0)
        self._voice.counts["plans"] += 1
        return self._voice.note(now_s, "adopted", asked_s=asked.time_s, passed=passed)

    def _reject(self, now_s: float, failure: str) -> None:
        if failure != self.failure:
            self._voice.note(now_s, "fault", what="planner", error=failure)
        self.failure = failure
        self._voice.counts["plans_rejected"] += 1
        self._voice.say(now_s, "planner failed, keeping to the route", warning=True)
