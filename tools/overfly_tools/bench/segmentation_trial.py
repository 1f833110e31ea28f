"""One network of the segmentation benchmark: trained, calibrated, and marked on ground it has not seen.

Training is given CPU time on one thread, so a busy machine is as fair as an idle one. Every network meets the
same tiles, once: the rows for fewer passes or members are marked from the first of its samples.
"""

import time
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch

from overfly.errors import InputError
from overfly_export.segmenter.examination import Answers
from overfly_export.segmenter.examples import Example, matched
from overfly_export.segmenter.fit import Budget
from overfly_export.segmenter.lesson import Lesson, iou_scores, plain
from overfly_export.segmenter.model import float_graph, frame_ms
from overfly_export.segmenter.network import Network, Shape
from overfly_export.segmenter.sampler import Crop, Sampler
from overfly_export.segmenter.sources import load_scenes
from overfly_hil.scene import UNLABELLED, Scene

TILE_PX = 160
TEST_SHARE = 1 / 3
PASSES = (2, 5, 10, 15, 20, 30, 50)

Row = dict[str, Any]


@dataclass(frozen=True)
class Setup:
    scenes: tuple[str, ...]
    test: tuple[str, ...]  # with none, each scene is split
    minutes: float  # for each network, and each member of an ensemble
    tiles: int  # at each ground resolution
    passes: int
    seed: int


def grounds(setup: Setup) -> tuple[tuple[str, ...], list[Example], list[Example]]:
    """The classes, what to train on, and what to test on."""
    scenes = load_scenes(setup.scenes)
    if setup.test:
        test = load_scenes(setup.test)
    else:
        scenes, test = map(list, zip(*map(halves, scenes), strict=True))
    for scene in test:
        if any(np.array_equal(scene.image, other.image) for other in scenes):
            raise InputError(
                f"{scene.name} is both trained and tested on; leave out --test to split it by area"
            )
    classes, examples = matched([*scenes, *test])
    if unknown := set(classes) - set(matched(scenes)[0]):
        raise InputError(
            f"no scene to train on has the class {min(unknown)}; test on scenes of the same kind"
        )
    return classes, examples[: len(scenes)], examples[len(scenes) :]


def rows_of(setup: Setup, shape: Shape, timed: bool) -> dict[str, Row]:
    """By the number of passes or members."""
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    classes, examples, test = grounds(setup)
    lesson, unseen, rng = Lesson(examples, classes), Sampler(test, len(classes)), np.random.default_rng(0)
    tiles = [tile for scale in lesson.resolutions for tile in unseen.plain(rng, setup.tiles, TILE_PX, scale)]
    fit = lesson.fit(shape, setup.seed, "cpu")
    fit.run(Budget(60 * setup.minutes * shape.members, clock=time.process_time))
    rows = _marked(fit.network, lesson, tiles, timed)
    if shape.network != "small" and shape.samples_each > 1:
        fit.network.use_passes(1)
        rows = _marked(fit.network, lesson, tiles, timed) | rows
    return {samples: row | {"steps": fit.steps // shape.members} for samples, row in rows.items()}


def _marked(network: Network, lesson: Lesson, tiles: list[Crop], timed: bool) -> dict[str, Row]:
    held, answers = Answers.joined(lesson.calibrate(network)), Answers.of(network, tiles)
    shape, rows = network.shape, {}
    most = shape.members * (1 if shape.network == "small" else shape.samples_each)
    fewer = range(1, most) if shape.members > 1 else [count for count in PASSES if count < most]
    for count in [*fewer, most]:
        samples = count * len(answers.logits) // most
        marks = answers.first(samples).marks(held.first(samples).temperature())
        rows[str(count)] = {
            **iou_scores(marks.counts, network.classes),
            "calibration_error": plain(marks.calibration_error),
            "auroc": plain(marks.auroc),
            "entropy_auroc": plain(marks.entropy_auroc),
            "frame_ms": None,
        }
    if timed:
        runs = 15 if network.shape.network == "small" else 3 if most == 1 else 1
        rows[str(most)]["frame_ms"] = plain(frame_ms(float_graph(network), runs))
    return rows


def halves(scene: Scene) -> tuple[Scene, Scene]:
    """North to train on, and south to test on. They share no pixel."""
    above = np.count_nonzero(scene.labels != UNLABELLED, axis=1).cumsum()
    row = int(np.searchsorted(above, (1 - TEST_SHARE) * above[-1]))
    if not 0 < above[row] < above[-1]:
        raise InputError(f"{scene.name} has too few labels to split; name another scene with --test")
    return scene.part(slice(row + 1)), scene.part(slice(row + 1, None))
