"""The mission file: what it may hold, and one plain line for each way in which it can be wrong.

Scalars reach the models as text, because YAML's own guesses turn `010` into 8, `1:30` into 90 and `no` into
False, and because a quoted number then means the same as a bare one.
"""

import difflib
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, get_args

import yaml
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticKnownError

from overfly.errors import InputError

NO_REAL_POINTS = "a real point sensor cannot be read yet; fly this mission in simulation, with --world"
SHIPPED_SEGMENTER = Path("weeds")
USUAL_COVER_PERCENT = 20.0


def _not_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"should be a number, not {value}")
    return value


def _pair(example: str) -> BeforeValidator:
    def check(value: Any) -> Any:
        if not isinstance(value, list | tuple) or len(value) != 2:
            raise ValueError(f"should be two numbers, such as {example}")
        return value

    return BeforeValidator(check)


Number = Annotated[float, BeforeValidator(_not_bool)]
Percent = Annotated[Number, Field(gt=0, le=100)]
Height = Annotated[Number, Field(ge=2, le=500)]
PixelCount = Annotated[int, BeforeValidator(_not_bool), Field(ge=8, le=16384)]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)
    not_built: ClassVar[dict[str, str]] = {}  # key: what to do instead

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        for key in data:
            if key in cls.not_built:
                raise ValueError(f"'{key}' is not supported yet; {cls.not_built[key]}")
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}; {_suggest(str(key), cls)}")
        return {key: value for key, value in data.items() if value is not None}


class LatLon(_Section):
    lat: Number
    lon: Annotated[Number, Field(ge=-360, le=360)]

    @model_validator(mode="after")
    def _on_earth(self) -> "LatLon":
        if abs(self.lat) > 90:
            raise ValueError(f"lat {self.lat:g} is beyond ±90°; are latitude and longitude swapped?")
        return self


Rings = tuple[tuple[LatLon, ...], ...]


def _file_or_rings(value: Any) -> Any:
    """Settles which of the two it is here, so that a mistake is reported against that form alone."""
    if isinstance(value, str | Path):
        return Path(value)
    if not isinstance(value, list | tuple) or not value:
        raise ValueError("should be a GeoJSON file, or a list of {lat: ..., lon: ...}")
    rings = value if all(isinstance(ring, list | tuple) for ring in value) else [value]
    if not all(isinstance(corner, dict | LatLon) for ring in rings for corner in ring):
        raise ValueError("write each corner as {lat: ..., lon: ...}, since bare pairs come in either order")
    if any(len(ring) < 3 for ring in rings):
        raise ValueError("an outline needs at least three corners; add the missing ones")
    return tuple(tuple(LatLon.model_validate(corner) for corner in ring) for ring in rings)


Outline = Annotated[Path | Rings, BeforeValidator(_file_or_rings)]


class FieldSpec(_Section):
    not_built = {"terrain": "remove it, and the ground is taken to be level with home"}

    boundary: Outline | None = None
    cell_m: Annotated[Number, Field(ge=0.01)] | None = None
    home: LatLon | None = None
    keep_out: Outline | None = None


def _names(value: Any) -> Any:
    names = value.split(",") if isinstance(value, str) else value
    if not isinstance(names, list | tuple) or not names or not all(isinstance(n, str | int) for n in names):
        raise ValueError("should be the names of classes, such as [weed]")
    return tuple(str(name).strip() for name in names)


Score = Literal["entropy", "uncertainty", "novelty"]


def _score(value: Any) -> str | None:
    word = str(value).strip().lower()
    if word in ("false", "no", "off"):
        return None
    if word not in (*get_args(Score), "true", "yes", "on"):
        raise ValueError(
            f"{word[:40]!r} is not an objective; {nearest_name(word, ['true', *get_args(Score)])}"
        )
    return word if word in get_args(Score) else "entropy"


class Interest(_Section):
    above: Number | None = None
    below: Number | None = None
    highest_percent: Percent | None = None
    lowest_percent: Percent | None = None
    classes: Annotated[tuple[str, ...], BeforeValidator(_names)] | None = None
    cover_percent: Percent | None = None
    labels: Annotated[Score | None, BeforeValidator(_score)] = None

    @model_validator(mode="after")
    def _exactly_one(self) -> "Interest":
        if self.cover_percent is not None and self.classes is None:
            raise ValueError(
                "cover_percent goes with classes; add them, such as classes: [weed], or remove it"
            )
        if sum(value is not None for key, value in self if key != "cover_percent") != 1:
            raise ValueError(
                "give exactly one of above, below, highest_percent, lowest_percent, classes and labels"
            )
        return self

    @property
    def cover_share(self) -> float:
        """A cell is interesting if the classes cover at least this much of it."""
        return (self.cover_percent or USUAL_COVER_PERCENT) / 100

    def wanted(self, classes: Sequence[str]) -> list[bool]:
        """For each of a model's classes, whether it is one of ours, in whatever case that was typed."""
        known, ours = [name.strip().casefold() for name in classes], self.classes or ()
        for name in ours:
            if name.casefold() not in known:
                raise InputError(
                    f"interest.classes: the model has no class {name!r}; {nearest_name(name, classes)}"
                )
        return [bool(self.labels) or name in map(str.casefold, ours) for name in known]


class Sensor(_Section):
    not_built = {"calibration": "give fov_deg and pixels"}

    kind: Literal["scalar", "point", "segmentation"] = "scalar"
    model: Path | None = None
    fov_deg: Annotated[Number, Field(ge=2, le=150)] | None = Field(None, validate_default=True)
    pixels: Annotated[tuple[PixelCount, PixelCount], _pair("[640, 512]")] | None = Field(
        None, validate_default=True
    )
    spacing_m: Annotated[Number, Field(ge=1, le=500)] | None = None
    source: str | None = None
    mount: Literal["gimbal", "fixed"] | None = None
    rate_hz: Annotated[Number, Field(ge=0.2, le=60)] = 5.0
    delay_s: Annotated[Number, Field(ge=0, le=2)] = 0.05

    @field_validator("fov_deg", "pixels")
    @classmethod
    def _camera_needs(cls, value: Any, info: ValidationInfo) -> Any:
        if value is None and info.data.get("kind") != "point":
            raise PydanticKnownError("missing")
        return value

    @model_validator(mode="after")
    def _spacing_is_for_points(self) -> "Sensor":
        if self.spacing_m is not None and self.kind != "point":
            raise ValueError("spacing_m is for kind: point; remove it, since a camera's footprint sets it")
        return self

    @model_validator(mode="after")
    def _model_is_for_segmentation(self) -> "Sensor":
        if self.model is not None and self.kind != "segmentation":
            raise ValueError("model is for kind: segmentation; set that, or remove the model")
        if self.model is None and self.kind == "segmentation":
            raise ValueError(
                f"kind: segmentation needs a model; add model: FILE.onnx, or {SHIPPED_SEGMENTER}"
            )
        return self

    def footprint_m(self, low_m: float) -> tuple[float, float]:
        """The ground that one look from the lowest altitude inspects: across the heading, and along it."""
        across_m = 2 * low_m * math.tan(math.radians(self.fov_deg or 0) / 2)
        if self.kind == "point" or self.pixels is None:
            spacing_m = self.spacing_m or max(low_m, across_m)
            return spacing_m, spacing_m
        return across_m, across_m * self.pixels[1] / self.pixels[0]


class FlightSpec(_Section):
    altitude_m: Annotated[tuple[Height, Height], _pair("[10, 40]")]
    speed_mps: Annotated[Number, Field(ge=0.5, le=20)] = 5.0
    budget_s: Annotated[Number, Field(gt=0, le=86_400)] = 600.0

    @model_validator(mode="after")
    def _lowest_first(self) -> "FlightSpec":
        low, high = self.altitude_m
        if low > high:
            raise ValueError(f"altitude_m is inverted; put the lowest first: [{high:g}, {low:g}]")
        return self


class Mission(_Section):
    field: FieldSpec = FieldSpec()
    interest: Interest
    sensor: Sensor
    flight: FlightSpec
    planner: str = "route"
    model: Path | None = None  # a learned planner's, instead of the one that ships

    @model_validator(mode="after")
    def _interest_suits_the_sensor(self) -> "Mission":
        key = "labels" if self.interest.labels else "classes" if self.interest.classes else None
        if key and self.sensor.kind != "segmentation":
            raise ValueError(
                f"interest.{key} needs a sensor that sees classes, not a {self.sensor.kind} one; "
                "set sensor.kind: segmentation and sensor.model"
            )
        if not key and self.sensor.kind == "segmentation":
            raise ValueError(
                "a segmentation sensor gives classes, not values; set interest.classes, such as [weed], "
                "or interest.labels: true"
            )
        return self


SECTIONS: dict[str, type[_Section]] = {
    "field": FieldSpec,
    "interest": Interest,
    "sensor": Sensor,
    "flight": FlightSpec,
}
EXAMPLES = {
    "interest": "interest: {highest_percent: 5}",
    "sensor": "sensor: {fov_deg: 60, pixels: [640, 512]}",
    "flight": "flight: {altitude_m: [10, 40]}",
    "fov_deg": "fov_deg: 60",
    "pixels": "pixels: [640, 512]",
    "altitude_m": "altitude_m: [10, 40]",
    "lat": "lat: 47.3977",
    "lon": "lon: 8.5456",
}


def _suggest(key: str, section: type[_Section]) -> str:
    if key in Mission.model_fields:
        return "it belongs at the top level, not indented"
    for name, other in SECTIONS.items():
        if key in other.model_fields:
            return f"it belongs under '{name}:'"
    return nearest_name(key, list(section.model_fields))


def nearest_name(typed: str, known: Sequence[str]) -> str:
    """What to say of a name that is not known."""
    spelt = {name.casefold(): name for name in known}
    nearest = difflib.get_close_matches(typed.casefold(), spelt, n=1, cutoff=0.5)
    return f"did you mean '{spelt[nearest[0]]}'?" if nearest else f"use one of {', '.join(known)}"


def _one_line(failure: ValidationError) -> str:
    error = failure.errors()[0]
    keys = [part for part in error["loc"] if isinstance(part, str)]
    if error["type"] == "missing":
        return f"{'.'.join(keys)} is missing; add it, for example {EXAMPLES[keys[-1]]}"
    if error["type"] == "value_error":
        problem = str(error["ctx"]["error"])
    elif error["type"] == "model_type":
        problem = "should hold 'key: value' lines, with a space after each colon"
    else:
        rule = error["msg"].removeprefix("Input ").split(", unable")[0]
        problem = f"{rule}, not {str(error['input'])[:40]!r}"
    return f"{'.'.join(keys)}: {problem}" if keys else problem


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value!r} is given twice", problem_mark=key.start_mark
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


for _tag in ("bool", "int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


def read_text(path: Path) -> str:
    """A file that the user wrote."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
    except ValueError:
        raise InputError(
            f"{path} is not UTF-8 text; check that it is the right file, and save it as UTF-8"
        ) from None


def parse_mission(data: Any, origin: str = "mission") -> Mission:
    """`origin` names where the data came from in the message."""
    try:
        return Mission.model_validate(data)
    except ValidationError as error:
        raise InputError(f"{origin}: {_one_line(error)}") from None


def load_mission(path: str | Path) -> Mission:
    """Files that the mission names are taken relative to it, and come back as absolute paths."""
    path = Path(path)
    try:
        data = yaml.load(read_text(path).replace("\N{NO-BREAK SPACE}", " "), _Loader)
    except yaml.MarkedYAMLError as error:
        line = f" line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(
            f"{path}{line}: {error.problem}; correct the YAML there (indent with spaces)"
        ) from None
    except yaml.YAMLError:
        raise InputError(f"{path} holds control characters; save it as plain UTF-8 text") from None
    if not isinstance(data, dict):
        raise InputError(f"{path} is not a mission file; `overfly init BOUNDARY` writes one")
    mission = parse_mission(data, str(path))
    folder = path.absolute().parent
    files = {key: folder / value.expanduser() for key, value in mission.field if isinstance(value, Path)}
    model = mission.model and folder / mission.model.expanduser()
    sensor = mission.sensor
    if sensor.model not in (None, SHIPPED_SEGMENTER):
        sensor = sensor.model_copy(update={"model": sensor.model and folder / sensor.model.expanduser()})
    field = mission.field.model_copy(update=files)
    return mission.model_copy(update={"field": field, "sensor": sensor, "model": model})
