"""The learning loop over several flights, and the studies of the thesis's chapters 6 and 7.

A study is a set of methods that differ in one thing. The figures are saved as each method ends a seed, so a
run can be resumed, and a later one can add planners or seeds without repeating anything.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

from overfly.errors import InputError
from overfly.mission.sections import nearest_name
from overfly.mission.spec import Score
from overfly.planners.registry import PLANNERS
from overfly_export.learning.selection import PSEUDO_RULES, RULES
from overfly_tools.bench.learning_figures import Curves, summary
from overfly_tools.bench.learning_ground import Setup, ground_of
from overfly_tools.bench.learning_labels import Allowance
from overfly_tools.bench.learning_trial import BASELINES, COVERAGE, Method, rows_of
from overfly_tools.bench.resuming import require_same, save, saved_run
from overfly_tools.bench.runner import run_jobs

USUAL_PLANNERS = (COVERAGE, "frontier", "route")
CHOICE = "+choice"  # after a baseline's name: the model chooses among its images
SPARSE, CLICKS, PSEUDO = "0.5%", "500", "balanced"
PAIRS = tuple(
    (f"{SPARSE} {one}", f"{SPARSE} {other}")
    for rule in ("impurity", "weighted")
    for one, other in ((rule, "random"), (f"{rule} + pseudo", rule))
)


def methods_of(study: str, planners: Sequence[str], base: Method) -> dict[str, Method]:
    """By name. The others are compared with coverage, or without that, with the first."""
    _require("--objective", base.objective, get_args(Score))
    _require("--rule", base.rule, list(RULES))
    _require("--pseudo", base.pseudo or PSEUDO, list(PSEUDO_RULES))
    if Allowance.of(base.labels) == Allowance() and not base.pseudo:
        raise InputError("--labels none leaves nothing to learn from; add --pseudo dense")
    if study == "planners":
        return {name: _flown_by(name, base) for name in planners or USUAL_PLANNERS}
    if len(planners) > 1:
        raise InputError(f"--study {study} flies one planner; give --planner once")
    studies = _studies(_flown_by(planners[0], base) if planners else base)
    _require("--study", study, ["planners", *studies])
    return studies[study]


def _studies(base: Method) -> dict[str, dict[str, Method]]:
    coverage = {COVERAGE: _flown_by(COVERAGE, replace(base, stream=True))}
    dense = replace(base, labels="dense", pseudo=None)
    sparse = replace(dense, labels=base.labels if base.labels.endswith("%") else SPARSE)
    labellings = {
        "dense": dense,
        f"{SPARSE} random": replace(dense, labels=SPARSE, rule="random"),
        **{
            f"{SPARSE} {rule}{more}": replace(dense, labels=SPARSE, rule=rule, pseudo=pseudo)
            for rule in ("impurity", "weighted")
            for more, pseudo in (("", dense.pseudo), (" + pseudo", base.pseudo or PSEUDO))
        },
        f"{CLICKS} clicks": replace(dense, labels=CLICKS),
    }
    mappings = {
        "neither": (False, False),
        "stream": (True, False),
        "remap": (False, True),
        "stream + remap": (True, True),
    }
    return {
        "objectives": coverage | {name: replace(base, objective=name) for name in get_args(Score)},
        "mapping": coverage | {name: replace(base, stream=a, remap=b) for name, (a, b) in mappings.items()},
        "selection": {rule: replace(sparse, rule=rule) for rule in sorted(RULES, key="random".__ne__)},
        "budgets": {
            f"{budget} clicks" if budget.isdigit() else budget: replace(dense, labels=budget)
            for budget in ("dense", "0.06%", "0.3%", "0.6%", "3%", "100", "500", "2000")
        },
        "pseudo": {"no pseudo-labels": sparse}
        | {rule: replace(sparse, pseudo=rule) for rule in PSEUDO_RULES},
        "self-supervised": {
            "self-supervised": replace(base, labels="none", pseudo="dense", replay=True),
            "semi-supervised": replace(sparse, pseudo=base.pseudo or PSEUDO, replay=True),
        },
        "labels": {name: replace(method, same_images=True) for name, method in labellings.items()},
    }


def _flown_by(name: str, base: Method) -> Method:
    known = [name for name in PLANNERS if name != "laip"] + [name + CHOICE for name in BASELINES]
    _require("--planner", name, known)
    return replace(base, planner=name.removesuffix(CHOICE), choosy=name not in BASELINES)


def _require(option: str, name: str, known: Sequence[str]) -> None:
    if name not in known:
        raise InputError(f"there is no {option} {name!r}; {nearest_name(name, known)}")


def bench_learning(
    setup: Setup,
    methods: dict[str, Method],
    seeds: Sequence[int],
    path: Path | None = None,
    *,
    resume: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> dict[str, Any]:
    """The JSON document. It is written to `path` after each method and seed, and `resume` goes on from it."""
    described = {name: asdict(method) for name, method in methods.items()}
    before, curves = _earlier(path, setup, described) if resume else ({}, {})
    about = {
        "benchmark": "learning",
        "setup": asdict(setup),
        "ground": ground_of(setup).described(),
        "methods": before | described,
    }
    done = {(name, row["seed"]) for name, rows in curves.items() for row in rows}
    left = [(name, seed) for seed in seeds for name in methods if (name, seed) not in done]
    work = [partial(rows_of, setup, methods[name], seed) for name, seed in left]
    on_progress(0, len(left))
    for count, rows in enumerate(run_jobs(work, jobs=jobs, scheduler=scheduler) if work else (), 1):
        curves.setdefault(left[count - 1][0], []).extend(rows)
        save(path, _document(about, curves))
        on_progress(count, len(left))
    return _document(about, curves)


def _document(about: dict[str, Any], curves: Curves) -> dict[str, Any]:
    reference = COVERAGE if COVERAGE in curves else next(iter(curves))
    return about | {"curves": curves, **summary(curves, reference, PAIRS, races=reference == COVERAGE)}


def _earlier(path: Path | None, setup: Setup, methods: dict[str, Any]) -> tuple[dict[str, Any], Curves]:
    with saved_run(path, "learning benchmark") as document:
        before, curves = {name: dict(one) for name, one in document["methods"].items()}, document["curves"]
        saved_setup = Setup(**document["setup"])
        _document({}, curves)
    require_same(path, asdict(saved_setup), asdict(setup))
    for name in methods:
        if name in before:
            require_same(path, before[name], methods[name])
    return before, curves
