"""The report's rasters, as data URLs: the map's layers with their legends, and the spots' images.

Ground is drawn in warm colours and the path in blues, so that one can be read on top of the other.
"""

import base64
import io
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageColor

from overfly.arrays import Floats, Mask
from overfly_tools.report.words import reading

HEAT = ("#fcfbf4", "#f6f0d8", "#f4e0ad", "#f5bd72", "#e2683a", "#8c1230")
DOUBT = ("#f7f5fa", "#d5cbe6", "#a48ac6", "#6d449b", "#37155e")
HEIGHT = ("#0b2470", "#1560d0", "#1a9fd8", "#2cc4b8")
_UNSEEN = "#9aa1a8"
_LONGEST_SIDE_PX = 1000
_THUMBNAIL_PX = 360


@dataclass(frozen=True)
class Layer:
    key: str
    title: str
    caption: str
    url: str
    ramp: tuple[str, ...] = ()
    ends: tuple[str, ...] = ()
    mark: float | None = None  # the threshold's place along the ramp, 0 to 1
    swatches: dict[str, str] = field(default_factory=dict)


def map_layers(bands: Floats, coverage: Floats, summary: dict[str, Any], low_m: float) -> list[Layer]:
    """`bands` and `coverage` are map.tif's and coverage.tif's, as [band, row from the north, column]."""
    (mean, std), (chance, seen_from_m, inspected) = bands, coverage
    inside, seen = np.isfinite(inspected), np.isfinite(seen_from_m)
    unseen = {"Never seen": _UNSEEN} if (inside & ~seen).any() else {}

    threshold, side = summary["threshold"], summary["interesting_side"]
    low, high = _span(mean[seen])
    caption, mark = "Estimate, in the sensor's units", None
    if threshold is not None and seen.any():
        caption += f"; interesting {side} {reading(threshold, high - low)}"
        mark = (threshold - low) / (high - low) if low < threshold < high else None
    heat = HEAT if side == "above" else HEAT[::-1]
    estimate = _shade(mean, low, high, heat)
    estimate[inside & ~seen] = _rgba(_UNSEEN)

    most = _span(std)[1]
    doubt = _shade(std, 0, most, DOUBT)

    states: dict[str, tuple[str, Mask]] = {
        "Never seen": (_UNSEEN, inside),
        "Seen from higher": ("#efe9d2", seen),
        "Hot spot, not inspected": ("#d7301f", seen & (chance >= 0.5)),
        "Inspected": ("#8fcba0", inspected == 1),
    }
    state = np.zeros((*inside.shape, 4), np.uint8)
    for colour, cells in states.values():
        state[cells] = _rgba(colour)

    def ends(first: float, last: float) -> tuple[str, ...]:
        return (reading(first, last - first), reading(last, last - first)) if seen.any() else ()

    return [
        Layer("estimate", "Map", caption, _png(estimate), heat, ends(low, high), mark, unseen),
        Layer("uncertainty", "Uncertainty", "One standard deviation", _png(doubt), DOUBT, ends(0, most)),
        Layer(
            "inspected",
            "Not inspected",
            f"Inspected means seen from about {low_m:g} m",
            _png(state),
            swatches={label: colour for label, (colour, _) in reversed(states.items())},
        ),
    ]


def thumbnail(path: Path) -> str | None:
    """None if the file is not an image any more."""
    try:
        with Image.open(path) as image:
            image.thumbnail((_THUMBNAIL_PX, _THUMBNAIL_PX))
            return _data_url(image, "jpeg")
    except OSError:
        return None


def _span(values: Floats) -> tuple[float, float]:
    """The range to colour, which a few wild cells do not stretch."""
    values = values[np.isfinite(values)]
    low, high = np.percentile(values, [0.2, 99.8]).tolist() if values.size else (0.0, 1.0)
    return low, high if high > low else low + (abs(low) or 1) / 100


def _rgba(colour: str) -> Any:
    return ImageColor.getcolor(colour, "RGBA")


def _shade(values: Floats, low: float, high: float, ramp: tuple[str, ...]) -> Any:
    levels = np.linspace(0, len(ramp) - 1, 128)
    channels = np.array([_rgba(colour) for colour in ramp]).T
    table = np.column_stack([np.interp(levels, range(len(ramp)), c) for c in channels]).astype(np.uint8)
    pixels = table[np.rint(np.nan_to_num((values - low) / (high - low)).clip(0, 1) * 127).astype(int)]
    pixels[~np.isfinite(values)] = 0
    return pixels


def _png(pixels: Any) -> str:
    image = Image.fromarray(pixels)
    image.thumbnail((_LONGEST_SIDE_PX, _LONGEST_SIDE_PX), Image.Resampling.NEAREST)
    return _data_url(
        image.quantize(256, dither=Image.Dither.NONE) if image.width * image.height > 1e5 else image, "png"
    )


def _data_url(image: Image.Image, kind: str) -> str:
    file = io.BytesIO()
    image.save(file, kind)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
