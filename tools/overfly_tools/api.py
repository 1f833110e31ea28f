"""The public Python API; docs/python-api.md is its manual. A name is imported when it is first used."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from overfly.errors import InputError, OverflyError
from overfly_tools.plugin import MakePlanner, find_planner, raise_failure

if TYPE_CHECKING:
    from overfly.maps.view import View
    from overfly.mission.spec import Mission, load_mission, parse_mission
    from overfly.planners.base import Planner, Situation, Survey, Task
    from overfly.planners.horizon import Receding, State
    from overfly_hil.crops import generate_crops
    from overfly_hil.generate import generate_world
    from overfly_hil.scene_world import SceneWorld
    from overfly_hil.tasks.ch4 import Ch4
    from overfly_hil.tasks.ch5 import Continuous, Discrete
    from overfly_hil.world import World
    from overfly_hil.worlds import load_world
    from overfly_tools.bench.catnipp import Catnipp
    from overfly_tools.bench.trial import fly

__all__ = [
    "Catnipp", "Ch4", "Continuous", "Discrete", "InputError", "Mission", "OverflyError", "Planner",
    "Receding", "SceneWorld", "Situation", "State", "Survey", "Task", "View", "World", "benchmark", "fly",
    "generate_crops", "generate_world", "load_mission", "load_world", "parse_mission", "simulate",
]  # fmt: skip

_HOMES = {
    "overfly.maps.view": ("View",),
    "overfly.mission.spec": ("Mission", "load_mission", "parse_mission"),
    "overfly.planners.base": ("Planner", "Situation", "Survey", "Task"),
    "overfly.planners.horizon": ("Receding", "State"),
    "overfly_hil.crops": ("generate_crops",),
    "overfly_hil.scene_world": ("SceneWorld",),
    "overfly_hil.generate": ("generate_world",),
    "overfly_hil.worlds": ("load_world",),
    "overfly_hil.world": ("World",),
    "overfly_tools.bench.catnipp": ("Catnipp",),
    "overfly_hil.tasks.ch4": ("Ch4",),
    "overfly_hil.tasks.ch5": ("Continuous", "Discrete"),
    "overfly_tools.bench.trial": ("fly",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


def simulate(
    mission: "Mission",
    world: "World | SceneWorld",
    out: Path | str,
    *,
    planner: str | Path | MakePlanner | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Fly in the built-in simulator, write the flight folder `out`, and give its summary.

    `planner` is a name, a .py file or a class, and takes the place of the mission's.
    """
    from overfly_hil import simulation

    if callable(planner):
        name, make = getattr(planner, "__name__", type(planner).__name__), planner
    else:
        name = str(planner or mission.planner)
        make = find_planner(name, files=planner is not None)
    named = mission.model_copy(update={"planner": name})
    summary = simulation.simulate(named, world, out, seed=seed, planner=make)
    raise_failure(make)
    return summary


def benchmark(
    name: str,
    planners: Sequence[str | Path] = (),
    *,
    rewards: Sequence[str] = (),
    jobs: int | None = None,
    scheduler: str | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Run `ch4`, `ch5` or `catnipp`, and give the document that `--json` writes.

    Planners are names or .py files. `options` are the command's: `missions`, `seed`, `fields` and so on.
    """
    from overfly_tools.bench.campaign import define, run_campaign

    return run_campaign(define(name, **options), planners, rewards, jobs=jobs, scheduler=scheduler)
