"""One method and one seed of the learning benchmark: fly, label, retrain and test, flight after flight.

As in the thesis, every retraining starts from the same checkpoint and takes the same number of steps. So a
later point of a curve has more labels behind it, but no more training.
"""

import tempfile
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from overfly.flight.surveyor import Surveyor
from overfly.mission.spec import SHIPPED_SEGMENTER
from overfly.planners.registry import PLANNERS
from overfly.sensing.camera import Pose
from overfly.sensing.posed import PosedImage
from overfly.sensing.segmenter import Segmenter
from overfly_export.segmenter.examples import Example
from overfly_export.segmenter.fit import Budget
from overfly_export.segmenter.lesson import Lesson, plain
from overfly_export.segmenter.model import read_network
from overfly_export.segmenter.network import Network, Shape, normalised
from overfly_export.segmenter.sampler import Crop
from overfly_hil.scene import UNLABELLED
from overfly_hil.score import confusion_counts, iou, miou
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

    def learnt(self, steps: int, seed: int) -> Network:
        fit = self.fit(_checkpoint(), seed, "cpu")
        fit.batch = BATCH
        fit.run(Budget(steps=steps))
        return fit.network


def rows_of(setup: Setup, method: Method, seed: int) -> list[Row]:
    """One for each retraining."""
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    ground, (first_examples, network) = ground_of(setup), _start(setup, seed)
    person, allowance = Person(ground.classes, seed), Allowance.of(method.labels)
    lesson, stored, rows = _Lesson(first_examples, ground.classes), list[PosedImage](), list[Row]()
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model.onnx")
        lesson.save(network, model)
        flight = partial(_flight, setup, method, seed, model)
        fixed: list[Flown] = []
        while method.same_images and len(fixed) < setup.flights:
            trained = {image.name for flown in fixed for image in flown.chosen}
            fixed.append(flight(len(fixed), [image for flown in fixed for image in flown.stored], trained))
        for number in range(setup.flights):
            flown = fixed[number] if fixed else flight(number, stored, person.labelled)
            stored += flown.stored
            segmenter, last = Segmenter.load(model), number == setup.flights - 1
            truths = {image.name: ground.truth(flown.true_poses[image.name]) for image in flown.chosen}
            if allowance.clicks:
                person.answer(
                    flown.chosen, truths, segmenter, allowance.clicks * (number + 1) // setup.flights
                )
            for image in flown.chosen:
                if allowance.share == 1:
                    person.outline(image.name, truths[image.name])
                elif allowance.share:
                    person.dot(image, truths[image.name], segmenter, method.rule, allowance.share)
            examples, pixels = person.examples(stored, segmenter, method.pseudo)
            steps = max(round(setup.steps * EARLY_SHARE), 1) if fixed and not last else setup.steps
            if examples := examples + first_examples * method.replay:
                lesson = _Lesson(examples, ground.classes)
                network = lesson.learnt(steps, seed * setup.flights + number)
            work = {"images": len(person.labelled), "pixels": pixels, "clicks": person.clicks}
            rows.append(
                {"seed": seed, "flight": number + 1, **work, "steps": steps, **_marks(network, ground)}
            )
            if not last:
                lesson.save(network, model)
    return rows


def _flight(
    setup: Setup,
    method: Method,
    seed: int,
    model: Path,
    number: int,
    stored: list[PosedImage],
    trained: set[str],
) -> Flown:
    ground, mows = ground_of(setup), method.planner == COVERAGE
    own_seed = int(np.random.default_rng([seed, number]).integers(2**31))
    planner = partial(Lawnmower, flight=number, seed=seed) if mows else PLANNERS[method.planner]
    mission = ground.mission(method.objective, model).model_copy(update={"planner": method.planner})
    surveyor = Surveyor(mission, ground.site, seed=own_seed, planner=planner)
    if stored and method.remap and (method.choosy or not mows):
        surveyor.recall(stored, trained)
    return fly(
        ground, surveyor, str(number), own_seed, setup.images, choosy=method.choosy, stream=method.stream
    )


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
    return {
        "miou": plain(miou(counts)),
        "iou": dict(zip(ground.classes, map(plain, iou(counts)), strict=True)),
    }
