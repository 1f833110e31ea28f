"""The work of `train policy`, `train guided` and `export`, which need the train extra."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from overfly.errors import InputError
from overfly.extras import require_extra
from overfly_tools.cli.progress import ProgressLines
from overfly_tools.cli.terminal import announcing_compilation

if TYPE_CHECKING:
    from overfly_export.learned.train import Result, Row


def train(
    planner: str,
    out: Path,
    seed: int,
    games: list[str],
    start: str | None,
    changes: dict[str, Any],
    **how: Any,
) -> None:
    require_extra("train", "training a network")
    from overfly_export.device import training_device
    from overfly_export.learned import train as training
    from overfly_export.learned.course import Course
    from overfly_export.learned.model import read_model

    course = Course.of(planner, seed, games, start)
    course = (replace(course, shape=read_model(start)[0].shape) if start else course).changed(changes)
    lines = ProgressLines()
    heading = f"Training {planner} on {' and '.join(course.games)} ({training_device()})."

    def show(row: "Row") -> None:
        lines.show(heading, *_said(row), important=bool(row.examined))

    with announcing_compilation():
        _conclude(training.train(course, out, on_row=show, **how), out)


def export(checkpoint: Path, out: Path) -> None:
    require_extra("train", "exporting a network")
    from overfly_export.learned import train as training

    with announcing_compilation():
        _conclude(training.export(checkpoint, out), out)


def changes_of(assignments: list[str], named: dict[str, Any]) -> dict[str, Any]:
    """`named` are the settings that have options of their own, with None for those not given."""
    changes = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--set {assignment} has no value; write it like --set ppo.rate=0.001")
        changes[name.strip()] = value.strip()
    return changes | {name: value for name, value in named.items() if value is not None}


def _said(row: "Row") -> list[str]:
    return [
        f"{_place(row)}: {kind}" + ", ".join(f"{name} {mark:.4g}" for name, mark in marks.items())
        for kind, marks in (("", row.marks), ("examined: ", row.examined))
        if marks
    ]


def _place(row: "Row") -> str:
    return f"{row.stage} {row.done} of {row.rounds}" if row.rounds else row.stage


def _conclude(result: "Result", out: Path) -> None:
    from overfly_export.run import curve_path

    print(f"{'examined after':<24}" + "".join(f"{game:>24}" for game in result.best.examined))
    before = None
    for row in result.stages:
        cells = [
            f"{score:.4g}" + (f" ({score - before.examined[game]:+.3g})" if before else "")
            for game, score in row.examined.items()
        ]
        print(f"{_place(row):<24}" + "".join(f"{cell:>24}" for cell in cells))
        before = row
    scores = ", ".join(f"{game} {score:.4g}" for game, score in result.best.examined.items())
    print(f"Kept the best, from {_place(result.best)}: {scores}. It is within {result.error:.0e} of torch.")
    print(f"Wrote {out}, its weights, and the learning curve {curve_path(out)}.")
