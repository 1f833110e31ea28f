"""A segmentation network in onnxruntime, behind one way of calling it whatever its layout and types.

It is tried on the ground, so that it cannot first fail aloft. A wrong order of channels fails nowhere: it
only makes a bad map. So our manifests hold the model's answer to a test card of many colours.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import cv2
import numpy as np

from overfly.arrays import Floats, Picture
from overfly.errors import InputError
from overfly.models.session import Session, gist

if TYPE_CHECKING:
    from overfly.models.segmenter import SegmenterManifest

MOST_PIXELS = 400 * 400
INPUT_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(uint8)": np.uint8}
EXTRAS = ("uncertainty", "latent")
CARD_SQUARES, CARD_PX = 4, 128
CARD_TOLERANCE = 0.1  # mean total variation; int8 arithmetic differs from one processor to the next


class Outputs(NamedTuple):
    """Each is [layer, row, column] and spans the whole image, at a resolution of its own."""

    probabilities: Floats
    uncertainty: Floats | None
    latent: Floats | None


def colour_card() -> Picture:
    """Squares of colour with a grain. It is plain arithmetic, since stored answers depend on it."""
    row, column, channel = np.indices((CARD_PX, CARD_PX, 3))
    square = row * CARD_SQUARES // CARD_PX * CARD_SQUARES + column * CARD_SQUARES // CARD_PX
    colour = 30 + (square * np.array([67, 41, 109])[channel] + 80 * channel) % 180
    return np.asarray(colour + (row * 7 + column * 13) ** 2 % 23, np.uint8)


class Graph:
    def __init__(self, path: Path, onnx: bytes, manifest: "SegmenterManifest") -> None:
        self.path, self.manifest = path, manifest
        try:
            self._session = Session(onnx)
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise self._refusal(
                f"does not load in onnxruntime ({gist(error)})", "copy or export it again, as one file"
            ) from None
        self.provider = self._session.provider
        self._read_input()
        self._logits = manifest.output == "logits"
        self._try_outputs()
        self._try_colours()

    def size_for(self, width_px: int, height_px: int, most_pixels: float = MOST_PIXELS) -> tuple[int, int]:
        """The width and height at which the network sees such an image."""
        shrink, step = min(1.0, (most_pixels / (width_px * height_px)) ** 0.5), self.manifest.size_multiple
        width, height = (max(1, round(side * shrink / step)) * step for side in (width_px, height_px))
        return self._fixed[1] or width, self._fixed[0] or height

    def __call__(self, rgb: Picture, most_pixels: float = MOST_PIXELS) -> Outputs:
        scores, *extras = self._run(rgb, most_pixels)
        scores = self._classes_first(scores)
        if len(scores) == 1:  # the second of two classes
            scores = np.concatenate([np.zeros_like(scores) if self._logits else 1 - scores, scores])
        if self._logits:
            scores = np.exp(scores - scores.max(axis=0))
            scores /= scores.sum(axis=0)
        uncertainty, latent = (None if extra is None else self._layers_first(extra) for extra in extras)
        return Outputs(scores, uncertainty, latent)

    def answer(self, *, swapped: bool = False) -> tuple[float, ...]:
        """The mean probabilities in each square of the test card."""
        card = colour_card()[..., ::-1].copy() if swapped else colour_card()
        squares = (CARD_SQUARES, CARD_SQUARES)
        means = [cv2.resize(one, squares, interpolation=cv2.INTER_AREA) for one in self(card).probabilities]
        return tuple(np.ravel(means).astype(float).round(3).tolist())

    def _run(self, rgb: Picture, most_pixels: float) -> list[Any]:
        """The scores, and then each of EXTRAS or None."""
        image: Any = shrunk(rgb, self.size_for(rgb.shape[1], rgb.shape[0], most_pixels))
        planes = cv2.split(image)[:: 1 if self.manifest.channels == "rgb" else -1]
        image = np.stack(planes).astype(self._type, copy=False)
        if self._type is not np.uint8:
            mean, std = (np.reshape(values, (3, 1, 1)) for values in (self.manifest.mean, self.manifest.std))
            image *= (1 / self.manifest.divide_by / std).astype(self._type)
            image -= (mean / std).astype(self._type)
        image = np.ascontiguousarray(image.transpose(1, 2, 0) if self._channels_last else image)
        with np.errstate(all="ignore"):
            named = dict(zip(self._session.outputs, self._session(image[None]), strict=True))
        extras = [named.pop(name, None) if len(named) > 1 else None for name in EXTRAS]
        return [named.get("probabilities", next(iter(named.values()))), *extras]

    def _layers_first(self, output: Floats) -> Floats:
        layers = np.asarray(output[0] if output.ndim == 4 else output, np.float32)
        return layers.transpose(2, 0, 1) if self._channels_last and output.ndim == 4 else layers

    def _classes_first(self, scores: Floats) -> Floats:
        layers = np.asarray(scores[0], np.float32)
        return np.ascontiguousarray(layers.transpose(2, 0, 1) if self._classes_last else layers)

    def _refusal(self, reason: str, fix: str) -> InputError:
        return InputError(f"the model {self.path} {reason}; {fix}")

    def _read_input(self) -> None:
        if len(self._session.inputs) != 1:
            raise self._refusal(f"has {len(self._session.inputs)} inputs", "export it with the image alone")
        kind, shape = self._session.input_forms[0]
        sides = [side if isinstance(side, int) and side > 0 else None for side in shape]
        takes = f"takes [{', '.join(str(side or '?') for side in sides)}]"
        fix = "export it for one colour image, [1, 3, height, width] or [1, height, width, 3]"
        if len(sides) != 4 or sides[0] not in (1, None):
            raise self._refusal(takes, fix)
        channels = {"nchw": sides[1], "nhwc": sides[3]}
        fitting = [name for count in (3, None) for name in channels if channels[name] == count]
        if not fitting or (3 not in channels.values() and any(channels.values())):
            raise self._refusal(takes, fix)
        layout = self.manifest.layout or fitting[0]
        if layout not in fitting or channels[layout] != channels[fitting[0]]:
            raise self._refusal(
                f"{takes}, which is not {layout}", f"set layout to {fitting[0]} in its manifest"
            )
        if kind not in INPUT_TYPES:
            raise self._refusal(f"takes {kind}", "export it with a float32 or uint8 input")
        self._type, self._channels_last = INPUT_TYPES[kind], layout == "nhwc"
        self._fixed = sides[1:3] if self._channels_last else sides[2:]
        if self._type is np.uint8 and (any(self.manifest.mean) or set(self.manifest.std) != {1}):
            raise self._refusal("takes whole pixels (uint8)", "remove mean and std from its manifest")

    def _try_outputs(self) -> None:
        count = len(self.manifest.classes)
        scores, uncertainty, latent = self.tried(colour_card())
        if np.ndim(scores) != 4 or scores.dtype.kind != "f":
            raise self._refusal(
                f"gives {np.asarray(scores).dtype} {list(np.shape(scores))}",
                "export it to give a score for each class and pixel, [1, classes, height, width]",
            )
        axes = (3, 1) if self._channels_last else (1, 3)
        matching = [axis for axis in axes if scores.shape[axis] in (count, 1 if count == 2 else count)]
        if not matching:
            raise self._refusal(
                f"gives {min(scores.shape[1], scores.shape[3])} classes, and its manifest names {count}",
                "list every class there, in the model's order, the background too",
            )
        self._classes_last = matching[0] == 3
        scores = self._classes_first(scores)
        sums_to_one = len(scores) == 1 or np.allclose(scores.sum(axis=0), 1, atol=0.05)
        probable = bool(scores.min() >= 0 and scores.max() <= 1.01 and sums_to_one)
        if self.manifest.output == "probabilities" and not probable:
            raise self._refusal("does not give probabilities", "set output to logits in its manifest")
        if self._logits and probable and len(scores) > 1:
            raise self._refusal("does not give logits", "set output to probabilities in its manifest")
        self._logits |= not probable
        known = self.manifest.latents
        for name, extra, layers in zip(
            EXTRAS, (uncertainty, latent), (1, known and known.features), strict=True
        ):
            if extra is not None and layers and (extra.ndim < 3 or len(self._layers_first(extra)) != layers):
                raise self._refusal(
                    f"gives its {name} as {list(extra.shape)}", f"export it with depth {layers}"
                )

    def tried(self, rgb: Picture) -> list[Any]:
        """Its raw outputs, or a refusal."""
        try:
            outputs = self._run(rgb, MOST_PIXELS)
            finite = all(output is None or np.isfinite(output).all() for output in outputs)
        except Exception as error:  # onnxruntime's errors share no narrower base
            width, height = self.size_for(rgb.shape[1], rgb.shape[0])
            raise self._refusal(
                f"does not take an image of {width}×{height} ({gist(error)})",
                "set size_multiple in its manifest, or export it at a fixed size",
            ) from None
        if not finite:
            raise self._refusal("gives numbers that are not finite", "check mean and std, or export it again")
        return outputs

    def _try_colours(self) -> None:
        given = self.manifest.channels
        other = given[::-1]
        wrong_order = self._refusal(f"takes {other}, not {given}", f"set channels to {other} in its manifest")
        if self._session.metadata.get("Image.BitmapPixelFormat", "").lower() == f"{other}8":
            raise wrong_order
        if (expected := self.manifest.probe) is None:
            return
        error, swapped_error = (
            np.abs(np.subtract(found, expected)).sum() / 2 / CARD_SQUARES**2
            if len(found) == len(expected)
            else np.inf
            for found in (self.answer(), self.answer(swapped=True))
        )
        if error > 4 * swapped_error + 0.002:
            raise wrong_order
        if error > CARD_TOLERANCE:
            raise self._refusal("fails the probe in its manifest", "restore its mean, std and divide_by")


def shrunk(image: Any, size: tuple[int, int]) -> Any:
    """Halved step by step, so that every pixel counts. Area averaging in one step is far slower."""
    height, width = image.shape[:2]
    while width >= 2 * size[0] and height >= 2 * size[1]:
        width, height = width // 2, height // 2
        image = cv2.resize(image, (width, height))
    return image if (width, height) == size else cv2.resize(image, size)
