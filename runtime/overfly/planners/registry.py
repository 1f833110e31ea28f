"""The planners that a mission or a benchmark can name."""

from collections.abc import Callable
from typing import Any

from overfly.planners.base import Planner, Survey, Task
from overfly.planners.cmaes import Cmaes
from overfly.planners.coverage import Coverage
from overfly.planners.greedy import Greedy
from overfly.planners.lattice_coverage import LatticeCoverage
from overfly.planners.mcts import Mcts
from overfly.planners.random import Random
from overfly.planners.route import Route, Walk


def _either(
    in_flight: Callable[[Survey], Planner], plain: Callable[[Any], Planner]
) -> Callable[[Task], Planner]:
    return lambda task: in_flight(task) if isinstance(task, Survey) else plain(task)


PLANNERS: dict[str, Callable[[Task], Planner]] = {
    "route": _either(Route, Walk),
    "coverage": _either(Coverage, LatticeCoverage),
    "random": Random,
    "greedy": Greedy,
    "mcts": Mcts,
    "cmaes": Cmaes,
}
