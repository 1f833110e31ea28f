"""The benchmark of thesis chapter 5: its four scenarios, and real data."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from overfly.errors import InputError
from overfly.maps.views import REWARDS
from overfly_hil.tasks.ch5 import BUDGET_S, GRID, SIDE, Continuous, Discrete
from overfly_tools.bench.campaign import REPLAN, Benchmark, Metric, Scenario, mission_seed
from overfly_tools.bench.worlds import label_field, raster_field

MISSIONS = 10

_SHARED = Metric("information_integral", "II", 1, 100), Metric("final_uncertainty", "Unc.", 1, 100)
METRICS: dict[object, tuple[Metric, ...]] = {
    Continuous: (*_SHARED, Metric("final_mll", "MLL", 1, 100), Metric("final_rmse", "RMSE", 2, 100), REPLAN),
    Discrete: (*_SHARED, Metric("final_miou", "mIoU", 1, 100), Metric("final_f1", "F1", 1, 100), REPLAN),
}
SCENARIOS: dict[str, partial[Any]] = {
    "continuous-static": partial(Continuous, varying=False),
    "continuous-varying": partial(Continuous, varying=True),
    "discrete-static": partial(Discrete, varying=False),
    "discrete-varying": partial(Discrete, varying=True),
}


def benchmark(
    *,
    missions: int | None = None,
    seed: int = 0,
    scenarios: Sequence[str] = (),
    worlds: Sequence[Path | str] = (),
    interesting: Sequence[str] = (),
) -> Benchmark:
    """All four generated scenarios, unless some scenarios or worlds are named."""
    if unknown := [name for name in scenarios if name not in SCENARIOS]:
        raise InputError(f"there is no scenario {unknown[0]!r}; use {', '.join(SCENARIOS)}")
    paths = [Path(world) for world in worlds]
    if interesting and not any(path.is_dir() for path in paths):
        raise InputError("--interesting names a class of a label folder; give that folder with --world")
    chosen = {name: SCENARIOS[name] for name in scenarios or (() if paths else SCENARIOS)}
    labels = {path: label_field(path, SIDE, list(interesting)) for path in paths if path.is_dir()}
    classes = sorted({name for each in labels.values() for name in each.names})
    if unknown := [name for name in interesting if name not in classes]:
        raise InputError(f"there is no class {unknown[0]!r}; give --interesting {' or '.join(classes)}")
    for path in paths:
        chosen[str(path)] = (
            partial(Discrete, truth=labels[path])
            if path in labels
            else partial(Continuous, truth=raster_field(path, SIDE))
        )
    seeds = [mission_seed(seed, index) for index in range(missions or MISSIONS)]
    curve = Metric("uncertainty", "Unc.", 1, 100)
    return Benchmark(
        "ch5",
        "Thesis chapter 5",
        [
            Scenario(name, [partial(trial, each) for each in seeds], METRICS[trial.func], curve, BUDGET_S)
            for name, trial in chosen.items()
        ],
        rewards=REWARDS,
        spent="seconds of flight",
        notes=("Scores are times 100, as in the thesis. Higher is better for II, mIoU and F1 only.",),
        setup={"seed": seed, "budget_s": BUDGET_S, "grid": GRID.shape, "interesting": list(interesting)},
    )
