"""A segmentation model is MODEL.onnx, with its manifest MODEL.json beside it.

The manifest of a user's own model needs only `classes` and `channels`. Training adds what it has measured.

Two files cannot be replaced at once. So the new manifest is first written under another name, where a
reader finds it if the weights have been replaced and the manifest has not.
"""

import base64
import contextlib
import hashlib
import math
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from overfly.arrays import Floats
from overfly.errors import InputError
from overfly.files import write_whole
from overfly.mission.sections import nearest_name, read_text
from overfly.mission.spec_sensor import SHIPPED_SEGMENTER
from overfly.models.manifest import SHIPPED
from overfly.models.segmenter_graph import Graph

FORMAT_VERSION = 1
OUR_MULTIPLE = 16
ASSUMED_ACCURACY = 0.85  # of a model that has no confusion matrix
EXAMPLE = '{"classes": ["soil", "crop", "weed"], "channels": "rgb"}'

_Lower = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)
_ForEach = BeforeValidator(lambda value: [value] * 3 if isinstance(value, int | float | str) else value)
Positive = Annotated[float, Field(gt=0)]


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, extra="forbid", coerce_numbers_to_str=True)


class Confusion(_Strict):
    metres_per_pixel: Positive
    matrix: list[list[Annotated[float, Field(ge=0)]]]  # [true][predicted]: counts or shares

    def shares(self) -> Floats:
        """Rows sum to 1. A class that was never met says nothing."""
        counts = np.array(self.matrix) + 1e-12
        return np.asarray(counts / counts.sum(axis=1, keepdims=True))


class Latents(_Strict):
    """Given an array [vector, feature], it packs itself."""

    features: int = Field(ge=1)
    float16_base64: str

    @model_validator(mode="before")
    @classmethod
    def _packed(cls, data: Any) -> Any:
        if not isinstance(data, np.ndarray | list):
            return data
        vectors = np.asarray(data, "<f2")
        return {"features": vectors.shape[-1], "float16_base64": base64.b64encode(vectors.tobytes()).decode()}

    @model_validator(mode="after")
    def _unpacks(self) -> "Latents":
        if not np.isfinite(self.vectors()).all():
            raise ValueError("they are not all finite")
        return self

    def vectors(self) -> Floats:
        packed = np.frombuffer(base64.b64decode(self.float16_base64), "<f2")
        return packed.reshape(-1, self.features).astype(np.float32)


class HeldSquares(_Strict):
    """The origin and the size of the squares of ground that retraining holds back at a site."""

    lat_deg: float
    lon_deg: float
    side_m: Positive


class LearnedFrom(_Strict):
    """A flight whose labels a model was retrained on."""

    flight: str  # the folder
    from_model: str  # the same, from the model's folder
    sha256: str  # of its header, and its images' times and poses
    labels: dict[str, dict[str, int]]  # by source: answers and masks
    held: HeldSquares


class SegmenterManifest(_Strict):
    format_version: int = FORMAT_VERSION
    classes: tuple[Annotated[str, Field(min_length=1)], ...] = Field(min_length=2, max_length=255)
    channels: Annotated[Literal["rgb", "bgr"], _Lower]
    # A float input is (pixel / divide_by - mean) / std, in the model's own order of channels.
    divide_by: Positive = 255.0
    mean: Annotated[tuple[float, float, float], _ForEach] = (0.0, 0.0, 0.0)
    std: Annotated[tuple[Positive, Positive, Positive], _ForEach] = (1.0, 1.0, 1.0)
    layout: Annotated[Literal["nchw", "nhwc"] | None, _Lower] = None  # by default, read from the graph
    output: Annotated[Literal["probabilities", "logits"] | None, _Lower] = None  # by default, tried
    size_multiple: int = Field(32, ge=1, le=256)  # of the sides, where the graph leaves them open
    confusion: tuple[Confusion, ...] = ()
    trained_on: str | None = None
    label_sets: tuple[LearnedFrom, ...] | None = None
    command: str | None = None
    seed: int | None = None
    scores: dict[str, Any] = {}
    sha256: str | None = None
    probe: tuple[float, ...] | None = None  # its answer to the test card
    neighbours: int = Field(1, ge=1)  # for novelty. One prototype stands for many training vectors
    latents: Latents | None = None

    @model_validator(mode="before")
    @classmethod
    def _known(cls, data: Any) -> Any:
        if isinstance(data, dict):
            if str(version := data.get("format_version", FORMAT_VERSION)) != str(FORMAT_VERSION):
                raise ValueError(f"it is in format {version}, and this overfly reads {FORMAT_VERSION}")
            for key in data.keys() - cls.model_fields.keys():
                raise ValueError(f"unknown key {key!r}, {nearest_name(key, list(cls.model_fields))}")
        return data

    @field_validator("classes")
    @classmethod
    def _distinct(cls, classes: tuple[str, ...]) -> tuple[str, ...]:
        if len({name.strip().casefold() for name in classes}) < len(classes):
            raise ValueError("a name is given twice")
        if not all(name.isprintable() for name in classes):
            raise ValueError("a name holds control characters")
        return classes

    @model_validator(mode="after")
    def _consistent(self) -> "SegmenterManifest":
        count = len(self.classes)
        if any([len(row) for row in known.matrix] != [count] * count for known in self.confusion):
            raise ValueError(f"each confusion matrix must be {count} by {count}, like the classes")
        if max(self.mean) > 255 / self.divide_by:
            raise ValueError("mean is brighter than white, so it needs divide_by: 1")
        return self

    @property
    def resolutions_m(self) -> tuple[float, float] | None:
        """The finest and the coarsest metres per pixel at which it was measured."""
        known = [entry.metres_per_pixel for entry in self.confusion]
        return (min(known), max(known)) if known else None

    def confusion_at(self, metres_per_pixel: float) -> Floats:
        """[true, predicted]. Past the coarsest resolution measured, it fades towards a guess."""
        count = len(self.classes)
        if not self.confusion:
            wrong = (1 - ASSUMED_ACCURACY) / (count - 1)
            return wrong + (ASSUMED_ACCURACY - wrong) * np.eye(count)
        known = sorted(self.confusion, key=lambda entry: entry.metres_per_pixel)
        steps = np.log([entry.metres_per_pixel for entry in known])
        place = float(np.interp(math.log(metres_per_pixel), steps, np.arange(len(known))))
        finer, coarser = known[math.floor(place)].shares(), known[math.ceil(place)].shares()
        matrix = finer + place % 1 * (coarser - finer)
        kept = min(1.0, known[-1].metres_per_pixel / metres_per_pixel)
        return np.asarray(kept * matrix + (1 - kept) * matrix.mean(axis=0))


def model_file(named: Path) -> Path:
    return SHIPPED / f"{named}.onnx" if named == SHIPPED_SEGMENTER else named


def _next_manifest(path: Path) -> Path:
    return path.with_name(f".{path.stem}.next.json")


def read_manifest(path: Path) -> SegmenterManifest:
    """`path` is the .json file."""
    if not path.exists():
        raise InputError(f"the model has no manifest; write {path}, such as {EXAMPLE}")
    try:
        return SegmenterManifest.model_validate_json(read_text(path))
    except ValidationError as failure:
        error = failure.errors()[0]
        key, problem = ".".join(map(str, error["loc"])), error["msg"].removeprefix("Value error, ")
        if key == "channels":
            raise InputError(
                f'{path}: channels must be "rgb" or "bgr"; give the order that the model was trained on'
            ) from None
        where = f"{key}: " if key else ""
        raise InputError(f"{path}: {where}{problem} (the least manifest is {EXAMPLE})") from None


def load_graph(path: Path) -> Graph:
    """The model at `path`, tried against its manifest."""
    path = model_file(path)
    if path.suffix.lower() != ".onnx":
        raise InputError(f"{path} is not a segmentation model; name an .onnx file, or {SHIPPED_SEGMENTER}")
    try:
        onnx = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the model {path}: {error.strerror}; check the path") from None
    sha256 = hashlib.sha256(onnx).hexdigest()
    with contextlib.suppress(InputError):
        if (manifest := read_manifest(_next_manifest(path))).sha256 == sha256:
            return Graph(path, onnx, manifest)
    manifest = read_manifest(path.with_suffix(".json"))
    if manifest.sha256 not in (None, sha256):
        raise InputError(f"the model {path} is damaged, or its manifest is another's; copy both files again")
    return Graph(path, onnx, manifest)


def save_segmenter(path: Path, onnx: bytes, **fields: Any) -> SegmenterManifest:
    """`fields` are the manifest's, and `latents` may be an array. A model that would not load is refused."""
    ours = {"channels": "rgb", "size_multiple": OUR_MULTIPLE}
    sha256 = hashlib.sha256(onnx).hexdigest()
    manifest = SegmenterManifest(**{**ours, **fields, "sha256": sha256, "probe": None})
    manifest = manifest.model_copy(update={"probe": Graph(path, onnx, manifest).answer()})
    write_whole(_next_manifest(path), manifest.model_dump_json(indent=1, exclude_none=True).encode() + b"\n")
    write_whole(path, onnx)
    _next_manifest(path).replace(path.with_suffix(".json"))
    return manifest
