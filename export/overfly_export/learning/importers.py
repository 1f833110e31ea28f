"""Dense labels from other tools' files, as masks of a flight's images.

Nothing is stored here: every file is read and checked first, so that one bad file refuses the whole import.
"""

import re
import zipfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from overfly.arrays import Picture
from overfly.errors import InputError
from overfly_export.learning import importers_formats as formats
from overfly_export.learning.fingerprints import mark_in
from overfly_export.learning.importers_shapes import Drawing
from overfly_export.segmenter.sources import CLASSES_FILE
from overfly_hil.scene import UNLABELLED, read_mask

MOST_FILE_BYTES = 64_000_000
MOST_IMPORT_PIXELS = 10**9
MASK_SUFFIXES = (".png", ".tif", ".tiff")
SUFFIXES = (*MASK_SUFFIXES, ".json", ".xml", ".zip")
IGNORE, BACKGROUND = "__ignore__", "_background_"  # Labelme's names
IN_CVAT_ZIP = "annotations.xml"
LONGEST_NAME = 255


def read_labels(
    paths: Sequence[Path],
    sizes: Mapping[str, tuple[int, int]],
    classes: Sequence[str],
    background: str | None = None,
    fingerprint: Callable[[str], str | None] = lambda image: None,
) -> dict[str, Picture]:
    """A mask for each image that the files label. `sizes` is the width and height of each flight's image.

    Pixels under no shape are unlabelled, or else of the class `background`. A name that carries a
    fingerprint must carry its image's.
    """
    reader = _Reader(sizes, classes, background, fingerprint)
    for path in paths:
        for file in _files(path):
            reader.read(file)
    masks = {image: mask for image, mask in reader.masks.items() if mask.min() != UNLABELLED}
    if not masks:
        raise InputError(f"{', '.join(map(str, paths))} labels no pixel; draw the labels, and save again")
    return masks


def _files(path: Path) -> list[Path]:
    kinds = "PNG masks, Labelme's or Label Studio's JSON, or CVAT's XML or ZIP"
    if path.is_dir():
        files = [f for f in sorted(path.iterdir()) if f.suffix.lower() in SUFFIXES and f.name[0] != "."]
        if not files:
            raise InputError(f"{path} holds no label files; give a folder with {kinds}")
        return files
    if not path.is_file() or path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path} {'is no label file' if path.exists() else 'does not exist'}; give {kinds}")
    return [path]


class _Reader:
    def __init__(
        self,
        sizes: Mapping[str, tuple[int, int]],
        classes: Sequence[str],
        background: str | None,
        fingerprint: Callable[[str], str | None],
    ) -> None:
        self._fingerprint = fingerprint
        self.masks: dict[str, Picture] = {}
        self._sizes, self._classes = sizes, tuple(classes)
        self._by_words = {_words(Path(name).stem): name for name in sizes}
        self._values = {name.casefold(): value for value, name in enumerate(classes)}
        self._blank = self._lookup("--background", [background])[0] if background else UNLABELLED
        self._values = {IGNORE: UNLABELLED, BACKGROUND: self._blank, **self._values}

    def read(self, path: Path) -> None:
        try:
            if path.suffix.lower() in MASK_SUFFIXES:
                self._read_mask(path)
            else:
                parse = formats.read_json if path.suffix.lower() == ".json" else formats.read_cvat
                self._draw(path, [drawing for drawing in parse(_contents(path)) if drawing.shapes])
        except formats.Unsupported as error:
            raise InputError(f"cannot import {path}: {error}") from None
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}; check its permissions") from None
        except (*formats.DAMAGE, zipfile.BadZipFile, zlib.error) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:100]
            raise InputError(f"{path} is damaged ({cause}); save it from its tool again") from None

    def _read_mask(self, path: Path) -> None:
        image, listed = self._image(path, path.name), path.with_name(CLASSES_FILE)
        names = self._classes
        if listed.is_file():
            names = tuple(_contents(listed).decode("utf-8-sig").strip().splitlines())[:UNLABELLED]
        labels = read_mask(path, Path(image), self._sizes[image][::-1], names)
        held = [value for value in np.unique(labels) if value != UNLABELLED]
        index = np.full(256, UNLABELLED, np.uint8)
        index[held] = self._lookup(path, [names[value] for value in held])
        np.copyto(self._mask(path, image), index[labels], where=labels != UNLABELLED)

    def _draw(self, path: Path, drawings: list[Drawing]) -> None:
        names = sorted({name for drawing in drawings for name, _ in drawing.shapes})
        values = dict(zip(names, self._lookup(path, names), strict=True))
        for drawing in drawings:
            image = self._image(path, drawing.image)
            if drawing.size != self._sizes[image]:
                drawn, real = ("×".join(map(str, size)) for size in (drawing.size, self._sizes[image]))
                raise InputError(
                    f"{path} labels a picture of {drawn} pixels, but {image} is {real}; "
                    "label the exported images at their own size"
                )
            for name, paint in drawing.shapes:
                paint(self._mask(path, image), values[name])

    def _lookup(self, where: Path | str, names: Sequence[str]) -> list[int]:
        if unknown := [name[:40] for name in names if name.strip().casefold() not in self._values]:
            raise InputError(
                f"{where} names {', '.join(map(repr, unknown[:5]))}, but the model's classes are "
                f"{', '.join(self._classes)}; rename or remove those labels, or add them with --classes"
            )
        return [self._values[name.strip().casefold()] for name in names]

    def _image(self, path: Path, name: str) -> str:
        """Tools add folders, prefixes and suffixes, so the image's own name is sought among the words."""
        leaf = re.split(r"[/\\]", re.sub(r"\?(?!d=).*", "", unquote(name)))[-1][-LONGEST_NAME:]
        words = _words(leaf)
        for end in range(len(words), 0, -1):
            for start in range(end):
                if image := self._by_words.get(words[start:end]):
                    if mark_in(leaf) not in (None, self._fingerprint(image)):
                        raise InputError(
                            f"{path} labels {leaf[:80]!r}, which is another flight's {image}; "
                            "import it into the flight that it was exported from"
                        )
                    return image
        raise InputError(
            f"{path} labels {leaf[:80]!r}, which is no image of this flight; "
            "keep the names that --export gave, and give the flight that they came from"
        )

    def _mask(self, path: Path, image: str) -> Picture:
        if image not in self.masks:
            width, height = self._sizes[image]
            if (len(self.masks) + 1) * width * height > MOST_IMPORT_PIXELS:
                raise InputError(f"{path} takes this import past a billion pixels; import fewer at a time")
            self.masks[image] = np.full((height, width), self._blank, np.uint8)
        return self.masks[image]


def _words(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", name.casefold()))


def _contents(path: Path) -> bytes:
    too_large = InputError(f"{path} holds over {MOST_FILE_BYTES // 10**6} MB; export fewer images at a time")
    if path.suffix.lower() != ".zip":
        if path.stat().st_size > MOST_FILE_BYTES:
            raise too_large
        return path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        if IN_CVAT_ZIP not in archive.namelist():
            raise InputError(f"{path} holds no {IN_CVAT_ZIP}; unpack it, or export as CVAT for images 1.1")
        if archive.getinfo(IN_CVAT_ZIP).file_size > MOST_FILE_BYTES:
            raise too_large
        with archive.open(IN_CVAT_ZIP) as member:
            return member.read(MOST_FILE_BYTES)
