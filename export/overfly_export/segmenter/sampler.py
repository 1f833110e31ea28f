"""Cuts crops out of labelled pictures, as a camera at any height, heading and light might see them.

A crop is one affine warp from the nearest level of a pyramid, so its cost does not depend on the picture's
size. It is always cut around a labelled pixel. Labels are made at the network's output resolution: dense ones
are looked up, and sparse ones are carried over one by one, since a look-up would miss most of them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from overfly.arrays import Floats, Picture
from overfly.errors import InputError
from overfly_export.segmenter.examples import Band, Example, class_counts
from overfly_hil.scene import UNLABELLED

SPARSE_SHARE = 0.05
MOST_CENTRES = 100_000  # for each picture
BALANCE = 0.5  # a class is cut around in proportion to its pixels to this power
COLOUR = 1.0
BLURRED_SHARE, BLUR_PX = 0.4, (0.4, 2.8)
NOISE = 5.0  # grey levels, at most
GREY = np.array([0.299, 0.587, 0.114])


@dataclass(frozen=True)
class Crop:
    image: Picture  # [row, column, 3]
    labels: Picture  # [row, column], coarser by the stride
    weights: NDArray[np.float32]  # like the labels


class Sampler:
    def __init__(self, examples: Sequence[Example], classes: int) -> None:
        grounds = [_Ground(example, classes) for example in examples]
        self._grounds = [ground for ground in grounds if ground.counts.any()]
        if not self._grounds:
            raise InputError("no pixel is labelled; label some, with class numbers from 0")
        self._counts = np.array([ground.counts for ground in self._grounds])  # [picture, class]
        self.shares: Floats = self._counts.sum(axis=0) / self._counts.sum()
        self._noise = np.random.default_rng(0).standard_normal(2**20, np.float32)

    def varied(
        self, rng: np.random.Generator, count: int, size_px: int, stride: int, band: Band
    ) -> list[Crop]:
        """To learn from: turned, mirrored, recoloured, and with more of the rare classes."""
        crops = []
        for ground, centre in self._centres(rng, count, BALANCE):
            metres_per_pixel = math.exp(rng.uniform(*np.log(band)))
            angle_rad, mirror = rng.uniform(0, 2 * math.pi), rng.choice((-1, 1))
            cos, sin = math.cos(angle_rad), math.sin(angle_rad)
            turn = np.array([[cos * mirror, -sin], [sin * mirror, cos]])
            crop = ground.cut(centre, rng.uniform(0.1, 0.9, 2), turn, metres_per_pixel, size_px, stride)
            crops.append(Crop(self.degraded(crop.image, rng), crop.labels, crop.weights))
        return crops

    def plain(
        self, rng: np.random.Generator, count: int, size_px: int, metres_per_pixel: float
    ) -> list[Crop]:
        """To be examined on: as the ground is, with a label for every pixel."""
        return [
            ground.cut(centre, np.full(2, 0.5), np.eye(2), metres_per_pixel, size_px, 1)
            for ground, centre in self._centres(rng, count, 1.0)
        ]

    def degraded(self, image: Picture, rng: np.random.Generator) -> Picture:
        """Under another light, through another lens."""
        saturation, contrast, light = np.exp(COLOUR * rng.normal(0, (0.25, 0.15, 0.15)))
        mix = saturation * np.eye(3) + (1 - saturation) * GREY + COLOUR * rng.normal(0, 0.025, (3, 3))
        haze = (1 - contrast) * 110 + COLOUR * rng.normal(0, 3, 3)
        image = cv2.transform(image, light * np.column_stack([contrast * mix, haze]))
        if rng.random() < BLURRED_SHARE:
            image = cv2.GaussianBlur(image, (0, 0), rng.uniform(*BLUR_PX))
        first = rng.integers(len(self._noise) - image.size)
        noise = self._noise[first : first + image.size].reshape(image.shape)
        return cv2.addWeighted(image, 1, noise, NOISE * rng.random() ** 2, 0, dtype=cv2.CV_8U)

    def _centres(self, rng: np.random.Generator, count: int, power: float) -> list[tuple["_Ground", Floats]]:
        """Drawn at even steps through the odds, so that even a few crops hold the classes in proportion."""
        odds = (self._counts / np.maximum(self.shares, 1e-12) ** (1 - power)).T.cumsum()
        draws = np.searchsorted(
            odds, (rng.permutation(count) + rng.random()) / count * odds[-1], side="right"
        )
        pairs = [divmod(int(draw), len(self._grounds)) for draw in draws]
        return [(self._grounds[picture], self._grounds[picture].centre(kind, rng)) for kind, picture in pairs]


class _Ground:
    def __init__(self, example: Example, classes: int) -> None:
        if example.image.shape != (*example.labels.shape, 3):
            raise InputError(f"a picture of {example.image.shape} has labels of {example.labels.shape}")
        self._example, self._levels = example, [np.ascontiguousarray(example.image)]
        self._labels = labels = np.ascontiguousarray(example.labels)
        self.counts = class_counts(labels, classes)
        step = max(round(math.sqrt(self.counts.sum() / MOST_CENTRES)), 1)
        self._places = [
            _places(labels, kind, step) if count else None for kind, count in enumerate(self.counts)
        ]
        sparse = self.counts.sum() < SPARSE_SHARE * labels.size
        self._points = np.nonzero(labels != UNLABELLED) if sparse else None

    def centre(self, kind: int, rng: np.random.Generator) -> Floats:
        places = self._places[kind]
        assert places is not None
        return places[rng.integers(len(places)), ::-1] + 0.5

    def cut(
        self, centre: Floats, at: Floats, turn: Floats, metres_per_pixel: float, size_px: int, stride: int
    ) -> Crop:
        """The picture's point `centre` (x, y) lies at the share `at` of the crop's width and height."""
        scale = metres_per_pixel / self._example.metres_per_pixel
        linear = turn * scale
        corner = centre - linear @ (at * size_px)
        level = self._level(max(round(math.log2(scale)), 0))
        shrunk = np.divide(level.shape[1::-1], self._labels.shape[::-1])
        image = _warped(level, linear * shrunk[:, None], corner * shrunk, size_px, cv2.INTER_LINEAR)
        return Crop(image, *self._targets(linear * stride, corner, size_px // stride))

    def _targets(self, linear: Floats, corner: Floats, size: int) -> tuple[Picture, NDArray[np.float32]]:
        given, weights = self._example.weights, np.ones((size, size), np.float32)
        if self._points is None:
            if given is not None:
                weights = _warped(given, linear, corner, size, cv2.INTER_NEAREST, 0).astype(np.float32)
            return _warped(self._labels, linear, corner, size, cv2.INTER_NEAREST, UNLABELLED), weights
        reach = corner[1] + size * np.array([np.minimum(linear[1], 0).sum(), np.maximum(linear[1], 0).sum()])
        near = slice(*np.searchsorted(self._points[0], np.floor(reach).astype(np.intp) + np.arange(2)))
        rows, columns = self._points[0][near], self._points[1][near]
        cells = np.floor(np.linalg.inv(linear) @ (np.stack([columns, rows]) + 0.5 - corner[:, None]))
        inside = ((cells >= 0) & (cells < size)).all(axis=0)
        to, source = tuple(cells[::-1, inside].astype(int)), (rows[inside], columns[inside])
        labels = np.full((size, size), UNLABELLED, np.uint8)
        labels[to] = self._labels[source]
        if given is not None:
            weights[to] = given[source]
        return labels, weights

    def _level(self, level: int) -> Picture:
        while len(self._levels) <= level and min(self._levels[-1].shape[:2]) > 2:
            self._levels.append(
                cv2.resize(self._levels[-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            )
        return self._levels[min(level, len(self._levels) - 1)]


def _places(labels: Picture, kind: int, step: int) -> NDArray[np.int32]:
    """[place, (row, column)]: every `step`th of the class's pixels each way, or all if that finds few."""
    places = np.argwhere(labels[::step, ::step] == kind) * step
    return (places if len(places) >= 100 or step == 1 else np.argwhere(labels == kind)).astype(np.int32)


def _warped(
    source: NDArray[np.generic],
    linear: Floats,
    corner: Floats,
    size: int,
    how: int,
    beyond: int | None = None,
) -> NDArray[np.uint8]:
    """`corner` counts from the pixels' edges, and OpenCV from their centres. No `beyond` mirrors the edge."""
    matrix = np.column_stack([linear, corner + linear.sum(axis=1) / 2 - 0.5])
    border = cv2.BORDER_REFLECT if beyond is None else cv2.BORDER_CONSTANT
    flags = how | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(
        source, matrix, (size, size), flags=flags, borderMode=border, borderValue=beyond or 0
    )
