"""The mission file's `sensor` section."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticKnownError

from overfly.mission.sections import Number, PixelCount, Section, pair

NO_REAL_POINTS = "a real point sensor cannot be read yet; fly this mission in simulation, with --world"
SHIPPED_SEGMENTER = Path("weeds")


class Sensor(Section):
    kind: Literal["scalar", "point", "segmentation"] = "scalar"
    model: Path | None = None
    fov_deg: Annotated[Number, Field(ge=2, le=150)] | None = Field(None, validate_default=True)
    pixels: Annotated[tuple[PixelCount, PixelCount], pair("[640, 512]")] | None = Field(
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
