"""A whole run: the stages in turn, with examinations among them, and then the best network as a model.

The checkpoint holds every examined network, so a run that is cut short can be exported as it stands.
"""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch

from overfly.errors import InputError, OverflyError
from overfly.planners.learned.features import FEATURE_VERSION
from overfly_export.device import training_device
from overfly_export.learned.course import Course
from overfly_export.learned.examination import best_of, examine
from overfly_export.learned.learner import Learner, Marks
from overfly_export.learned.model import read_model, write_model
from overfly_export.learned.network import ActorCritic, Shape
from overfly_export.learned.play import Snapshot
from overfly_export.run import Run, State, read_checkpoint, require_model_path, write_curve
from overfly_export.workers import open_workers

UNTRAINED = "untrained"  # examined for comparison, and exported only if nothing else has been


class Row(NamedTuple):
    """A point of the learning curve."""

    stage: str
    done: int  # rounds of the stage
    rounds: int
    marks: Marks  # of the round's own flying and losses
    examined: Marks  # each game's score, if an examination followed


@dataclass(frozen=True)
class Result:
    curve: list[Row]
    best: Row
    error: float  # between onnxruntime and torch

    @property
    def stages(self) -> list[Row]:
        return _last_examined(self.curve)


def train(
    course: Course,
    out: Path,
    *,
    resume: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    on_row: Callable[[Row], None] = lambda row: None,
) -> Result:
    torch.set_num_threads(1)  # sums come out differently on more
    torch.manual_seed(course.seed)
    network, origin = _network(course)
    run = Run(out, course.planner, f"{course.command} (features {FEATURE_VERSION}{origin})", resume=resume)
    state = run.resumed or _fresh(course)
    if state["finished"]:
        return _export(state, out)

    with open_workers(jobs, scheduler) as spread:
        learner = Learner(network, course.seed, training_device(), spread)
        curve, stages = state["curve"], course.stages()

        def record(row: Row, stage_state: State) -> None:
            curve.append(tuple(row))
            if row.examined:
                state["examined"].append(learner.snapshot().weights)
            if row.examined or run.due:
                run.save(state | {"learner": learner.state_dict(), "stage": stage_state})
            on_row(row)

        if run.resumed:
            learner.load_state_dict(state.pop("learner"))
        else:
            first = examine(learner, course.games, course.examination)
            record(Row("start" if course.start else UNTRAINED, 0, 0, {}, first), {})
        while stages:
            stage = stages.pop(0)  # so that what it remembers is freed when it ends
            began = sum(Row(*row).stage == stage.name for row in curve)
            if 0 < began < stage.rounds:
                stage.load_state_dict(state.pop("stage"))
            for done in range(began + 1, stage.rounds + 1):
                marks = stage.round(learner, done - 1)
                if not all(map(math.isfinite, marks.values())):
                    raise OverflyError(f"training diverged in round {done} of {stage.name}; lower its rate")
                due = course.examination.follows(done, stage.rounds)
                examined = examine(learner, course.games, course.examination) if due else {}
                row = Row(stage.name, done, stage.rounds, marks, examined)
                record(row, stage.state_dict() if done < stage.rounds else {})
    state |= {"finished": True, "stage": {}}
    run.save(state, finished=True)
    return _export(state, out)


def export(checkpoint: Path, out: Path) -> Result:
    """The best network that a run has examined so far."""
    if checkpoint.suffix.lower() in (".json", ".onnx"):
        raise InputError(f"{checkpoint} is not a checkpoint; give the run's FILE.checkpoint.npz")
    state = read_checkpoint(checkpoint)
    if "examined" not in state:
        raise InputError(
            f"{checkpoint} holds no network; finish it with `overfly train {state['planner']} --resume`"
        )
    if state["features"] != FEATURE_VERSION:
        raise InputError(
            f"{checkpoint} is for feature version {state['features']}, not {FEATURE_VERSION}; train again"
        )
    require_model_path(out, state["planner"])
    return _export(state, out)


def _network(course: Course) -> tuple[ActorCritic, str]:
    """With the words that tell one starting model from another."""
    if not course.start:
        return ActorCritic(course.shape), ""
    start, sha256 = read_model(course.start)
    try:
        return Snapshot(course.shape, start.weights).network(), f", from {sha256[:8]}"
    except RuntimeError:
        raise InputError(
            f"{course.start} has {start.shape}; with --start, leave the shape as it is"
        ) from None


def _fresh(course: Course) -> State:
    return {
        "planner": course.planner,
        "command": course.command,
        "seed": course.seed,
        "features": FEATURE_VERSION,
        "games": list(course.games),
        "shape": asdict(course.shape),
        "finished": False,
        "curve": [],
        "examined": [],  # the weights at each examination
    }


def _last_examined(curve: list[Row]) -> list[Row]:
    """Of each stage."""
    return list({row.stage: row for row in curve if row.examined}.values())


def _export(state: State, out: Path) -> Result:
    curve = [Row(*row) for row in state["curve"]]
    rows = [row for row in curve if row.examined]
    first = int(rows[0].stage == UNTRAINED and len(rows) > 1)
    best = first + best_of([row.examined for row in rows[first:]])
    scores = dict(rows[best].examined)
    for row in _last_examined(curve):
        scores |= {f"{row.stage}_{game}": score for game, score in row.examined.items()}
    cut_short = "" if state["finished"] else f"  # as far as round {rows[-1].done} of {rows[-1].stage}"
    fields: dict[str, Any] = {
        "planner": state["planner"],
        "command": state["command"] + cut_short,
        "seed": state["seed"],
        "scores": {name: round(score, 4) for name, score in scores.items()},
    }
    error = write_model(
        out, Snapshot(Shape(**state["shape"]), state["examined"][best]), state["games"], **fields
    )
    write_curve(out, [_columns(row) for row in curve])
    return Result(curve, rows[best], error)


def _columns(row: Row) -> dict[str, Any]:
    examined = {f"{game}_examined": score for game, score in row.examined.items()}
    return {"stage": row.stage, "round": row.done} | examined | row.marks
