"""What every section of the mission file shares: its kinds of number, and its answer to an unknown key."""

import difflib
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)

from overfly.errors import InputError

LARGEST_FILE_BYTES = 16_000_000


def _not_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"should be a number, not {value}")
    return value


def pair(example: str) -> BeforeValidator:
    def check(value: Any) -> Any:
        if not isinstance(value, list | tuple) or len(value) != 2:
            raise ValueError(f"should be two numbers, such as {example}")
        return value

    return BeforeValidator(check)


def as_path(value: Any) -> Any:
    """A mission written on Windows names its files with backslashes."""
    if not isinstance(value, str):
        return value
    if not value.strip() or "\0" in value:
        raise ValueError("should be the name of a file")
    if re.match(r"[A-Za-z]:[\\/]", value):
        raise ValueError(
            f"{value[:2]} is a Windows drive; copy the file beside the mission, and give its name"
        )
    return Path(value.replace("\\", "/"))


FilePath = Annotated[Path, BeforeValidator(as_path)]
Number = Annotated[float, BeforeValidator(_not_bool)]
Percent = Annotated[Number, Field(gt=0, le=100)]
Height = Annotated[Number, Field(ge=2, le=500)]
PixelCount = Annotated[int, BeforeValidator(_not_bool), Field(ge=8, le=16384)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        for key in data:
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}; {_suggest(str(key), cls)}")
        return {key: value for key, value in data.items() if value is not None}


SECTIONS: dict[str, type[Section]] = {}  # by where their keys belong, as a message says it


def _suggest(key: str, section: type[Section]) -> str:
    if key.isdecimal():
        return "write decimals with a point, not a comma"
    for place, other in SECTIONS.items():
        if key in other.model_fields:
            return f"it belongs {place}"
    return nearest_name(key, list(section.model_fields))


def nearest_name(typed: str, known: Sequence[str]) -> str:
    """What to say of a name that is not known."""
    spelt = {name.casefold(): name for name in known}
    nearest = difflib.get_close_matches(typed.casefold(), spelt, n=1, cutoff=0.5)
    return f"did you mean '{spelt[nearest[0]]}'?" if nearest else f"use one of {', '.join(known)}"


def read_bytes(path: Path, most_bytes: int = LARGEST_FILE_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
    if len(data) > most_bytes:
        raise InputError(
            f"{path} is larger than the limit of {most_bytes / 1e6:g} MB; "
            "check that it is the right file, and keep in it only what this mission needs"
        )
    return data


def read_text(path: Path, most_bytes: int = LARGEST_FILE_BYTES) -> str:
    """A file that the user wrote."""
    try:
        return io.TextIOWrapper(io.BytesIO(read_bytes(path, most_bytes)), encoding="utf-8-sig").read()
    except ValueError:
        raise InputError(
            f"{path} is not UTF-8 text; check that it is the right file, and save it as UTF-8"
        ) from None
