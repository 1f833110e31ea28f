"""Flies every planner on the same missions, and summarises them with 95% intervals.

Planners share each mission's field, start and noise seed, so the interval of a paired difference is far
narrower than the two separate intervals would suggest.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from overfly.arrays import Floats
from overfly.errors import InputError
from overfly.maps.views import REWARDS, require_reward
from overfly_hil.tasks.trial import Record, Trial
from overfly_tools.bench.runner import run_jobs
from overfly_tools.bench.trial import fly
from overfly_tools.plugin import MakePlanner, PlannerFile, find_planner

BENCHMARKS = ("ch4", "ch5", "catnipp", "laip")
BASELINE = "greedy"
ONE_REWARD = ("route", "coverage", "random")  # they do not steer by it, so they fly with the first only
CURVE_POINTS = 51


@dataclass(frozen=True)
class Metric:
    key: str  # in a mission's record
    heading: str
    digits: int
    scale: float = 1  # in tables only


REPLAN = Metric("cpu_s_per_replan", "ms a replan", 2, 1000)


@dataclass(frozen=True)
class Scenario:
    """Missions that are averaged together."""

    name: str
    trials: Sequence[Callable[..., Trial]]  # each takes `reward=`
    metrics: tuple[Metric, ...]  # tables show the paired differences of the first
    curve: Metric
    budget: float
    published: dict[str, dict[str, Floats]] = field(default_factory=dict)  # [planner][key][mission]


@dataclass(frozen=True)
class Benchmark:
    name: str
    title: str
    scenarios: list[Scenario]
    rewards: tuple[str, ...]  # by default; rows with any but the first are labelled planner/reward
    spent: str  # what the budget measures
    notes: tuple[str, ...]
    setup: dict[str, Any]
    planners: tuple[str, ...] = ()  # by default; if none, all that are not learned
    own: dict[str, Callable[[Any], Record]] = field(default_factory=dict)  # they fly a trial themselves


def define(name: str, *, missions: int | None = None, seed: int = 0, **options: Any) -> Benchmark:
    if name not in BENCHMARKS:
        raise InputError(f"there is no benchmark {name!r}; use {', '.join(BENCHMARKS)}")
    if seed < 0 or (missions is not None and missions < 1):
        raise InputError("missions must be 1 or more, and the seed 0 or more")
    return import_module(f"{__package__}.{name}").benchmark(missions=missions, seed=seed, **options)


def mission_seed(seed: int, mission: int) -> int:
    return int(np.random.SeedSequence([seed, mission]).generate_state(1)[0] >> 1)


def run_campaign(
    benchmark: Benchmark,
    planners: Sequence[str | Path] = (),
    rewards: Sequence[str] = (),
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> dict[str, Any]:
    """The JSON document. With no planner named, all that are not learned fly."""
    rewards = list(dict.fromkeys(rewards or benchmark.rewards))
    entrants = _entrants([str(planner) for planner in planners or benchmark.planners], rewards, benchmark)
    flights = [
        (label, scenario.name, index, partial(entrant, scenario.name, trial))
        for scenario in benchmark.scenarios
        for index, trial in enumerate(scenario.trials)
        for label, entrant in entrants.items()
    ]
    missions: dict[str, list[Record]] = {label: [] for label in entrants}
    for done, record in enumerate(run_jobs([job for *_, job in flights], jobs=jobs, scheduler=scheduler)):
        label, scenario_name, index, _ = flights[done]
        missions[label].append({"scenario": scenario_name, "field": index, **record})
        if on_progress:
            on_progress(done + 1, len(flights))
    return {
        "benchmark": benchmark.name,
        "setup": benchmark.setup,
        "rewards": rewards,
        "notes": list(benchmark.notes),
        "summary": {scenario.name: _summary(scenario, missions) for scenario in benchmark.scenarios},
        "published": {
            scenario.name: {
                name: {key: interval(values) for key, values in figures.items()}
                for name, figures in scenario.published.items()
            }
            for scenario in benchmark.scenarios
            if scenario.published
        },
        "missions": missions,
    }


def _entrants(
    planners: list[str], rewards: list[str], benchmark: Benchmark
) -> dict[str, Callable[..., Record]]:
    from overfly.planners.registry import FOR_LABELS, LEARNED, PLANNERS
    from overfly_tools.bench.networks import find_trained

    for reward in rewards:
        require_reward(reward)
    entrants: dict[str, Callable[..., Record]] = {}
    for name in planners or [name for name in PLANNERS if name not in (*LEARNED, *FOR_LABELS)]:
        if name in benchmark.own:
            entrants[name] = partial(_fly_own, benchmark.own[name], rewards[0])
            continue
        if trained := find_trained(name):  # its inputs are the same under either reward
            entrants[name] = partial(_fly, trained, rewards[0])
            continue
        found = find_planner(name)
        for reward in rewards[:1] if name in ONE_REWARD else rewards:
            label = name if reward == rewards[0] else f"{name}/{reward}"
            entrants[label] = partial(_fly, found if isinstance(found, PlannerFile) else name, reward)
    return entrants


_warm: set[tuple[str, str | MakePlanner, str]] = set()


def _fly_own(flyer: Callable[[Trial], Record], reward: str, _: str, trial: Callable[..., Trial]) -> Record:
    return {"reward": reward, **flyer(trial(reward=reward))}


def _fly(planner: str | MakePlanner, reward: str, scenario: str, trial: Callable[..., Trial]) -> Record:
    if (scenario, planner, reward) not in _warm:  # loading and compiling are not planning
        fly(trial(reward=reward), planner, most_steps=3)
        _warm.add((scenario, planner, reward))
    return {"reward": reward, **fly(trial(reward=reward), planner)}


def _summary(scenario: Scenario, missions: dict[str, list[Record]]) -> dict[str, Any]:
    flown = {label: [r for r in all_ if r["scenario"] == scenario.name] for label, all_ in missions.items()}

    def figures(label: str, less: str | None = None) -> dict[str, Any]:
        return {
            m.key: interval(values(label, m.key) - (values(less, m.key) if less else 0))
            for m in scenario.metrics
        }

    def values(label: str, key: str) -> Floats:
        return np.array([record[key] for record in flown[label]])

    spent = np.linspace(0, scenario.budget, CURVE_POINTS)
    summary = {}
    for label, records in flown.items():
        row = summary[label] = {"missions": len(records), **figures(label)}
        if BASELINE in flown and label != BASELINE:
            row["minus_greedy"] = figures(label, BASELINE)
        planner, _, reward = label.rpartition("/")
        if reward in REWARDS:
            row["minus_first_reward"] = figures(label, planner)
        planner, _, model = label.partition("=")
        if model and planner in flown:
            row["minus_shipped"] = figures(label, planner)
        curves = np.array(
            [np.interp(spent, np.cumsum([0, *r["flight_s"]]), r[scenario.curve.key]) for r in records]
        )
        row["curve"] = {"of": scenario.curve.key, "spent": spent.tolist(), **interval(curves)}
    return summary


def _student_t(degrees: int) -> float:
    """Its 97.5% point. Put t = √degrees · tan(angle), and the density is cos(angle)^(degrees − 1)."""
    angles = np.linspace(0, math.pi / 2, 20_001)
    mass = np.cumsum(np.cos((angles[1:] + angles[:-1]) / 2) ** (degrees - 1))
    return math.sqrt(degrees) * math.tan(np.interp(0.95 * mass[-1], mass, angles[1:]))


def interval(values: Floats) -> dict[str, Any]:
    """The mean over the first axis, and the half-width of its 95% interval (Student's t; None for one)."""
    count = len(values)
    half = _student_t(count - 1) * values.std(axis=0, ddof=1) / math.sqrt(count) if count > 1 else None
    return {"mean": values.mean(axis=0).tolist(), "ci95": None if half is None else half.tolist()}
