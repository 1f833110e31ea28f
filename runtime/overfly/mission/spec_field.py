"""The mission file's `field` section."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    BeforeValidator,
    Field,
    model_validator,
)

from overfly.mission.sections import Number, Section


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


class FieldSpec(Section):
    boundary: Outline | None = None
    cell_m: Annotated[Number, Field(ge=0.01)] | None = None
    home: LatLon | None = None
    keep_out: Outline | None = None
    terrain: Path | None = None
