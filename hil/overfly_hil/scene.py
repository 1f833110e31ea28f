"""A scene: a colour picture of the ground with a class for each pixel, to train on or to fly over.

A world folder holds `world.yaml`, a picture named `image` and a mask named `labels`. Sizes are checked from
the files' headers, and pixels are copied out a band at a time, so that a mosaic is never in memory thrice.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from overfly.arrays import Picture
from overfly.errors import InputError
from overfly_hil.world import DEFAULT_PIXEL_M

UNLABELLED = 255
MOST_PIXELS = 64_000_000
MOST_YAML_BYTES = 100_000
PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff")
BAND_ROWS = 256


@dataclass(frozen=True, eq=False)
class Scene:
    name: str
    classes: tuple[str, ...]
    image: Picture  # [row, column, 3] RGB; row 0 is north
    labels: Picture  # [row, column]: an index into `classes`, or UNLABELLED
    metres_per_pixel: float

    def part(self, rows: slice = slice(None), columns: slice = slice(None)) -> "Scene":
        """A rectangle of this scene, which shares its pixels."""
        return replace(self, image=self.image[rows, columns], labels=self.labels[rows, columns])


class _Description(BaseModel):
    """world.yaml. Other keys, such as a credit, are for people."""

    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True, allow_inf_nan=False)

    name: str | None = None
    classes: tuple[str, ...] = Field(min_length=2, max_length=UNLABELLED)
    metres_per_pixel: float | None = Field(None, ge=0.001, le=100)
    unlabelled: int | None = UNLABELLED


def load_scene(folder: str | Path) -> Scene:
    folder = Path(folder)
    described = _describe(folder / "world.yaml")
    picture, mask = _named(folder, "image"), _named(folder, "labels")
    image = read_picture(picture)
    labels = read_mask(mask, picture, image.shape[:2], described.classes, described.unlabelled)
    if labels.min() == UNLABELLED:
        raise InputError(f"{mask} labels no pixel; give each labelled pixel its class's number, from 0")
    name = described.name or folder.resolve().name
    return Scene(name, described.classes, image, labels, described.metres_per_pixel or DEFAULT_PIXEL_M)


def read_picture(path: Path) -> Picture:
    """[row, column, 3] RGB, turned as a viewer shows it."""
    with _opened(path) as picture:
        if picture.mode.startswith(("I", "F")):
            raise InputError(f"{path} is one band of deep values, not a colour picture; save it as 8-bit RGB")
        turned = picture.getexif().get(ExifTags.Base.Orientation, 1) != 1
        upright = (ImageOps.exif_transpose(picture) if turned else None) or picture
        image = np.empty((upright.height, upright.width, 3), np.uint8)
        for rows, band in _bands(upright):
            image[rows] = np.asarray(band.convert("RGB"))
    return image


def read_mask(
    path: Path,
    picture: Path,
    shape: tuple[int, ...],
    classes: tuple[str, ...],
    unlabelled: int | None = UNLABELLED,
) -> Picture:
    """[row, column]: the classes of `picture`, which has this shape, from a grey, palette or 16-bit file."""
    with _opened(path) as mask:
        if (mask.height, mask.width) != shape[:2]:
            raise InputError(
                f"{path} is {mask.width}×{mask.height} pixels, but {picture.name} is {shape[1]}×{shape[0]}; "
                "save the mask at the size of its picture"
            )
        labels = np.empty(shape[:2], np.uint8)
        for rows, band in _bands(mask):
            values = _numbers(path, band)
            blank = (values == UNLABELLED) | (values == 2**16 - 1) | (values == unlabelled)
            known = blank | ((values >= 0) & (values < len(classes)) & (values % 1 == 0))
            if not known.all():
                raise InputError(
                    f"{path} holds the value {values[~known][0]:g}, but the classes ({', '.join(classes)}) "
                    f"are 0 to {len(classes) - 1}; list the missing class, or mark it {UNLABELLED} for none"
                )
            labels[rows] = np.where(blank, UNLABELLED, values)
    return labels


def _numbers(path: Path, band: Image.Image) -> NDArray[Any]:
    if band.mode in ("RGB", "RGBA", "CMYK"):
        colours = np.asarray(band.convert("RGB"))
        if (colours[..., 1:] != colours[..., :1]).any():
            raise InputError(
                f"{path} is in colours, which name no class; save it as a grey or palette PNG whose values "
                "are the classes' numbers, from 0"
            )
    values = np.asarray(band.getchannel(0) if len(band.getbands()) > 1 else band)
    return values.astype(np.float32 if band.mode == "F" else np.int32)


def _bands(picture: Image.Image) -> Iterator[tuple[slice, Image.Image]]:
    for top in range(0, picture.height, BAND_ROWS):
        bottom = min(top + BAND_ROWS, picture.height)
        yield slice(top, bottom), picture.crop((0, top, picture.width, bottom))


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    too_large = InputError(f"{path} has over {MOST_PIXELS // 10**6} million pixels; crop it or scale it down")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            with Image.open(path) as picture:
                if picture.width * picture.height > MOST_PIXELS:
                    raise too_large
                yield picture
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, SyntaxError) as error:
        reason = getattr(error, "strerror", None) or "it is damaged, or no picture"
        raise InputError(f"cannot read {path}: {reason}; give a JPEG, PNG or TIFF") from None


def _named(folder: Path, stem: str) -> Path:
    found = sorted(path for path in folder.glob(f"{stem}.*") if path.suffix.lower() in PICTURE_SUFFIXES)
    if len(found) > 1:
        raise InputError(f"{folder} holds both {found[0].name} and {found[1].name}; keep one of them")
    if not found:
        raise InputError(f"{folder} has no {stem}.png; a world folder holds world.yaml, image and labels")
    return found[0]


def _describe(path: Path) -> _Description:
    example = "write it like `classes: [soil, crop, weed]` and `metres_per_pixel: 0.05`"
    try:
        if path.stat().st_size > MOST_YAML_BYTES:
            raise InputError(f"{path} is over {MOST_YAML_BYTES // 1000} kB; {example}")
        described = _Description.model_validate(yaml.safe_load(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise InputError(
            f"cannot read {path}: {error.strerror}; a world folder holds world.yaml, image and labels"
        ) from None
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{first['loc'][0]}: {first['msg'].lower()}" if first["loc"] else "it holds no keys"
        raise InputError(f"{path}: {problem}; {example}") from None
    except (yaml.YAMLError, ValueError, RecursionError):
        raise InputError(f"{path} is not YAML in UTF-8; {example}") from None
    if len({name.casefold() for name in described.classes} - {""}) < len(described.classes):
        raise InputError(f"{path}: a class is blank or named twice; give each class a name of its own")
    return described
