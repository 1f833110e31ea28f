"""One method and one seed of the learning benchmark: fly, label, retrain and test, flight after flight.

As in the thesis, every retraining starts from the same checkpoint and takes the same number of steps. So a
later point of a curve has more labels behind it, but no more training.
"""

import math
import tempfile
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from overfly.flight.surveyor import Surveyor
from overfly.mission.spec_sensor import SHIPPED_SEGMENTER
from overfly.planners.registry import PLANNERS
from overfly.sensing.camera import Pose
from overfly.sensing.posed import PosedImage
from overfly_export.learning.retrain import FIRST_SHARE
from overfly_export.segmenter.examples import Example
from overfly_export.segmenter.fit import Budget
from overfly_export.segmenter.lesson import Lesson, iou_scores
from overfly_export.segmenter.model import as_segmenter, read_network
from overfly_export.segmenter.network import Network, Shape, normalised
from overfly_export.segmenter.sampler import Crop
from overfly_hil.class_score import confusion_counts
from overfly_hil.scene import UNLABELLED
from overfly_hil.world import DEFAULT_PIXEL_M
from overfly_tools.bench.learning_flight import Flown, Lawnmower, colour_camera, fly
from overfly_tools.bench.learning_ground import Ground, Setup, ground_of
from overfly_tools.bench.learning_labels import Allowance, Person

COVERAGE = "coverage"
BASELINES = (COVERAGE, "random", "walk")
START_IMAGES, START_STEPS = 4, 60
BATCH = (8, 64)  # a short training learns more from many small steps
CALIBRATION_TILES = 16
EARLY_SHARE = 1 / 3  # of the steps, where only the last retraining is compared

Row = dict[str, Any]


@dataclass(frozen=True)
class Method:
    planner: str = "frontier"
    choosy: bool = True  # whether the model chooses the images to label, or they are evenly spaced
    objective: str = "entropy"
    stream: bool = True
    remap: bool = True
    labels: str = "dense"
    rule: str = "impurity"
    pseudo: str | None = None  # the rule for pseudo-labels
    replay: bool = False  # whether it also learns from the starting model's images
    same_images: bool = False  # the flights are the starting model's, whatever is learnt


class _Lesson(Lesson):
    """It holds nothing back, since the test is elsewhere."""

    def __init__(self, examples: list[Example], classes: tuple[str, ...]) -> None:
        super().__init__(examples, classes, (DEFAULT_PIXEL_M, DEFAULT_PIXEL_M), examples)

    def tiles(self, shape: Shape) -> list[list[Crop]]:
        return [tiles[:CALIBRATION_TILES] for tiles in super().tiles(shape)]

    def learnt(self, steps: int, seed: int, start: Network | None = None) -> Network:
        fit = self.fit(start or _checkpoint(), seed, "cpu")
        fit.batch = BATCH
        fit.run(Budget(steps=steps))
        return fit.network


def rows_of(setup: Setup, method: Method, seed: int) -> list[Row]:
    """One for each retraining."""
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as folder:
        trial = _Trial(setup, method, seed, Path(folder, "model.onnx"))
        return [trial.round(number) for number in range(setup.flights)]


class _Trial:
    def __init__(self, setup: Setup, method: Method, seed: int, model: Path) -> None:
        self._setup, self._method, self._seed, self._model = setup, method, seed, model
        self._ground, (first, self._network) = ground_of(setup), _start(setup, seed)
        self._lesson, self._replayed = _Lesson(first, self._ground.classes), first if method.replay else []
        self._person, self._flights = Person(self._ground.classes, seed), list[Flown]()

    def round(self, number: int) -> Row:
        setup, method, steps = self._setup, self._method, self._setup.steps
        if number == 0 or not method.same_images:
            self._lesson.save(self._network, self._model)
        if method.same_images and number < setup.flights - 1:
            steps = math.ceil(steps * EARLY_SHARE)
        self._flights.append(self._fly(number))
        self._label(self._flights[-1])
        pixels = self._retrain(steps)
        work = {"images": len(self._person.labelled), "pixels": pixels, "clicks": self._person.clicks}
        marks = _marks(self._network, self._ground)
        return {"seed": self._seed, "flight": number + 1, **work, "steps": steps, **marks}

    def _stored(self) -> list[PosedImage]:
        return [image for flown in self._flights for image in flown.stored]

    def _fly(self, number: int) -> Flown:
        ground, method, mows = self._ground, self._method, self._method.planner == COVERAGE
        seed = int(np.random.default_rng([self._seed, number]).integers(2**31))
        planner = partial(Lawnmower, flight=number, seed=self._seed) if mows else PLANNERS[method.planner]
        mission = ground.mission(method.objective, self._model).model_copy(update={"planner": method.planner})
        surveyor = Surveyor(mission, ground.site, seed=seed, planner=planner)
        if method.remap and (method.choosy or not mows) and (stored := self._stored()):
            surveyor.recall(stored, {image.name for flown in self._flights for image in flown.chosen})
        images = self._setup.images
        return fly(ground, surveyor, str(number), seed, images, choosy=method.choosy, stream=method.stream)

    def _label(self, flown: Flown) -> None:
        share, clicks = Allowance.of(self._method.labels)
        truths = {image.name: self._ground.truth(flown.true_poses[image.name]) for image in flown.chosen}
        if share == 1:
            for name, truth in truths.items():
                self._person.outline(name, truth)
        elif share:
            segmenter = as_segmenter(self._network)
            for image in flown.chosen:
                self._person.dot(image, truths[image.name], segmenter, self._method.rule, share)
        elif clicks:
            until = clicks * len(self._flights) // self._setup.flights
            self._person.answer(flown.chosen, truths, as_segmenter(self._network), until)

    def _retrain(self, steps: int) -> int:
        """Gives the pixels that the person's labels cover.

        As in `overfly retrain`, pseudo-labels come from the network that the first steps leave. With no
        labels for those steps, they come from the one that flew.
        """
        stored, rule, start = self._stored(), self._method.pseudo, None
        examples, pixels = self._person.examples(stored)
        if examples:
            first = math.ceil(steps * FIRST_SHARE) if rule else steps
            start, steps = self._learn(examples, first, None), steps - first
        if rule and steps:
            examples, _ = self._person.examples(
                stored, self._person.pseudo(stored, as_segmenter(self._network), rule)
            )
            if examples:
                self._learn(examples, steps, start)
        return pixels

    def _learn(self, examples: list[Example], steps: int, start: Network | None) -> Network:
        self._lesson = _Lesson(examples + self._replayed, self._ground.classes)
        self._network = self._lesson.learnt(steps, 2 * self._seed + bool(start), start)
        return self._network


@lru_cache(1)
def _checkpoint() -> Network:
    return read_network(SHIPPED_SEGMENTER)


@lru_cache(1)
def _start(setup: Setup, seed: int) -> tuple[list[Example], Network]:
    """A few images from random places, and the weak model that flies first, which has glanced at them."""
    ground, rng = ground_of(setup), np.random.default_rng(seed)
    places = np.stack(np.broadcast_arrays(*ground.site.grid.centres()), -1)[ground.site.inside]
    camera, examples = colour_camera(ground, lambda _: Pose(0, 0, 0), 1.0, seed), list[Example]()
    for x_m, y_m in rng.permutation(places):
        pose = Pose(x_m, y_m, ground.height_m)
        if (truth := ground.truth(pose)).min() != UNLABELLED:
            examples.append(Example(camera.render(pose), truth, DEFAULT_PIXEL_M))
        if len(examples) == START_IMAGES:
            break
    return examples, _Lesson(examples, ground.classes).learnt(min(START_STEPS, setup.steps), seed)


@torch.inference_mode()
def _marks(network: Network, ground: Ground) -> Row:
    counts = np.zeros((len(ground.classes),) * 2, np.int64)
    for tile in ground.tiles:
        logits = network.samples(torch.from_numpy(normalised(tile.image[None])))[0].mean(0).numpy()
        predicted = logits.argmax(0).repeat(network.stride, 0).repeat(network.stride, 1)
        counts += confusion_counts(tile.labels, predicted, len(ground.classes))
    return iou_scores(counts, ground.classes)
