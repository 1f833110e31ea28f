"""The ablation table of thesis chapter 4: `guided` trained anew without each of its parts.

Every variant has the same budget, seed and advice from `route`, and flies the same unseen fields. Variants
with the same network also share their imitation.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from overfly.errors import InputError
from overfly.planners.guided import Guided
from overfly.planners.policy import Policy
from overfly_export.learned.imitation import Imitation, ImitationSettings
from overfly_export.learned.learner import Learner, Stage
from overfly_export.learned.network import ActorCritic, Shape
from overfly_export.learned.play import Played, Snapshot
from overfly_export.learned.selfplay import SelfPlay, SelfPlaySettings
from overfly_tools.bench import ch4, show
from overfly_tools.bench.campaign import REPLAN, Benchmark, Metric, interval
from overfly_tools.bench.resuming import save, saved_run
from overfly_tools.bench.runner import run_jobs
from overfly_tools.bench.trial import fly

GAMES = ("ch4",)
FULL = "full"
PERCENTS = (33, 67, 100)  # of the budget
METRICS = (
    *(Metric(f"trace_{percent}", f"trace {percent}%", 1) for percent in PERCENTS),
    *(Metric(f"rmse_{percent}", f"RMSE {percent}%", 3) for percent in PERCENTS),
    REPLAN,
    Metric("trace_minus_full", "trace - full", 1),
)
NOTES = (
    "Lower is better. Each variant is trained once: the intervals cover the fields, not training's luck.",
)

Rows = dict[str, list[dict[str, float]]]  # [row][mission][metric]


@dataclass(frozen=True)
class Effort:
    missions: int
    rounds: int  # of self-play
    steps: int  # in each of them, and of `route`'s advice
    seed: int


@dataclass(frozen=True)
class Variant:
    shape: Shape = field(default_factory=Shape)
    without: tuple[str, ...] = ()  # switches of SelfPlaySettings
    stages: int = 2  # how many it goes through, of imitation and self-play
    bare: str = ""  # the name of a further row, for its network with no search


VARIANTS = {
    FULL: Variant(bare="no search"),
    "constant buffer": Variant(without=("growing_buffer",)),
    "fixed exploration": Variant(without=("c1_schedule", "noise_schedule")),
    "fixed c1": Variant(without=("c1_schedule",)),
    "fixed noise": Variant(without=("noise_schedule",)),
    "no forced playouts": Variant(without=("forced_playouts",)),
    "no global pooling": Variant(Shape(pooling=False)),
    "half the encoder": Variant(Shape(depth=Shape().depth // 2)),
    "no history": Variant(Shape(history=False)),
    "imitation alone": Variant(stages=1, bare="imitation, no search"),
    "untrained": Variant(stages=0),
}


def bench_ablation(
    effort: Effort,
    path: Path | None = None,
    *,
    resume: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> dict[str, Any]:
    """The JSON document. It is written to `path` after each variant, and `resume` goes on from there."""
    run = partial(run_jobs, jobs=jobs, scheduler=scheduler)
    rows = _earlier(path, effort) if resume else {}
    left = {name: variant for name, variant in VARIANTS.items() if name not in rows}
    taught: dict[Shape, Snapshot] = {}
    if shapes := list(dict.fromkeys(variant.shape for variant in left.values() if variant.stages)):
        (advice,) = run([partial(_advice, effort)])
        taught = dict(zip(shapes, run([partial(_imitate, s, advice, effort) for s in shapes]), strict=True))
    for done, more in enumerate(run([partial(_rows, name, taught, effort) for name in left]), 1):
        rows |= more
        save(path, _document(effort, rows))
        on_progress(done, len(left))
    return _document(effort, rows)


def table(document: dict[str, Any]) -> str:
    benchmark = _benchmark(Effort(**document["setup"]))
    summary = {benchmark.scenarios[0].name: document["summary"]}
    return show.table(benchmark, {"summary": summary, "published": {}, "rewards": benchmark.rewards})


def _benchmark(effort: Effort) -> Benchmark:
    whole = ch4.benchmark(missions=effort.missions, seed=effort.seed)
    scenarios = [replace(whole.scenarios[0], metrics=METRICS)]
    return replace(whole, title="Chapter 4's ablation", scenarios=scenarios, notes=NOTES)


def _earlier(path: Path | None, effort: Effort) -> Rows:
    with saved_run(path, "ablation") as document:
        setup, rows = Effort(**document["setup"]), document["missions"]
        _document(setup, rows)
    if setup != effort:
        options = " ".join(f"--{name} {value!r}" for name, value in asdict(setup).items())
        raise InputError(f"{path} is of another run; resume it with {options}")
    return dict(rows)


def _document(effort: Effort, rows: Rows) -> dict[str, Any]:
    def column(row: str, key: str) -> Any:
        return np.array([mission[key] for mission in rows[row]], float)

    summary = {row: {m.key: interval(column(row, m.key)) for m in METRICS[:-1]} for row in rows}
    for row in rows.keys() - {FULL}:
        summary[row]["trace_minus_full"] = interval(column(row, "trace_100") - column(FULL, "trace_100"))
    return {"benchmark": "ablation", "setup": asdict(effort), "summary": summary, "missions": rows}


def _untrained(shape: Shape, seed: int) -> ActorCritic:
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        return ActorCritic(shape)


def _advice(effort: Effort) -> dict[str, list[Played]]:
    """`route` flies throughout, so that its advice suits any network."""
    return Learner(_untrained(Shape(), effort.seed), effort.seed).gather(GAMES, 2 * effort.steps, follow=1.0)


class _Advised(Learner):
    """A learner whose episodes were played beforehand."""

    advice: dict[str, list[Played]]

    def gather(self, games: Sequence[str], steps: int, least: int = 1, **how: Any) -> dict[str, list[Played]]:
        return self.advice


def _imitate(shape: Shape, advice: dict[str, list[Played]], effort: Effort) -> Snapshot:
    learner = _Advised(_untrained(shape, effort.seed), effort.seed)
    learner.advice = advice
    return _train(learner, Imitation(ImitationSettings(rounds=1, updates=max(effort.steps // 2, 1)), GAMES))


def _train(learner: Learner, stage: Stage) -> Snapshot:
    torch.set_num_threads(1)
    for index in range(stage.rounds):
        stage.round(learner, index)
    return learner.snapshot()


def _rows(name: str, taught: dict[Shape, Snapshot], effort: Effort) -> Rows:
    variant = VARIANTS[name]
    snapshot = (
        taught[variant.shape] if variant.stages else Snapshot.of(_untrained(variant.shape, effort.seed))
    )
    if variant.stages > 1:
        switches: dict[str, Any] = dict.fromkeys(variant.without, False)
        settings = SelfPlaySettings(rounds=effort.rounds, steps=effort.steps, jobs=1, **switches)
        settings = replace(settings, critic_rounds=min(settings.critic_rounds, effort.rounds // 3))
        if not settings.growing_buffer:  # of the mean size: in a short run the largest would never fill
            settings = replace(settings, buffer_rounds=(1, sum(settings.buffer_rounds) // 2))
        # Another seed than the advice's, or its first fields would be those again.
        snapshot = _train(Learner(snapshot.network(), effort.seed + 1), SelfPlay(settings, GAMES))
    planners = {name: Guided, variant.bare: Policy} if variant.bare else {name: Guided}
    return {row: _flown(planner, snapshot, effort) for row, planner in planners.items()}


def _flown(planner: Any, snapshot: Snapshot, effort: Effort) -> list[dict[str, float]]:
    network, scenario = snapshot.evaluator(), _benchmark(effort).scenarios[0]

    def make(task: Any) -> Any:
        return planner(replace(task, model=network))

    fly(scenario.trials[0](), make, most_steps=3)  # loading and compiling are not planning
    missions = []
    for trial in scenario.trials:
        record = fly(trial(), make)
        spent = np.cumsum([0, *record["flight_s"]]) * (100 / scenario.budget)
        figures = {
            f"{key}_{percent}": float(np.interp(percent, spent, record[key]))
            for key in ("trace", "rmse")
            for percent in PERCENTS
        }
        missions.append(figures | {REPLAN.key: record[REPLAN.key]})
    return missions
