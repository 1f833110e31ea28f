"""A whole run of training. It leaves a checkpoint after every round, and writes the model only at the end."""

import io
from collections.abc import Callable
from pathlib import Path

import numpy as np

from overfly.arrays import Floats
from overfly.errors import InputError
from overfly.models.manifest import read_manifest, write_whole
from overfly.planners.laip.rules import FEATURE_VERSION, STATES
from overfly.planners.laip.table import NPZ_ERRORS, save_table
from overfly_export.laip.teacher import Course, Teacher

Marks = tuple[float, float]  # the examination's mean reward, and the share of diseased tiles found


def train(
    course: Course, out: Path, *, resume: bool = False, on_round: Callable[[int, Marks], None] | None = None
) -> list[Marks]:
    """Saves the table of the round with the most reward. Gives the marks before each round and at the end."""
    checkpoint, stamp = out.with_suffix(".checkpoint.npz"), f"{course.command} (features {FEATURE_VERSION})"
    _check(course, out, checkpoint, resume)
    teacher = Teacher(course)
    if resume:
        q, best, curve = _restore(checkpoint, stamp)
    else:
        q = np.zeros((STATES[course.version], 4), np.float32)
        best, curve = q.copy(), [teacher.examine(q)]
    for round_ in range(len(curve) - 1, course.rounds):
        teacher.teach(q, round_)
        curve.append(teacher.examine(q))
        if curve[-1] == max(curve[1:]):
            best = q.copy()
        saved = io.BytesIO()
        np.savez(saved, stamp=stamp, q=q, best=best, curve=curve)
        write_whole(checkpoint, saved.getvalue())
        if on_round:
            on_round(round_ + 1, curve[-1])

    lines = [
        "round,reward,found",
        *(f"{i},{reward:.1f},{found:.4f}" for i, (reward, found) in enumerate(curve)),
    ]
    write_whole(out.with_suffix(".curve.csv"), "\n".join([*lines, ""]).encode())
    names = ("reward", "found", "untrained_reward", "untrained_found")
    scores = {name: round(mark, 4) for name, mark in zip(names, max(curve[1:]) + curve[0], strict=True)}
    save_table(out, best, course.version, command=course.command, seed=course.seed, scores=scores)
    checkpoint.unlink()
    return curve


def _check(course: Course, out: Path, checkpoint: Path, resume: bool) -> None:
    if course.version not in STATES:
        raise InputError(f"there is no version {course.version!r}; use {' or '.join(STATES)}")
    if out.suffix.lower() != ".json" or out.is_dir() or not out.absolute().parent.is_dir():
        raise InputError(f"cannot write a model to {out}; give --out a .json file in a folder that exists")
    if out.exists():
        try:
            read_manifest(out, "laip")
        except InputError:
            raise InputError(f"{out} exists and is not a model; give --out another name") from None
    if checkpoint.exists() and not resume:
        raise InputError(f"{checkpoint} holds an unfinished run; add --resume, or delete it")
    if resume and not checkpoint.exists():
        raise InputError(f"there is no {checkpoint} to resume; leave out --resume")


def _restore(checkpoint: Path, stamp: str) -> tuple[Floats, Floats, list[Marks]]:
    try:
        with checkpoint.open("rb") as file, np.lib.npyio.NpzFile(file) as saved:
            if str(saved["stamp"]) != stamp:
                raise InputError(
                    f"{checkpoint} is from `{saved['stamp']}`; give the same options, or delete it"
                )
            return saved["q"], saved["best"], [(reward, found) for reward, found in saved["curve"].tolist()]
    except NPZ_ERRORS:
        raise InputError(f"{checkpoint} is damaged; delete it, and train from the start") from None
