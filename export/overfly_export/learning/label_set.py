"""A flight's labels: a log that only grows, and the masks that it names.

Each line is whole in itself, states its format, and is on disk before the call returns, so a power cut can
spoil only the line being written. Undo is one more line. An import writes its masks to a new folder and
then one line, so it counts wholly or not at all. Writers take turns under a lock. Classes are stored by
name, so a model that adds or reorders classes reads the same labels. Each line holds its picture's
fingerprint, so a set that is copied into another flight is refused.
"""

import fcntl
import io
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Annotated, BinaryIO, Literal, NamedTuple
from urllib.parse import quote

import numpy as np
from PIL import Image
from pydantic import BaseModel, Field, TypeAdapter

from overfly.arrays import Picture
from overfly.errors import InputError
from overfly.files import sync_folder, write_whole
from overfly.flight.folder import IMAGES, disk_errors
from overfly_export.learning.fingerprints import fingerprint, marked
from overfly_export.segmenter.sources import CLASSES_FILE
from overfly_hil.scene import UNLABELLED

FORMAT = 1
FOLDER = "labels"
LOG = "labels.jsonl"
MASKS = "masks"

Source = Literal["person", "model", "truth"]


class Answer(NamedTuple):
    image: str
    row: int
    column: int
    label: str | None  # a class's name; None for a skip
    source: Source = "person"


class _Click(BaseModel):
    kind: Literal["answer", "undo"]
    image: str
    row: int = Field(ge=0)
    column: int = Field(ge=0)
    label: str | None
    source: Source
    fingerprint: str | None = None


class _Import(BaseModel):
    kind: Literal["masks"]
    number: int
    classes: tuple[str, ...]  # what the masks' values stand for
    images: dict[str, tuple[str, ...]]  # the classes that each mask holds
    source: Source
    fingerprints: dict[str, str | None] = {}


_LINE: TypeAdapter[_Click | _Import] = TypeAdapter(Annotated[_Click | _Import, Field(discriminator="kind")])


class LabelSet:
    def __init__(self, folder: Path, classes: Sequence[str]) -> None:
        self.folder, self.classes = folder, tuple(classes)
        self.damaged_lines = 0
        self._answers: list[Answer] = []
        self._imports: dict[str, _Import] = {}  # the newest, for each image
        self._read_bytes = 0
        self.fingerprint = cache(lambda image: fingerprint(folder.parent / IMAGES / Path(image).name))

    @classmethod
    def open(cls, flight: Path | str, classes: Sequence[str]) -> "LabelSet":
        """The labels of a flight, for a model with these classes. Nothing is written until one is added.

        With no classes it opens whatever is labelled, which `labelled_classes` then tells.
        """
        labels = cls(Path(flight) / FOLDER, classes)
        labels.refresh()
        return labels

    @property
    def answers(self) -> list[Answer]:
        """Oldest first, with the skips and without what was undone."""
        return list(self._answers)

    @property
    def mask_sources(self) -> dict[str, Source]:
        return {image: entry.source for image, entry in self._imports.items()}

    @property
    def labelled_classes(self) -> list[str]:
        used = {answer.label for answer in self._answers if answer.label is not None}
        return sorted(used.union(*(entry.images[image] for image, entry in self._imports.items())))

    def refresh(self) -> None:
        """Take in what other programs have added."""
        if (self.folder / LOG).exists():
            with (self.folder / LOG).open("rb") as log:
                fcntl.flock(log, fcntl.LOCK_SH)
                self._catch_up(log)

    def add(self, answer: Answer) -> None:
        if answer.label is not None and answer.label not in self.classes:
            raise InputError(f"{answer.label} is not a class; choose from {', '.join(self.classes)}")
        click = _Click(kind="answer", **answer._asdict(), fingerprint=self.fingerprint(answer.image))
        with self._turn() as log:
            self._append(log, click)

    def undo(self) -> Answer | None:
        """Take back the last of `answers`, and not one that another program has added since."""
        if not self._answers:
            return None
        last = self._answers[-1]
        with self._turn() as log:
            self._append(log, _Click(kind="undo", **last._asdict()))
        return last

    def masks(self) -> dict[str, Picture]:
        """Each image's newest dense labels: [row, column], an index into `classes` or UNLABELLED."""
        masks = {}
        for image, entry in self._imports.items():
            index = np.full(256, UNLABELLED, np.uint8)
            for name in entry.images[image]:
                index[entry.classes.index(name)] = self.classes.index(name)
            path = self.mask_path(image)
            try:
                with Image.open(path) as mask:
                    masks[image] = index[np.asarray(mask)]
            except OSError:
                raise InputError(f"{path} is missing or damaged; import that image's mask again") from None
        return masks

    def mask_path(self, image: str) -> Path:
        entry = self._imports[image]
        return self._import_folder(entry.number) / _mask_name(image, entry.fingerprints.get(image))

    def add_masks(self, masks: Mapping[str, Picture], source: Source = "person") -> None:
        """They take the place of these images' earlier masks, whose files stay."""
        held = {
            image: tuple(self.classes[value] for value in np.unique(mask) if value != UNLABELLED)
            for image, mask in masks.items()
        }
        marks = {image: self.fingerprint(image) for image in masks}
        with self._turn() as log:
            number = 1
            while self._import_folder(number).exists() or any(
                entry.number >= number for entry in self._imports.values()
            ):
                number += 1
            folder = self._import_folder(number)
            folder.mkdir(parents=True)
            write_whole(folder / CLASSES_FILE, class_list(self.classes))
            for image, mask in masks.items():
                png = io.BytesIO()
                Image.fromarray(mask).save(png, "PNG")
                write_whole(folder / _mask_name(image, marks[image]), png.getvalue())
            sync_folder(folder.parent)
            sync_folder(self.folder)
            entry = _Import(
                kind="masks",
                number=number,
                classes=self.classes,
                images=held,
                source=source,
                fingerprints=marks,
            )
            self._append(log, entry)

    def _import_folder(self, number: int) -> Path:
        return self.folder / MASKS / f"{number:04d}"

    @contextmanager
    def _turn(self) -> Iterator[BinaryIO]:
        with disk_errors(self.folder):
            self.folder.mkdir(exist_ok=True)
            with (self.folder / LOG).open("a+b") as log:
                fcntl.flock(log, fcntl.LOCK_EX)
                self._catch_up(log)
                if not self._read_bytes:
                    sync_folder(self.folder)
                    sync_folder(self.folder.parent)
                yield log

    def _append(self, log: BinaryIO, entry: _Click | _Import) -> None:
        line = json.dumps({"format": FORMAT, **entry.model_dump(exclude_defaults=True)}).encode() + b"\n"
        if self._read_bytes and os.pread(log.fileno(), 1, self._read_bytes - 1) != b"\n":
            line = b"\n" + line  # leaves a torn line on its own
        log.write(line)
        log.flush()
        os.fsync(log.fileno())
        self._catch_up(log)

    def _catch_up(self, log: BinaryIO) -> None:
        log.seek(self._read_bytes)
        news = log.read()
        entries = [self._parse(line) for line in news.splitlines() if line.strip()]
        for whole in filter(None, entries):
            self._require_own_pictures(whole)
        self._read_bytes += len(news)
        for entry in entries:
            if entry is None:
                self.damaged_lines += 1
            elif isinstance(entry, _Import):
                self._imports.update(dict.fromkeys(entry.images, entry))
            else:
                answer = Answer(entry.image, entry.row, entry.column, entry.label, entry.source)
                if entry.kind == "answer":
                    self._answers.append(answer)
                elif answer in self._answers:
                    del self._answers[-1 - self._answers[::-1].index(answer)]
        if entries and self.classes:
            self._require_known_classes()

    def _parse(self, line: bytes) -> _Click | _Import | None:
        try:
            fields = json.loads(line.decode("utf-8-sig"))
            if fields["format"] > FORMAT:
                raise InputError(
                    f"{self.folder / LOG} is in format {fields['format']}, and this overfly reads up to "
                    f"{FORMAT}; upgrade overfly"
                )
            return _LINE.validate_python(fields)
        except (ValueError, KeyError, TypeError, RecursionError):
            return None

    def _require_own_pictures(self, entry: _Click | _Import) -> None:
        marks = entry.fingerprints if isinstance(entry, _Import) else {entry.image: entry.fingerprint}
        for image, mark in marks.items():
            if mark and self.fingerprint(image) not in (mark, None):
                raise InputError(
                    f"{self.folder} labels another {image} than this flight holds; move the labels back to "
                    "their own flight, or copy that image from the aircraft again"
                )

    def _require_known_classes(self) -> None:
        if unknown := [name for name in self.labelled_classes if name not in self.classes]:
            raise InputError(
                f"{self.folder} has labels of {', '.join(unknown)}, but the model's classes are "
                f"{', '.join(self.classes)}; open it with them all"
            )


def class_list(classes: Sequence[str]) -> bytes:
    """The text of CLASSES_FILE: a mask's value is the line's number, from 0."""
    return "".join(f"{name}\n" for name in classes).encode()


def _mask_name(image: str, mark: str | None) -> str:
    return f"{quote(marked(image, mark), safe='')}.png"
