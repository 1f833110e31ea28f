"""The mission file: what it may hold, and one plain line for each way in which it can be wrong.

Scalars reach the models as text, because YAML's own guesses turn `010` into 8, `1:30` into 90 and `no` into
False, and because a quoted number then means the same as a bare one.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import yaml
from pydantic import (
    BeforeValidator,
    Field,
    ValidationError,
    model_validator,
)

from overfly.errors import InputError
from overfly.mission.mission_limits import mission_text
from overfly.mission.sections import (
    SECTIONS,
    Height,
    Number,
    Percent,
    Section,
    as_path,
    nearest_name,
    pair,
)
from overfly.mission.spec_field import FieldSpec
from overfly.mission.spec_sensor import PICAMERA, SHIPPED_SEGMENTER, Sensor

USUAL_COVER_PERCENT = 20.0
DEVICE_NAME = re.compile(rf"\d*|{PICAMERA.pattern}")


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


class Interest(Section):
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


class FlightSpec(Section):
    altitude_m: Annotated[tuple[Height, Height], pair("[10, 40]")]
    speed_mps: Annotated[Number, Field(ge=0.5, le=20)] = 5.0
    budget_s: Annotated[Number, Field(gt=0, le=86_400)] = 600.0

    @model_validator(mode="after")
    def _lowest_first(self) -> "FlightSpec":
        low, high = self.altitude_m
        if low > high:
            raise ValueError(f"altitude_m is inverted; put the lowest first: [{high:g}, {low:g}]")
        return self


class Mission(Section):
    field: FieldSpec = FieldSpec()
    interest: Interest
    sensor: Sensor
    flight: FlightSpec
    planner: str = "route"
    model: Annotated[Path, BeforeValidator(as_path)] | None = None  # a learned planner's own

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


SECTIONS.update(
    {
        "at the top level, not indented": Mission,
        "under 'field:'": FieldSpec,
        "under 'interest:'": Interest,
        "under 'sensor:'": Sensor,
        "under 'flight:'": FlightSpec,
    }
)
EXAMPLES = {
    "interest": "interest: {highest_percent: 5}",
    "sensor": "sensor: {fov_deg: 60, pixels: [640, 512]}",
    "flight": "flight: {altitude_m: [10, 40]}",
    "fov_deg": "fov_deg: 60",
    "pixels": "pixels: [640, 512]",
    "altitude_m": "altitude_m: [10, 40]",
    **{key: f"{key}: 320" for key in ("fx", "fy", "cx", "cy")},
    "lat": "lat: 47.3977",
    "lon": "lon: 8.5456",
}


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


def parse_mission(data: Any, origin: str = "mission") -> Mission:
    """`origin` names where the data came from in the message."""
    try:
        return Mission.model_validate(data)
    except ValidationError as error:
        raise InputError(f"{origin}: {_one_line(error)}") from None


def _find_sensor_files(sensor: dict[str, Any], folder: Path) -> None:
    """Before validation, which reads the calibration. A source is a path only if there is such a file."""
    if isinstance(calibration := sensor.get("calibration"), str):
        sensor["calibration"] = folder / os.path.expanduser(calibration.replace("\\", "/"))  # noqa: PTH111
    source = sensor.get("source")
    if isinstance(source, str) and sensor.get("kind") != "point" and not DEVICE_NAME.fullmatch(source):
        path = folder / os.path.expanduser(source)  # noqa: PTH111
        if os.path.exists(path.parent if path.name.startswith("*") else path):  # noqa: PTH110
            sensor["source"] = str(path)


def load_mission(path: str | Path) -> Mission:
    """Files that the mission names are taken relative to it, and come back as absolute paths."""
    path = Path(path)
    try:
        data = yaml.load(mission_text(path), _Loader)
    except yaml.MarkedYAMLError as error:
        line = f" line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(
            f"{path}{line}: {error.problem}; correct the YAML there (indent with spaces)"
        ) from None
    except yaml.YAMLError:
        raise InputError(f"{path} holds control characters; save it as plain UTF-8 text") from None
    if not isinstance(data, dict):
        raise InputError(f"{path} is not a mission file; `overfly init BOUNDARY` writes one")
    folder = path.absolute().parent
    if isinstance(data.get("sensor"), dict):
        _find_sensor_files(data["sensor"], folder)
    mission = parse_mission(data, str(path))
    files = {key: folder / value.expanduser() for key, value in mission.field if isinstance(value, Path)}
    model = mission.model and folder / mission.model.expanduser()
    sensor = mission.sensor
    if sensor.model not in (None, SHIPPED_SEGMENTER):
        sensor = sensor.model_copy(update={"model": sensor.model and folder / sensor.model.expanduser()})
    field = mission.field.model_copy(update=files)
    return mission.model_copy(update={"field": field, "sensor": sensor, "model": model})
