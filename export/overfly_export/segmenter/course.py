"""What `train segmenter` was asked for: all that decides its result, and the command that asks it again."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from overfly.errors import InputError
from overfly.mission.spec import load_mission
from overfly.models.segmenter_graph import MOST_PIXELS
from overfly_export.segmenter.examples import Band, Example, own_band
from overfly_export.segmenter.model import read_network
from overfly_export.segmenter.network import Network, Shape
from overfly_export.segmenter.sources import GENERATED

USUAL_MINUTES = 10.0
LEAST_SPAN_PX = 32  # of the largest picture, from the top of a mission's band


@dataclass(frozen=True)
class Course:
    worlds: tuple[str, ...]
    classes: str | None = None
    metres_per_pixel: float | None = None
    mission: Path | None = None
    start: Path | None = None
    minutes: float | None = None
    steps: int | None = None
    int8: bool | None = None
    seed: int = 0
    shape: dict[str, Any] = field(default_factory=dict)  # the fields of Shape that were given

    def __post_init__(self) -> None:
        if self.minutes and self.steps:
            raise InputError("--minutes and --steps both set the length of the run; give one of them")
        if self.start and self.shape:
            raise InputError(f"--start sets the network; leave out --{next(iter(self._shape_options))}")
        if any(math.isnan(number or 0) for number in (self.minutes, self.metres_per_pixel)):
            raise InputError("nan is no amount; give --minutes and --metres-per-pixel a number")
        network = Shape(**self.shape).network
        unused = {"small": {"placement", "dropout", "passes"}, "unet": {"placement"}}.get(network, set())
        for name in sorted(unused & self.shape.keys()):
            raise InputError(f"--{name} does not apply to the {network} network; add --network erfnet")
        if self.int8 and self.shape.get("network", "small") != "small":
            raise InputError("int8 is for the small network; leave out --int8")

    @property
    def _shape_options(self) -> dict[str, Any]:
        return {"ensemble" if name == "members" else name: value for name, value in self.shape.items()}

    @property
    def seconds(self) -> float:
        return 60 * (self.minutes or USUAL_MINUTES)

    @property
    def command(self) -> str:
        names = ("classes", "metres_per_pixel", "mission", "start", "minutes", "steps", "seed")
        words = ["overfly", "train", "segmenter", *self.worlds]
        for name, value in ({name: getattr(self, name) for name in names} | self._shape_options).items():
            words += [] if value is None else [f"--{name.replace('_', '-')}", str(value)]
        return shlex.join(words + {None: [], True: ["--int8"], False: ["--no-int8"]}[self.int8])

    @property
    def trained_on(self) -> str:
        generated = all(map(GENERATED.fullmatch, self.worlds))
        names = ", ".join(Path(world).absolute().name for world in self.worlds)
        words = f"generated pictures only ({names}), and no real photograph" if generated else names
        return f"{names}, starting from {self.start.name}" if self.start else words

    def starting_network(self) -> Network | None:
        return read_network(self.start) if self.start else None

    def band(self, examples: Sequence[Example]) -> Band:
        if self.mission is None:
            return own_band(examples)
        mission = load_mission(self.mission)
        if mission.sensor.kind == "point" or mission.sensor.pixels is None:
            raise InputError(f"{self.mission} has no camera; give a mission with one, or leave out --mission")
        width_px, height_px = mission.sensor.pixels
        seen_px = width_px * min(1.0, math.sqrt(MOST_PIXELS / (width_px * height_px)))
        low, high = (mission.sensor.footprint_m(height)[0] / seen_px for height in mission.flight.altitude_m)
        if max(min(one.labels.shape) * one.metres_per_pixel for one in examples) < LEAST_SPAN_PX * high:
            raise InputError(
                f"at {high:.2g} m a pixel, from the top of {self.mission}'s band, the pictures are specks; "
                "lower the band, or check their metres per pixel"
            )
        return low, high
