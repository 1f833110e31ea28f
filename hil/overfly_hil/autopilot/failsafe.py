"""Failsafes: which of them is in force, and when the pilot has overridden it."""

from collections.abc import Callable
from enum import IntEnum

from overfly_hil.autopilot.params import Params
from overfly_hil.autopilot.wire import Event


class Action(IntEnum):
    """The most severe wins."""

    NONE = 0
    HOLD = 1
    RETURN = 2
    LAND = 3
    DESCEND = 4


FENCE_ACTIONS = {2: Action.HOLD, 3: Action.RETURN, 5: Action.LAND}
LINK_ACTIONS = {1: Action.HOLD, 2: Action.RETURN, 3: Action.LAND}
CRITICAL_BATTERY_ACTIONS = {1: Action.RETURN, 2: Action.LAND, 3: Action.RETURN}
EMPTY_BATTERY_ACTIONS = {1: Action.RETURN, 2: Action.LAND, 3: Action.LAND}


class Failsafe:
    """Except for a lost position, a cause stays in force until the pilot changes mode."""

    def __init__(self, params: Params, emit: Callable[[Event], None]) -> None:
        self._params, self._emit = params, emit
        self._present: set[str] = set()
        self._latched = Action.NONE
        self._acts_s = 0.0
        self.action = Action.NONE

    def update(self, time_s: float, causes: dict[str, Action], position_lost: bool) -> None:
        for cause, action in causes.items():
            if cause not in self._present and action > self._latched:
                if self._latched is Action.NONE and action is not Action.HOLD:
                    self._acts_s = time_s + self._params["COM_FAIL_ACT_T"]
                self._latched = action
        self._present = set(causes)
        waiting = self._latched is not Action.NONE and time_s < self._acts_s
        action = Action.DESCEND if position_lost else Action.HOLD if waiting else self._latched
        if action > self.action:
            named = Event.FAILSAFE if action in (Action.HOLD, Action.DESCEND) else Event.FAILSAFE_WITH_CAUSE
            self._emit(Event.FAILSAFE_DELAYED if waiting and not position_lost else named)
        self.action = action

    def override(self) -> None:
        if self._latched is not Action.NONE:
            self._emit(Event.FAILSAFE_OVERRIDDEN)
        self.clear()

    def clear(self) -> None:
        self._latched, self._acts_s = Action.NONE, 0.0
        if self.action is not Action.DESCEND:
            self.action = Action.NONE
