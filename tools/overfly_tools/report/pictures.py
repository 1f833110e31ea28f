"""The report's rasters, as data URLs: the map's layers with their legends, and the spots' images.

Ground is drawn in warm colours and the path in blues, so that one can be read on top of the other.
"""

import base64
import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageColor

from overfly.arrays import Floats, Mask
from overfly_tools.report.words import percent, reading, spot_noun, wanted

HEAT = ("#fcfbf4", "#f6f0d8", "#f4e0ad", "#f5bd72", "#e2683a", "#8c1230")
DOUBT = ("#f7f5fa", "#d5cbe6", "#a48ac6", "#6d449b", "#37155e")
HEIGHT = ("#0b2470", "#1560d0", "#1a9fd8", "#2cc4b8")
_UNSEEN = "#9aa1a8"
_LONGEST_SIDE_PX = 1000
_THUMBNAIL_PX = 360
_USUAL_COLOURS = {
    "soil": "#e3d3b4", "crop": "#9ccb8b", "weed": "#d7432b",
    "land": "#efe3c2", "water": "#a9d6ee", "road": "#55595f", "building": "#d98a6c", "vegetation": "#63ad68",
}  # fmt: skip

Swatches = tuple[tuple[str, str], ...]  # (label, colour)


@dataclass(frozen=True)
class Layer:
    key: str
    title: str
    caption: str
    url: str
    ramp: tuple[str, ...] = ()
    ends: tuple[str, ...] = ()
    mark: float | None = None  # the threshold's place along the ramp, 0 to 1
    swatches: Swatches = ()


def map_layers(bands: Floats, coverage: Floats, summary: dict[str, Any], low_m: float) -> list[Layer]:
    """`bands` and `coverage` are map.tif's and coverage.tif's, as [band, row from the north, column].

    For classes, those of layers.tif follow map.tif's.
    """
    chance, seen_from_m, inspected = coverage
    inside, seen = np.isfinite(inspected), np.isfinite(seen_from_m)
    if "objective" in summary:
        return _class_layers(bands, seen, inside & ~seen, summary)
    states: dict[str, tuple[str, Mask]] = {
        "Never seen": (_UNSEEN, inside),
        "Seen from higher": ("#efe9d2", seen),
        f"{spot_noun(summary).capitalize()}, not inspected": ("#d7301f", seen & (chance >= 0.5)),
        "Inspected": ("#8fcba0", inspected == 1),
    }
    state = np.zeros((*inside.shape, 4), np.uint8)
    for colour, cells in states.values():
        state[cells] = _rgba(colour)
    legend = tuple((label, colour) for label, (colour, _) in reversed(states.items()))
    caption = f"Inspected means seen from about {low_m:g} m"
    return [
        *(_class_layers if "classes" in summary else _scalar_layers)(bands, seen, inside & ~seen, summary),
        Layer("inspected", "Not inspected", caption, _png(state), swatches=legend),
    ]


def _scalar_layers(bands: Floats, seen: Mask, unseen: Mask, summary: dict[str, Any]) -> list[Layer]:
    mean, std = bands
    threshold, side = summary["threshold"], summary["interesting_side"]
    low, high = _span(mean[seen])
    caption, mark = "Estimate, in the sensor's units", None
    if threshold is not None and seen.any():
        caption += f"; interesting {side} {reading(threshold, high - low)}"
        mark = (threshold - low) / (high - low) if low < threshold < high else None
    heat = HEAT if side == "above" else HEAT[::-1]
    estimate, grey = _greyed(_shade(mean, low, high, heat), unseen)

    most = _span(std)[1]
    doubt = _shade(std, 0, most, DOUBT)
    return [
        Layer("estimate", "Map", caption, estimate, heat, _ends(low, high, seen), mark, grey),
        Layer(
            "uncertainty", "Uncertainty", "One standard deviation", _png(doubt), DOUBT, _ends(0, most, seen)
        ),
    ]


def _class_layers(bands: Floats, seen: Mask, unseen: Mask, summary: dict[str, Any]) -> list[Layer]:
    index, _, sought, uncertainty, novelty = bands[:5]
    classes, threshold = summary["classes"], summary["threshold"]
    colours = class_colours(classes)
    pixels = np.zeros((*index.shape, 4), np.uint8)
    pixels[seen] = np.array([_rgba(colour) for colour in colours])[index[seen].astype(int)]
    url, grey = _greyed(pixels, unseen)
    legend = (*zip(classes, colours, strict=True), *grey)
    layers = [Layer("classes", "Classes", "The likeliest class in each cell", url, swatches=legend)]

    doubts = [("Uncertainty", "How unsure the model was, in nats", uncertainty)]
    if objective := summary.get("objective"):
        doubts.insert(
            0, ("Worth", f"The model's {objective}, discounted by the images chosen so far", sought)
        )
    else:
        caption = f"Share covered by {wanted(summary)}; interesting from {percent(threshold)}"
        url = _greyed(_shade(sought, 0, 1, HEAT), unseen)[0]
        layers.append(Layer("cover", "Cover", caption, url, HEAT, ("0%", "100%"), threshold, grey))
    if (novelty[seen] > 0).any():  # a model with no training latents gives none
        doubts.append(("Novelty", "How unlike the model's training pictures", novelty))
    for title, caption, values in doubts:
        most = _span(values[seen])[1]
        url = _greyed(_shade(values, 0, most, DOUBT), unseen)[0]
        layers.append(Layer(title.lower(), title, caption, url, DOUBT, _ends(0, most, seen), swatches=grey))
    return layers


def class_colours(classes: list[str]) -> list[str]:
    """A common class has the colour that a reader expects. Others are spaced by the golden angle."""
    return [
        _USUAL_COLOURS.get(
            name.casefold(), f"hsl({(275 + 137.5 * index) % 360:.0f}, 55%, {50 + index % 3 * 12}%)"
        )
        for index, name in enumerate(classes)
    ]


def _greyed(pixels: Any, unseen: Mask) -> tuple[str, Swatches]:
    pixels[unseen] = _rgba(_UNSEEN)
    return _png(pixels), (("Never seen", _UNSEEN),) if unseen.any() else ()


def _ends(first: float, last: float, seen: Mask) -> tuple[str, ...]:
    return (reading(first, last - first), reading(last, last - first)) if seen.any() else ()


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
