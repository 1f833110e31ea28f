"""A model is a JSON manifest and the file of weights that it names, whatever the format of those.

The weights carry their checksum in their name, and the manifest is written last. So saving over a model
either replaces all of it or none.
"""

import contextlib
import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from overfly.errors import InputError
from overfly.files import write_whole
from overfly.mission.sections import read_text

FORMAT_VERSION = 1
SHIPPED = Path(__file__).parent


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    planner: str
    feature_version: int  # of the code that turns a map into the model's inputs
    inputs: dict[str, Any]  # the planner's own description of them
    command: str
    seed: int
    scores: dict[str, float]
    weights: str = Field(pattern=r"^[^/\\\x00]+$")  # a file beside the manifest
    sha256: str


@dataclass(frozen=True)
class Model:
    path: Path
    manifest: Manifest
    weights: bytes

    def refusal(self, reason: str) -> InputError:
        return _refusal(self.path, self.manifest.planner, reason)


def _refusal(path: Path, planner: str, reason: str) -> InputError:
    return InputError(f"the model {path} {reason}; copy it again, or make one with `overfly train {planner}`")


def read_manifest(path: Path, planner: str) -> Manifest:
    try:
        return Manifest.model_validate_json(read_text(path))
    except ValidationError as error:
        first = error.errors()[0]
        problem = ": ".join([*map(str, first["loc"]), first["msg"]])
        raise _refusal(path, planner, f"is not a manifest ({problem})") from None


def load_model(path: Path, planner: str, feature_version: int) -> Model:
    if path.suffix.lower() != ".json":
        raise InputError(f"{path} is not a model's manifest; name the .json file that training wrote")
    manifest = read_manifest(path, planner)
    for what, found, needed in (
        ("format version", manifest.format_version, FORMAT_VERSION),
        ("planner", manifest.planner, planner),
        ("feature version", manifest.feature_version, feature_version),
    ):
        if found != needed:
            raise _refusal(path, planner, f"is for {what} {found}, not {needed}")
    try:
        weights = (path.parent / manifest.weights).read_bytes()
    except OSError as error:
        raise _refusal(path, planner, f"needs {manifest.weights} beside it ({error.strerror})") from None
    if hashlib.sha256(weights).hexdigest() != manifest.sha256:
        raise _refusal(path, planner, f"is damaged: {manifest.weights} fails its checksum")
    return Model(path, manifest, weights)


def save_model(path: Path, weights: bytes, suffix: str, **fields: Any) -> None:
    """`fields` are the manifest's. The weights that this replaces are removed, if they were saved here."""
    sha256 = hashlib.sha256(weights).hexdigest()
    manifest = Manifest(weights=f"{path.stem}-{sha256[:8]}{suffix}", sha256=sha256, **fields)
    old = None
    with contextlib.suppress(InputError):
        old = read_manifest(path, manifest.planner)
    write_whole(path.parent / manifest.weights, weights)
    write_whole(path, manifest.model_dump_json(indent=2).encode() + b"\n")
    if old and old.weights != manifest.weights and old.weights == f"{path.stem}-{old.sha256[:8]}{suffix}":
        (path.parent / old.weights).unlink(missing_ok=True)
