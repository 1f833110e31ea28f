"""A whole run of `train segmenter`: checks first, then learning with checkpoints, and the model last."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from overfly.errors import InputError
from overfly.models.segmenter import SegmenterManifest, read_manifest
from overfly_export.run import Run, require_place, write_curve
from overfly_export.segmenter.course import Course
from overfly_export.segmenter.examination import Answers
from overfly_export.segmenter.examples import Example, class_counts, matched
from overfly_export.segmenter.fit import Budget, Fit
from overfly_export.segmenter.lesson import Lesson
from overfly_export.segmenter.network import Shape
from overfly_export.segmenter.sources import load_scenes

CURVE_ROWS = 200
EXPORT_S = 2.5  # for each member
EXAMINATIONS = 2.5  # what finishing costs besides, in runs over the held tiles
LEAST_LEARNING = 0.25  # of the time, even if that overruns


class _Run(Run):
    def _require_path(self, out: Path, planner: str) -> None:
        """Only a model that was trained here is replaced."""
        require_place(out, ".onnx")
        manifest = out.with_suffix(".json")
        for path in filter(Path.exists, (out, manifest)):
            try:
                ours = read_manifest(manifest).sha256 is not None
            except InputError:
                ours = False
            if not ours:
                raise InputError(f"{path} exists and is not from `train segmenter`; give --out another name")


def train(
    course: Course,
    out: Path,
    *,
    resume: bool = False,
    began_s: float | None = None,
    on_step: Callable[[Fit], None] = lambda fit: None,
) -> SegmenterManifest:
    """The course's time counts from `began_s`, on the monotonic clock."""
    began_s = time.monotonic() if began_s is None else began_s
    run, start = _Run(out, "segmenter", course.command, resume=resume), course.starting_network()
    scenes = load_scenes(course.worlds, course.classes, course.metres_per_pixel)
    classes, examples = matched(scenes, start.classes if start else ())
    _require_two_classes(course, classes, examples)
    lesson = Lesson(examples, classes, course.band(examples))
    del scenes, examples
    fit, curve = lesson.fit(start or Shape(**course.shape), course.seed), []
    if run.resumed:
        if run.resumed["classes"] != classes:
            raise InputError(f"the classes have changed since {run.checkpoint} was saved; delete it")
        fit.load_state_dict(run.resumed["fit"])
        curve = run.resumed["curve"]

    def save(*, finished: bool = False) -> None:
        run.save({"classes": classes, "fit": fit.state_dict(), "curve": curve}, finished=finished)

    def after_step(fit: Fit) -> None:
        if fit.done * CURVE_ROWS >= len(curve) + 1 or fit.done >= 1:
            curve.append({"step": fit.steps, "done": fit.done, "loss": fit.loss})
        if run.due or fit.done >= 1:
            save()
        on_step(fit)

    if course.steps:
        budget = Budget(steps=course.steps)
    else:
        allowed_s = course.seconds * (1 - fit.done)
        left_s = allowed_s - finishing_s(lesson, fit) - (time.monotonic() - began_s)
        budget = Budget(seconds=max(left_s, LEAST_LEARNING * allowed_s))
    fit.run(budget, after_step)
    about = {
        "trained_on": course.trained_on,
        "command": f"{course.command} --out {out.name}",
        "seed": course.seed,
    }
    manifest = lesson.save(fit.network, out, course.int8, **about)
    write_curve(out, curve)
    save(finished=True)
    return manifest


def finishing_s(lesson: Lesson, fit: Fit) -> float:
    """Judged from how long this machine takes over one tile."""
    network = fit.network.with_classes(lesson.classes)
    tiles = [tile for alike in lesson.tiles(network.shape) for tile in alike]
    Answers.of(network, tiles[:1])
    began_s = time.monotonic()
    Answers.of(network, tiles[:1])
    return EXPORT_S * network.shape.members + EXAMINATIONS * len(tiles) * (time.monotonic() - began_s)


def _require_two_classes(course: Course, classes: tuple[str, ...], examples: list[Example]) -> None:
    """A black and white mask holds only one, since white is unlabelled."""
    counts = np.sum([class_counts(example.labels, len(classes)) for example in examples], axis=0)
    if np.count_nonzero(counts) < 2:
        found = f"only {classes[counts.argmax()]}" if counts.any() else "nothing"
        raise InputError(
            f"the masks of {', '.join(course.worlds)} label {found}, since 255 (white) is unlabelled; "
            "give each class its number, from 0"
        )
