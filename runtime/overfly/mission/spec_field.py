"""The mission file's `field` section."""

from pathlib import Path
from typing import Annotated, Any, Final, Literal

from pydantic import (
    BeforeValidator,
    Field,
    model_validator,
)

from overfly.mission.sections import Number, Section, as_path

AUTOPILOT: Final = "autopilot"  # as the boundary: the fence that is on the aircraft
FLAT: Final = "flat"  # as the terrain: level with home


class LatLon(Section):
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
        return as_path(value)
    if not isinstance(value, list | tuple) or not value:
        raise ValueError("should be a file, such as field.kml, or a list of {lat: ..., lon: ...}")
    rings = value if all(isinstance(ring, list | tuple) for ring in value) else [value]
    if not all(isinstance(corner, dict | LatLon) for ring in rings for corner in ring):
        raise ValueError("write each corner as {lat: ..., lon: ...}, since bare pairs come in either order")
    if any(len(ring) < 3 for ring in rings):
        raise ValueError("an outline needs at least three corners; add the missing ones")
    return tuple(tuple(LatLon.model_validate(corner) for corner in ring) for ring in rings)


def _says(value: Any, word: str) -> bool:
    return isinstance(value, str) and value.strip().lower() == word


def _terrain(value: Any) -> Any:
    if _says(value, FLAT):
        return FLAT
    if not isinstance(value, str | Path):
        raise ValueError("should be an elevation file, such as terrain.tif, or the word flat")
    return as_path(value)


def _boundary(value: Any) -> Any:
    return AUTOPILOT if _says(value, AUTOPILOT) else _file_or_rings(value)


def _zones(value: Any) -> Any:
    if _says(value, AUTOPILOT):
        raise ValueError("the autopilot's exclusion zones are always kept out of; remove this key")
    return _file_or_rings(value)


class FieldSpec(Section):
    boundary: Annotated[Literal["autopilot"] | Path | Rings, BeforeValidator(_boundary)] | None = None
    name: str | None = None
    cell_m: Annotated[Number, Field(ge=0.01)] | None = None
    home: LatLon | None = None
    keep_out: Annotated[Path | Rings, BeforeValidator(_zones)] | None = None
    terrain: Annotated[Literal["flat"] | Path, BeforeValidator(_terrain)] | None = None

    @model_validator(mode="after")
    def _name_has_a_file(self) -> "FieldSpec":
        if self.name is not None and not isinstance(self.boundary, Path):
            raise ValueError(
                "name picks a polygon from the boundary's file; give such a file, or remove name"
            )
        return self
