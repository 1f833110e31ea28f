"""The planners that a mission or a benchmark can name."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from overfly.errors import InputError
from overfly.planners.base import Planner, Survey, Task
from overfly.planners.cmaes import Cmaes
from overfly.planners.coverage import Coverage
from overfly.planners.greedy import Greedy
from overfly.planners.laip.planner import Laip
from overfly.planners.laip.table import load_table
from overfly.planners.lattice_coverage import LatticeCoverage
from overfly.planners.mcts import Mcts
from overfly.planners.random import Random
from overfly.planners.route import Route, Walk


def _either(
    in_flight: Callable[[Survey], Planner], plain: Callable[[Any], Planner]
) -> Callable[[Task], Planner]:
    return lambda task: in_flight(task) if isinstance(task, Survey) else plain(task)


def _no_laip(task: Task) -> Planner:
    raise InputError("laip needs exact readings of tiles; compare it with `overfly bench laip`")


PLANNERS: dict[str, Callable[[Task], Planner]] = {
    "route": _either(Route, Walk),
    "coverage": _either(Coverage, LatticeCoverage),
    "random": Random,
    "greedy": Greedy,
    "mcts": Mcts,
    "cmaes": Cmaes,
    "laip": _either(Laip, _no_laip),
}
# How each learned planner loads a model, or with None, the one that ships. Any of them may hand over.
LEARNED: dict[str, Callable[[Path | None], Any]] = {"laip": load_table}
