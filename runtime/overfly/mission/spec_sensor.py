"""The mission file's `sensor` section.

As typed, `fov_deg` and `pixels` describe the camera. Once loaded they describe the upright pinhole picture
that the survey sees. Where the two differ, the camera's own geometry is kept in `lens`, so that a stored
mission needs no calibration file and loads unchanged.
"""

import math
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    ValidationInfo,
    field_serializer,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticKnownError

from overfly.mission.calibration import read_calibration
from overfly.mission.lens import Lens
from overfly.mission.sections import Number, PixelCount, Section, as_path, pair

SHIPPED_SEGMENTER = Path("weeds")
PICAMERA = re.compile(r"picamera2(?::(\d+))?")
COLOURS = ("red", "green", "blue")
INDEX_BANDS = {"ndvi": ("nir", "red"), "excess_green": COLOURS}

Band = Literal["red", "green", "blue", "nir", "red_edge", "other"]
Value = Literal["grey", "celsius", "ndvi", "excess_green", "red", "green", "blue", "nir", "red_edge"]
Rows = Annotated[int, Field(ge=0, le=4096)]
Gain = Annotated[Number, Field(gt=0, le=32)]


def without_password(source: str) -> str:
    """For a source that is shown or stored. It may be a URL, or a pipeline with one in it."""
    source = re.sub(r"(://[^:/@\s]*:)\S*@", r"\1***@", source)
    return re.sub(r"""(?i)(pw|pwd|pass\w*|token|secret|key)=("[^"]*"|'[^']*'|[^&\s]+)""", r"\1=***", source)


def _quarter_turn(value: Any) -> int:
    if str(value).removesuffix(".0") not in ("0", "90", "180", "270", "-90"):
        raise ValueError(
            "should be 0, 90, 180 or 270: where the picture's top points, clockwise from the nose"
        )
    return int(float(value)) % 360


class Exposure(Section):
    time_ms: Annotated[Number, Field(ge=0.01, le=100)] | None = None
    gain: Gain | None = None
    colour_gains: Annotated[tuple[Gain, Gain], pair("[1.8, 1.5]")] | None = None


class Sensor(Section):
    kind: Literal["scalar", "point", "segmentation"] = "scalar"
    model: Annotated[Path, BeforeValidator(as_path)] | None = None
    calibration: Path | None = None
    calibration_camera: str | None = None
    lens: Lens | None = None
    fov_deg: Annotated[Number, Field(ge=2, le=150)] | None = Field(None, validate_default=True)
    pixels: Annotated[tuple[PixelCount, PixelCount], pair("[640, 512]")] | None = Field(
        None, validate_default=True
    )
    spacing_m: Annotated[Number, Field(ge=1, le=500)] | None = None
    source: str | None = Field(None, repr=False)
    mount: Literal["gimbal", "fixed"] | None = None
    rate_hz: Annotated[Number, Field(ge=0.2, le=60)] = 5.0
    delay_s: Annotated[Number, Field(ge=0, le=2)] = 0.05
    turn_deg: Annotated[int, BeforeValidator(_quarter_turn)] = 0
    crop_rows: Annotated[tuple[Rows, Rows], pair("[0, 2]")] = (0, 0)
    value: Value = "grey"
    bands: tuple[Band, ...] = ("red", "green", "blue")
    kelvin_per_count: Annotated[Number, Field(gt=0, le=1)] = 0.01
    celsius_at_zero: Number = -273.15
    exposure: Exposure | None = None

    @field_serializer("source", when_used="json-unless-none")
    def _stored_source(self, source: str) -> str:
        return without_password(str(source))

    @field_validator("fov_deg", "pixels")
    @classmethod
    def _camera_needs(cls, value: Any, info: ValidationInfo) -> Any:
        calibrated = info.data.get("calibration") or info.data.get("lens")
        if value is None and info.data.get("kind") != "point" and not calibrated:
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

    @model_validator(mode="after")
    def _keys_have_an_effect(self) -> "Sensor":
        rules = {
            ("value", "bands"): (self.kind == "scalar", "kind: scalar"),
            ("calibration", "lens", "turn_deg", "crop_rows"): (self.kind != "point", "a camera"),
            ("calibration_camera",): (self.calibration is not None, "a calibration"),
            ("kelvin_per_count", "celsius_at_zero"): (self.value == "celsius", "value: celsius"),
            ("exposure",): (bool(PICAMERA.fullmatch(str(self.source))), "source: picamera2"),
        }
        for keys, (holds, needed) in rules.items():
            for key in keys:
                if not holds and getattr(self, key) != Sensor.model_fields[key].default:
                    raise ValueError(f"{key} goes with {needed}; set that, or remove {key}")
        if any(self.bands.count(band) != 1 for band in self.bands_used):
            raise ValueError(
                f"value: {self.value} needs one channel each of {' and '.join(self.bands_used)}; "
                "name the picture's channels in order, such as bands: [red, green, nir]"
            )
        return self

    @model_validator(mode="after")
    def _as_an_upright_pinhole(self) -> "Sensor":
        if self.lens and self.fov_deg and self.pixels:
            return self
        if lens := self.lens or (
            self.calibration and read_calibration(self.calibration, self.calibration_camera, self.pixels)
        ):
            pixels, focal_px = lens.pinhole(self.fov_deg)
        elif self.turn_deg and self.pixels and self.fov_deg:
            lens = Lens.ideal(self.pixels, self.fov_deg)
            pixels, focal_px = lens.pixels, lens.fx
        else:
            return self
        pixels = pixels[::-1] if self.turn_deg % 180 else pixels
        fov_deg = round(math.degrees(2 * math.atan(pixels[0] / 2 / focal_px)), 9)
        if not 2 <= fov_deg <= 150:
            raise ValueError(f"the view across the heading is {fov_deg:.1f}°; use a lens that gives 2 to 150")
        vars(self).update(lens=lens, pixels=pixels, fov_deg=fov_deg)  # the model is frozen
        return self

    @property
    def bands_used(self) -> tuple[str, ...]:
        return () if self.value in ("grey", "celsius") else INDEX_BANDS.get(self.value, (self.value,))

    @property
    def delivered_pixels(self) -> tuple[int, int]:
        """The size of the pictures as they come from the camera."""
        pixels = self.lens.pixels if self.lens else self.pixels
        assert pixels
        return pixels[0], pixels[1] + sum(self.crop_rows)

    def footprint_m(self, low_m: float) -> tuple[float, float]:
        """The ground that one look from the lowest altitude inspects: across the heading, and along it."""
        across_m = 2 * low_m * math.tan(math.radians(self.fov_deg or 0) / 2)
        if self.kind == "point" or self.pixels is None:
            spacing_m = self.spacing_m or max(low_m, across_m)
            return spacing_m, spacing_m
        return across_m, across_m * self.pixels[1] / self.pixels[0]
