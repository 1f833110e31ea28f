"""`overfly bench regimes`: where overfly wins and where it ties, on generated fields.

Each regime changes the standard set-up in one or two ways. Where a battery is too short for 90% of the
interest, the race is to the share that the survey did reach.
"""

import math
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from overfly.errors import InputError
from overfly.flight.sortie import likely_home_xy
from overfly.flight.surveyor import Surveyor
from overfly.mission.airspace import Airspace
from overfly.mission.sections import nearest_name
from overfly.mission.spec import Mission, parse_mission
from overfly_hil import rigs
from overfly_hil.crops import generate_crops
from overfly_hil.flight_score import interesting_cells
from overfly_hil.generate import STYLES, generate_world
from overfly_hil.reference import sample_sparsely
from overfly_hil.scene_world import SceneWorld
from overfly_hil.score import T90_SHARE, curve
from overfly_hil.simulation import simulate
from overfly_hil.world import World
from overfly_hil.worlds import AnyWorld, site_on
from overfly_tools.bench.cases import standard_mission
from overfly_tools.bench.runner import run_jobs

RIVALS = ("lawnmower", "sparse")


@dataclass(frozen=True)
class Regime:
    hectares: float = 10
    percent: float = 5
    kind: str = "highest_percent"  # or lowest_percent; or above, with the threshold at that percentile
    flight: dict[str, Any] = field(default_factory=dict)
    sensor: dict[str, Any] = field(default_factory=dict)
    wind_mps: float = 0.0


WEEDS = {"kind": "segmentation", "model": "weeds", "pixels": [400, 320], "rate_hz": 2}
REGIMES = {
    **{f"{ha} ha, {percent}%": Regime(ha, percent) for ha in (2, 10, 100) for percent in (1, 5, 20, 50)},
    "10 to 40 m": Regime(flight={"altitude_m": [10, 40]}),
    "10 to 40 m, 2 ha, 50%": Regime(2, 50, flight={"altitude_m": [10, 40]}),
    "5 to 120 m": Regime(flight={"altitude_m": [5, 120]}),
    "short battery": Regime(flight={"budget_s": 480}),
    "wind": Regime(wind_mps=6.0),
    "fixed camera": Regime(sensor={"mount": "fixed"}),
    "lowest 5%": Regime(kind="lowest_percent"),
    "threshold": Regime(kind="above"),
    "weeds, 4 ha": Regime(4, flight={"altitude_m": [10, 40]}, sensor=WEEDS),
}


def bench_regimes(
    only: Sequence[str],
    fields: int,
    seed: int,
    jobs: int | None,
    scheduler: str | None,
    on_regime: Callable[[str, dict[str, Any]], None],
) -> dict[str, Any]:
    """By regime: its flights, and their geometric mean against each rival. Fields take the styles in turn."""
    for name in only:
        if name not in REGIMES:
            raise InputError(f"there is no regime {name!r}; {nearest_name(name, list(REGIMES))}")
    names = list(dict.fromkeys(only or REGIMES))
    firsts = [seed + list(REGIMES).index(name) * fields for name in names]
    work = [
        partial(race, REGIMES[name], first + n)
        for name, first in zip(names, firsts, strict=True)
        for n in range(fields)
    ]
    results, raced = {}, run_jobs(work, jobs=jobs, scheduler=scheduler)
    for name in names:
        flights = [next(raced) for _ in range(fields)]
        means = {rival: math.prod(one[rival] for one in flights) ** (1 / fields) for rival in RIVALS}
        results[name] = {**means, "flights": flights}
        on_regime(name, results[name])
    return results


def race(regime: Regime, seed: int) -> dict[str, Any]:
    """The share raced to, our time to it, and each rival's time over ours."""
    mission, world = _set_up(regime, seed)
    with tempfile.TemporaryDirectory() as folder:
        rig = partial(rigs.builtin, wind_mps=(regime.wind_mps, 0.0))
        scores = simulate(mission, world, folder, seed=seed, rig=rig, until_share=T90_SHARE)["simulation"]
    row: dict[str, Any] = {
        "world": world.name,
        "share": T90_SHARE if scores["t90_s"] else scores["inspected_share"],
        "time_s": None,
    }
    if not row["share"]:
        return row | dict.fromkeys(RIVALS, 0.0)
    site = site_on(mission, world)
    surveyor = Surveyor(mission, site)
    task = surveyor.task(Airspace(site, likely_home_xy(site)))
    samples = sample_sparsely(task, site, interesting_cells(surveyor, world))
    time_s = scores["t90_s"] or _time_to(scores["curve"], row["share"])
    mower = scores["lawnmower"]
    mower_s = mower["t90_s"] if scores["speedup"] else _time_to(mower["curve"], row["share"])
    sparse_s = _time_to(curve(samples, max(sample.last_s for sample in samples)), row["share"])
    return row | {"time_s": time_s, "lawnmower": mower_s / time_s, "sparse": sparse_s / time_s}


def _time_to(points: list[list[float]], share: float) -> float:
    """A curve that never gets there counts as doing so at its end."""
    times_s, shares = np.transpose(points)
    after = min(max(int(np.searchsorted(shares, share - 1e-4)), 1), len(shares) - 1)
    return float(np.interp(share, shares[after - 1 : after + 1], times_s[after - 1 : after + 1]))


def _set_up(regime: Regime, seed: int) -> tuple[Mission, AnyWorld]:
    data, area_m2 = standard_mission(regime.percent).model_dump(exclude_unset=True), regime.hectares * 1e4
    data |= {"flight": data["flight"] | regime.flight, "sensor": data["sensor"] | regime.sensor}
    if "model" in regime.sensor:
        mission = parse_mission(data | {"field": {}, "interest": {"classes": ["weed"]}})
        return mission, SceneWorld(generate_crops(seed, area_m2))
    world = generate_world(seed, area_m2, style=list(STYLES)[seed % len(STYLES)])
    value = (
        _percentile(world, parse_mission(data), regime.percent) if regime.kind == "above" else regime.percent
    )
    return parse_mission(data | {"interest": {regime.kind: value}}), world


def _percentile(world: World, mission: Mission, highest_percent: float) -> float:
    site = site_on(mission, world)
    return float(np.percentile(world.cell_means(site.grid)[site.inside], 100 - highest_percent))
