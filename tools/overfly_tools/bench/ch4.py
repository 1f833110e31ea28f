"""The benchmark of thesis chapter 4: split fields, drawn or from a file."""

from functools import partial
from pathlib import Path

from overfly.arrays import Floats
from overfly.errors import InputError
from overfly_hil.tasks.ch4 import BUDGET_S, HEIGHTS_M, SIDE, THRESHOLD, Ch4
from overfly_tools.bench.campaign import REPLAN, Benchmark, Metric, Scenario, mission_seed
from overfly_tools.bench.fields import checked, read_arrays

MISSIONS = 40


def benchmark(*, missions: int | None = None, seed: int = 0, fields: Path | str | None = None) -> Benchmark:
    truths = [None] * (missions or MISSIONS) if fields is None else list(_read(Path(fields), missions))
    metrics = (
        Metric("final_trace", "trace", 1),
        Metric("final_rmse", "RMSE", 3),
        Metric("trace_at_150s_with_cpu", "trace, charged", 1),
        REPLAN,
    )
    trials = [partial(Ch4, mission_seed(seed, index), truth) for index, truth in enumerate(truths)]
    return Benchmark(
        "ch4",
        "Thesis chapter 4",
        [Scenario("split", trials, metrics, Metric("trace", "trace", 1), BUDGET_S)],
        rewards=("specific",),
        spent="seconds of flight",
        notes=(
            "Lower is better. The charged trace counts planning time against the 150 s, as flight time is.",
        ),
        setup={
            "seed": seed,
            "fields": fields and str(fields),
            "budget_s": BUDGET_S,
            "altitudes_m": HEIGHTS_M,
        },
    )


def _read(path: Path, missions: int | None) -> Floats:
    truths = checked(path, "split", read_arrays(path, "split")["split"], SIDE, missions)
    if (dull := truths.max(axis=(1, 2)) < THRESHOLD).any():
        raise InputError(
            f"{path}: split[{dull.argmax()}] has no cell of {THRESHOLD} or more to score; drop it"
        )
    return truths
