"""From labelled pictures in memory to a calibrated network, and from that to a model on disk.

    lesson = Lesson(examples, classes)
    network = lesson.learn(Budget(seconds=20), start=earlier)
    lesson.save(network, Path("model.onnx"))

A lesson keeps its split and its pyramids, so several networks can learn from one.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from overfly.arrays import Floats
from overfly.models.segmenter import SegmenterManifest, save_segmenter
from overfly.models.session import CPU, Session
from overfly.sensing.scores import unit_vectors
from overfly_export.device import training_device
from overfly_export.segmenter.examination import Answers
from overfly_export.segmenter.examples import Band, Example, own_band, split
from overfly_export.segmenter.fit import Budget, Fit
from overfly_export.segmenter.model import float_graph, frame_ms, int8_graph
from overfly_export.segmenter.network import MEAN, STD, Network, Shape, normalised
from overfly_export.segmenter.sampler import Crop, Sampler
from overfly_hil.class_score import confusion_counts, iou, miou

TILE_PX = 128
TILES, LEAST_TILES = 64, 8  # at each ground resolution
HEAVY_COST = 5  # a pass of ERFNet or U-Net counts as this many of the small network
PROTOTYPES = 256
INT8_MIOU_LOSS, INT8_TIME_SHARE = 0.005, 0.9


class Lesson:
    def __init__(
        self,
        examples: Sequence[Example],
        classes: tuple[str, ...],
        band: Band | None = None,
        held: Sequence[Example] | None = None,
    ) -> None:
        """`held` calibrates and measures. By default it is split off from `examples`, by area."""
        learning, held = split(examples, len(classes)) if held is None else (examples, held)
        self.classes, self.band = classes, band or own_band(examples)
        self.learning, self.held = Sampler(learning, len(classes)), Sampler(held, len(classes))
        octaves = math.ceil(math.log2(self.band[1] / self.band[0]) - 1e-6)
        self.resolutions: list[float] = np.geomspace(*self.band, octaves + 1).tolist()

    def learn(
        self,
        budget: Budget,
        start: Network | Shape | None = None,
        seed: int = 0,
        on_step: Callable[[Fit], None] = lambda fit: None,
    ) -> Network:
        """A new network; `start` is left as it is."""
        fit = self.fit(start, seed)
        fit.run(budget, on_step)
        self.calibrate(fit.network)
        return fit.network

    def fit(self, start: Network | Shape | None = None, seed: int = 0, device: str | None = None) -> Fit:
        if isinstance(start, Network):
            network = start.with_classes(self.classes, seed)
        else:
            network = Network(self.classes, start or Shape(), seed)
        return Fit(network, self.learning, self.band, seed, device or training_device())

    def tiles(self, shape: Shape) -> list[list[Crop]]:
        """Of the held ground at each resolution, under other lights and lenses. Costly networks get few."""
        cost = shape.members * (1 if shape.network == "small" else HEAVY_COST * shape.samples_each)
        rng, count = np.random.default_rng(0), max(TILES // cost, LEAST_TILES)
        alike = [self.held.plain(rng, count, TILE_PX, resolution) for resolution in self.resolutions]
        return [
            [replace(tile, image=self.held.degraded(tile.image, rng)) for tile in tiles] for tiles in alike
        ]

    def calibrate(self, network: Network) -> list[Answers]:
        """Sets the temperature, and gives the answers at each resolution."""
        answers = [Answers.of(network, tiles) for tiles in self.tiles(network.shape)]
        network.temperature.fill_(Answers.joined(answers).temperature())
        return answers

    def save(
        self, network: Network, out: Path, int8: bool | None = False, **fields: Any
    ) -> SegmenterManifest:
        """With None for `int8`, that is used if it is as accurate and faster. `fields` are the manifest's."""
        answers, tiles = self.calibrate(network), self.tiles(network.shape)
        marks = Answers.joined(answers).marks(float(network.temperature))
        counts = [part.counts(float(network.temperature)) for part in answers]
        graph, precision = float_graph(network, [normalised(tiles[0][0].image[None, :64, :96])]), "float32"
        if int8 is not False and network.shape.network == "small":
            crops = self.learning.varied(np.random.default_rng(0), 32, TILE_PX, 1, self.band)
            smaller = int8_graph(graph, network, [normalised(crop.image[None]) for crop in crops])
            if int8 or frame_ms(smaller) < INT8_TIME_SHARE * frame_ms(graph):
                its_counts = _counts(smaller, tiles, network)
                if (
                    int8
                    or miou(np.sum(its_counts, 0))
                    >= miou(np.sum(_counts(graph, tiles, network), 0)) - INT8_MIOU_LOSS
                ):
                    graph, counts, precision = smaller, its_counts, "int8"
        scores = {
            **iou_scores(np.sum(counts, axis=0), self.classes),
            "calibration_error": plain(marks.calibration_error),
            "auroc": plain(marks.auroc),
            "precision": precision,
        }
        confusion = [
            {"metres_per_pixel": float(f"{resolution:.4g}"), "matrix": matrix.tolist()}
            for resolution, matrix in zip(self.resolutions, counts, strict=True)
        ]
        described = {"classes": self.classes, "mean": MEAN, "std": STD, "output": "probabilities"}
        measured = {"confusion": confusion, "scores": scores, "latents": self.prototypes(network)}
        return save_segmenter(out, graph, **described, **measured, **fields)

    @torch.inference_mode()
    def prototypes(self, network: Network) -> Floats:
        """[prototype, feature]: the centres of the clusters of the latent vectors of what it learnt from."""
        rng, count, vectors = np.random.default_rng(0), len(self.tiles(network.shape)[0]) // 2, []
        for resolution in self.resolutions:
            for tile in self.learning.plain(rng, count, TILE_PX, resolution):
                latent = network.samples(torch.from_numpy(normalised(tile.image[None])))[1]
                vectors.append(latent[0].flatten(1).T.numpy())
        units = unit_vectors(np.concatenate(vectors)).astype(np.float32)
        cv2.setRNGSeed(0)
        rounds = (cv2.TERM_CRITERIA_MAX_ITER, 8, 0)
        return np.asarray(
            cv2.kmeans(units, min(PROTOTYPES, len(units)), None, rounds, 1, cv2.KMEANS_PP_CENTERS)[2]
        )


def plain(score: float) -> float | None:
    """As JSON can hold it."""
    return None if math.isnan(score) else round(float(score), 4)


def iou_scores(counts: NDArray[Any], classes: Sequence[str]) -> dict[str, Any]:
    """From [true class, predicted class]."""
    return {"miou": plain(miou(counts)), "iou": dict(zip(classes, map(plain, iou(counts)), strict=True))}


def _counts(graph: bytes, tiles: list[list[Crop]], network: Network) -> list[Any]:
    session = Session(graph, CPU)

    def counted(tile: Crop) -> Any:
        predicted = session(np.ascontiguousarray(normalised(tile.image[None])))[0][0].argmax(0)
        predicted = predicted.repeat(network.stride, 0).repeat(network.stride, 1)
        return confusion_counts(tile.labels, predicted, len(network.classes))

    return [sum(map(counted, alike)) for alike in tiles]
