"""Real data for chapter 5: the largest square of a raster or of a label folder, on the task's grid."""

from pathlib import Path

import cv2
import numpy as np
import yaml
from PIL import Image

from overfly.arrays import Floats, Mask
from overfly.errors import InputError
from overfly.nearest import filled_from_nearest
from overfly_hil.tasks.ch5 import Labels
from overfly_hil.tasks.fields import unit_range

MOST_PIXELS_ACROSS = 1000


def raster_field(path: Path, side: int) -> Floats:
    """Cell means, scaled to run from 0 to 1."""
    from overfly_hil.raster import load_raster

    values = load_raster(path).values
    square = _largest_square(path, values, np.isfinite(values), side)
    means = cv2.resize(square.astype(float), (side, side), interpolation=cv2.INTER_AREA)
    if np.ptp(means) <= 1e-6 * np.abs(means).max():
        raise InputError(f"{path} has the same value everywhere; give a raster that varies")
    return unit_range(means)


def label_field(folder: Path, side: int, interesting: list[str]) -> Labels:
    """The label at each cell's centre: a majority vote would erase thin classes, such as weeds."""
    try:
        names = [str(name) for name in yaml.safe_load((folder / "world.yaml").read_bytes())["classes"]]
        with Image.open(folder / "labels.png") as image:
            labels = np.asarray(image)[::-1]
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error
        raise InputError(f"{cause}; a label folder holds world.yaml and labels.png") from None
    except (yaml.YAMLError, KeyError, TypeError):
        raise InputError(f"{folder}/world.yaml has no list `classes`; name the labels there") from None
    if labels.ndim != 2 or len(names) < 2:
        raise InputError(
            f"{folder} needs two classes or more, and one channel of their numbers in labels.png"
        )
    wanted = [index for index, name in enumerate(names) if name in (interesting or names[-1:])]
    if not wanted:
        raise InputError(f"{folder} has no class {interesting[0]!r}; give --interesting {' or '.join(names)}")
    square = _largest_square(folder, labels, labels < len(names), side)
    centres = ((np.arange(side) + 0.5) * len(square) / side).astype(int)
    cells = square[np.ix_(centres, centres)].astype(np.int64)
    if not np.isin(cells, wanted).any():
        raise InputError(f"no cell of {folder} is {names[wanted[0]]}; name another class with --interesting")
    return Labels(cells, len(names), tuple(wanted), tuple(names))


def _largest_square(path: Path, values: np.ndarray, valid: Mask, side: int) -> np.ndarray:
    """Within the data's outline. Gaps narrower than a cell or so take the nearest value."""
    stride = -(-max(values.shape) // MOST_PIXELS_ACROSS)
    values, valid = values[::stride, ::stride], valid[::stride, ::stride]
    gap = max(valid.shape) // side | 1
    padded = np.pad(valid.astype(np.uint8), gap)
    outline = cv2.morphologyEx(padded, cv2.MORPH_CLOSE, np.ones((gap, gap), np.uint8))
    depth = cv2.distanceTransform(outline, cv2.DIST_C, 3)[gap:-gap, gap:-gap]
    reach = int(depth.max()) - 1
    if 2 * reach + 1 < side:
        raise InputError(f"{path} holds no square of data {side} pixels wide; give a larger one")
    row, column = np.unravel_index(depth.argmax(), depth.shape)
    filled = filled_from_nearest(values, valid)
    return filled[row - reach : row + reach + 1, column - reach : column + reach + 1]
