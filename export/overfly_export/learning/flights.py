"""The flights that a retraining learns from: those named, and those that the old model remembers."""

import contextlib
import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from overfly.errors import InputError
from overfly.flight.folder import HEADER
from overfly.flight.images import stored_images
from overfly.flight.recording import Recording
from overfly.models.segmenter import HeldSquares, LearnedFrom, model_file
from overfly.sensing.class_sensor import ModelCard
from overfly.sensing.posed import PosedImage
from overfly_export.learning.holdout import Holdout, squares_for
from overfly_export.learning.label_set import Answer, LabelSet
from overfly_export.learning.teaching import Material, material
from overfly_export.learning.views import Labels, View, evenly
from overfly_export.segmenter.examples import Example
from overfly_hil.scene import UNLABELLED

CLIMBING = 0.7  # of the lowest altitude. Images from below it are of take-off and landing


def card_of(recording: Recording) -> ModelCard:
    if recording.card is None:
        raise InputError(
            f"{recording.folder} measured a value, not classes, so it has nothing to learn from; "
            "give a flight with sensor.kind: segmentation"
        )
    return recording.card


def flown_model(recording: Recording) -> Path:
    """It was flown from a path on the aircraft, so the same file is sought here and above the flight too."""
    sha256, path = card_of(recording).sha256, recording.mission.sensor.model
    assert path
    for place in (path, *(folder / path.name for folder in (Path(), *recording.folder.resolve().parents))):
        with contextlib.suppress(OSError):
            if hashlib.sha256(model_file(place).read_bytes()).hexdigest() == sha256:
                return place
    if not os.access(model_file(path), os.R_OK):
        raise InputError(f"{recording.folder} flew with {path}, which is not there; name it with --model")
    return path


class LabelledFlight:
    def __init__(
        self, folder: Path, classes: Sequence[str], known: Sequence[HeldSquares], most_unlabelled: int
    ) -> None:
        """It takes every image that has a label, and up to `most_unlabelled` others."""
        recording, labels = Recording(folder), LabelSet.open(folder, classes)
        self.folder, self.classes = folder, tuple(classes)
        self.sha256 = _identity(recording)
        low_m, high_m = recording.mission.flight.altitude_m
        self.band = (low_m / card_of(recording).focal_px, high_m / card_of(recording).focal_px)
        self.holdout = Holdout(squares_for(recording.site.frame, self.band[0], known), recording.site.frame)
        stored = {image.name: image for image in stored_images(folder)}
        answers, masks = [answer for answer in labels.answers if answer.label is not None], labels.masks()
        self.stored, named = list(stored.values()), {answer.image for answer in answers} | masks.keys()
        self.labelled_images, self.warnings = named & stored.keys(), list[str]()
        if lost := sorted(named - stored.keys()):
            self.warnings.append(f"{folder} lacks {len(lost)} labelled image(s), such as {lost[0]}.")
        if labels.damaged_lines:
            self.warnings.append(f"Left out {labels.damaged_lines} damaged line(s) in {labels.folder}.")
        self._answers = [answer for answer in answers if answer.image in stored]
        self._masks = {name: mask for name, mask in masks.items() if name in stored}
        self._mask_sources = labels.mask_sources
        self._require_inside(stored)
        rest = [
            one for one in stored.values() if one.name not in named and one.pose.height_m >= CLIMBING * low_m
        ]
        chosen = named | {image.name for image in evenly(rest, most_unlabelled)}
        self.images = [_read_once(image) for image in stored.values() if image.name in chosen]

    def _require_inside(self, stored: Mapping[str, PosedImage]) -> None:
        shapes = {name: (image.camera.height_px, image.camera.width_px) for name, image in stored.items()}
        wrong = [name for name, mask in self._masks.items() if mask.shape != shapes[name]]
        wrong += [
            one.image for one in self._answers if np.any(np.array((one.row, one.column)) >= shapes[one.image])
        ]
        if wrong:
            raise InputError(
                f"{self.folder}: the labels of {wrong[0]} do not fit it; are they another flight's?"
            )

    @property
    def counts(self) -> dict[str, Counter[str]]:
        """By source: how many answers, and how many masks."""
        counts: dict[str, Counter[str]] = {}
        for answer in self._answers:
            counts.setdefault(answer.source, Counter())["answers"] += 1
        for name in self._masks:
            counts.setdefault(self._mask_sources[name], Counter())["masks"] += 1
        return counts

    @property
    def labelled_classes(self) -> set[str]:
        kinds = {int(kind) for mask in self._masks.values() for kind in np.unique(mask)} - {UNLABELLED}
        return {one.label for one in self._answers if one.label} | {self.classes[kind] for kind in kinds}

    def to_learn(self, pseudo: Mapping[str, Labels] | None = None) -> Material:
        """Answers on held ground are left out before spreading, so that they cannot reach beyond it."""
        free = self._answers_by_ground(held=False)
        return material(
            self.images, self.classes, free, masks=self._masks, pseudo=pseudo, barred=self.holdout.barred
        )

    def to_score(self) -> list[Example]:
        """The labels on held ground, as they were given. A model's are no measure of a model."""
        answers = [answer for answer in self._answers_by_ground(held=True) if answer.source != "model"]
        masks = {name: mask for name, mask in self._masks.items() if self._mask_sources[name] != "model"}
        return material(
            self.images,
            self.classes,
            answers,
            masks=masks,
            spreading=False,
            barred=lambda v: ~self.holdout.held(v),
        ).examples

    def entry(self, model: Path) -> LearnedFrom:
        """What the manifest of `model` remembers of it."""
        folder = self.folder.resolve()
        return LearnedFrom(
            flight=str(folder),
            from_model=os.path.relpath(folder, model.resolve().parent),
            sha256=self.sha256,
            labels={source: dict(counts) for source, counts in self.counts.items()},
            held=self.holdout.squares,
        )

    def _answers_by_ground(self, *, held: bool) -> list[Answer]:
        """In the order of the images."""
        by_image = defaultdict(list)
        for answer in self._answers:
            by_image[answer.image].append(answer)
        views = (View(image) for image in self.images if image.name in by_image)
        return [
            answer
            for view in views
            for answer in by_image[view.name]
            if self.holdout.holds(view, answer.row, answer.column) == held
        ]


def classes_for(recordings: Sequence[Recording], known: Sequence[str]) -> list[str]:
    """The old model's classes, and then any others that the flights have labels of."""
    labelled = [name for one in recordings for name in LabelSet.open(one.folder, ()).labelled_classes]
    return list(dict.fromkeys([*known, *labelled]))


def _identity(recording: Recording) -> str:
    """Every flight of one mission has the same header, so the images' times and poses count too."""
    images = [(record.time_s, record.fields["pose"]) for record in recording.records("image")]
    return hashlib.sha256((recording.folder / HEADER).read_bytes() + repr(images).encode()).hexdigest()


def whereabouts(entry: LearnedFrom, model: Path) -> Path | None:
    """Where a remembered flight is now: moved along with the model, or where it was."""
    for folder in ((model.resolve().parent / entry.from_model).resolve(), Path(entry.flight)):
        with contextlib.suppress(InputError):
            if _identity(Recording(folder)) == entry.sha256:
                return folder
    return None


def _read_once(image: PosedImage) -> PosedImage:
    """It keeps the pixels at the network's size, which is all that views ask for."""
    return replace(image, read=cache(partial(View(image).picture, image)))
