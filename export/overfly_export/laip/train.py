"""A whole run of training. It leaves a checkpoint after every round, and writes the model only at the end."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from overfly.errors import InputError
from overfly.planners.laip.rules import FEATURE_VERSION, STATES
from overfly.planners.laip.table import save_table
from overfly_export.laip.teacher import Course, Teacher
from overfly_export.run import Run, write_curve

Marks = tuple[float, float]  # the examination's mean reward, and the share of diseased tiles found


def train(
    course: Course, out: Path, *, resume: bool = False, on_round: Callable[[int, Marks], None] | None = None
) -> list[Marks]:
    """Saves the table of the round with the most reward. Gives the marks before each round and at the end."""
    if course.version not in STATES:
        raise InputError(f"there is no version {course.version!r}; use {' or '.join(STATES)}")
    run = Run(out, "laip", f"{course.command} (features {FEATURE_VERSION})", resume=resume)
    teacher = Teacher(course)
    if run.resumed:
        q, best, curve = (run.resumed[name] for name in ("q", "best", "curve"))
    else:
        q = np.zeros((STATES[course.version], 4), np.float32)
        best, curve = q.copy(), [teacher.examine(q)]
    for round_ in range(len(curve) - 1, course.rounds):
        teacher.teach(q, round_)
        curve.append(teacher.examine(q))
        if curve[-1] == max(curve[1:]):
            best = q.copy()
        run.save({"q": q, "best": best, "curve": curve})
        if on_round:
            on_round(round_ + 1, curve[-1])

    write_curve(
        out, [{"round": i, "reward": reward, "found": found} for i, (reward, found) in enumerate(curve)]
    )
    names = ("reward", "found", "untrained_reward", "untrained_found")
    scores = {name: round(mark, 4) for name, mark in zip(names, max(curve[1:]) + curve[0], strict=True)}
    save_table(out, best, course.version, command=course.command, seed=course.seed, scores=scores)
    run.checkpoint.unlink()
    return list(curve)
