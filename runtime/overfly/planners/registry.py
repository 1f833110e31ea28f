"""The planners that a mission can name."""

from collections.abc import Callable

from overfly.planners.base import Planner, Survey
from overfly.planners.coverage import Coverage
from overfly.planners.route import Route

PLANNERS: dict[str, Callable[[Survey], Planner]] = {"route": Route, "coverage": Coverage}
