"""The planners that a mission or a benchmark can name."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from overfly.errors import InputError
from overfly.models.network import Shapes, load_network
from overfly.planners.base import Planner, Survey, Task
from overfly.planners.cmaes import Cmaes
from overfly.planners.coverage import Coverage
from overfly.planners.frontier import Frontier
from overfly.planners.greedy import Greedy
from overfly.planners.guided import Guided
from overfly.planners.laip.planner import Laip
from overfly.planners.laip.table import load_table
from overfly.planners.lattice_coverage import LatticeCoverage
from overfly.planners.learned.features import FEATURE_VERSION, MOVE_FEATURES, STATUS, VIEW_LAYERS, VIEW_SIDE
from overfly.planners.local import Local, RandomWalk
from overfly.planners.mcts import Mcts
from overfly.planners.policy import Policy
from overfly.planners.random import Random
from overfly.planners.route import Route, Walk

SHAPES: Shapes = (
    ("batch", VIEW_LAYERS, VIEW_SIDE, VIEW_SIDE),
    ("batch", "moves", MOVE_FEATURES),
    ("batch", STATUS),
)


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
    "local": Local,
    "frontier": Frontier,
    "walk": RandomWalk,
    "guided": Guided,
    "policy": Policy,
    "laip": _either(Laip, _no_laip),
}
FOR_LABELS = ("local", "frontier", "walk")  # they fly any task, but were made for collecting images
# How each learned planner loads a model, or with None, the one that ships. Any of them may hand over.
LEARNED: dict[str, Callable[[Path | None], Any]] = {
    "laip": load_table,
    **{name: partial(load_network, name, FEATURE_VERSION, shapes=SHAPES) for name in ("guided", "policy")},
}
