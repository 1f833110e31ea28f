"""The companion computer of a fault flight: the real `Flight`, with a camera and a planner that can fail.

Fields and pictures are tiny, since what is tested is the flying.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import shapely
from shapely import Geometry

from overfly.arrays import Floats
from overfly.autopilot.transport import Transport
from overfly.flight.clock import Clock
from overfly.flight.loop import Flight
from overfly.flight.outcome import Outcome, Progress
from overfly.flight.recorder import Recorder
from overfly.flight.surveyor import Surveyor
from overfly.maps.view import View
from overfly.mission.geodesy import LocalFrame
from overfly.mission.site import Site, make_site
from overfly.mission.spec import Mission, parse_mission
from overfly.planners.base import Planner, Situation, Survey
from overfly.sensing.camera import Frame, FrameSource
from overfly_hil.ground import TrueGround, surveyed

MakePlanner = Callable[[Survey], Planner]

FRAME = LocalFrame(47.4, 8.5)
HOME = (8.0, 8.0)
FIELD = shapely.box(0, 0, 120, 80)
POND = shapely.box(35, 20, 60, 55)
ROWS = [(x, y, 10) for i, y in enumerate(range(8, 76, 12)) for x in ((10, 110), (110, 10))[i % 2]][1:]


class Fixed:
    """Gives one route, and then keeps to it."""

    def __init__(self, route: Sequence[Sequence[float]]) -> None:
        self._route: Floats | None = np.array(route, float)

    def plan(self, view: View, situation: Situation) -> Floats:
        route, self._route = self._route, None
        return situation.ahead if route is None else route


def fixed(route: Sequence[Sequence[float]]) -> MakePlanner:
    return lambda task: Fixed(route)


class Fickle:
    """The worst that a planner may do: a new route each time, hard against the edges and the band's ends."""

    def __init__(self, task: Survey) -> None:
        self._task, self._random = task, np.random.default_rng(task.seed)

    def plan(self, view: View, situation: Situation) -> Floats:
        task, route = self._task, list(situation.ahead[: situation.committed])
        south_west, north_east = np.reshape(task.field.bounds, (2, 2))
        for _ in range(3):
            goal = task.airspace.nearest(self._random.uniform(south_west - 20, north_east + 20))
            start = route[-1] if route else situation.position
            height_m = np.clip(start[2] + self._random.uniform(-12, 12), task.low_m, task.high_m)
            route += [np.array([*xy, height_m]) for xy in task.airspace.path(start, goal)]
        return np.array(route)


@dataclass(frozen=True)
class Setup:
    """A flight before its faults. `planner` is a mission's name for one, or makes one."""

    boundary: Geometry = FIELD
    keep_out: Geometry = field(default_factory=shapely.Polygon)
    home_xy: tuple[float, float] = HOME
    band_m: tuple[float, float] = (10, 40)
    speed_mps: float = 5.0
    budget_s: float = 600.0
    planner: str | MakePlanner = field(default=fixed(ROWS))
    autopilot: Mapping[str, Any] = field(default_factory=dict)  # arguments of BuiltinAutopilot
    seed: int = 0
    ground: TrueGround | None = None
    terrain: bool = True  # whether the mission has that ground as its terrain

    @cached_property
    def mission(self) -> Mission:
        flight = {"altitude_m": list(self.band_m), "speed_mps": self.speed_mps, "budget_s": self.budget_s}
        return parse_mission(
            {
                "interest": {"highest_percent": 5},
                "sensor": {"fov_deg": 60, "pixels": [32, 24], "rate_hz": 1},
                "flight": flight,
                "planner": self.planner if isinstance(self.planner, str) else "coverage",
            }
        )

    @cached_property
    def site(self) -> Site:
        site = make_site(self.mission, FRAME, self.boundary - self.keep_out, self.boundary, self.keep_out)
        around = (self.boundary | shapely.Point(self.home_xy)).buffer(100)
        return replace(site, terrain=surveyed(self.ground, around)) if self.ground and self.terrain else site


class NoiseCamera:
    def __init__(self) -> None:
        self.spoil: Callable[[Floats], Floats | None] = lambda image: image
        self._random, self._due_s = np.random.default_rng(0), 0.0

    def read(self, now_s: float) -> Frame | None:
        if now_s < self._due_s:
            return None
        self._due_s = now_s + 1
        image = self.spoil(self._random.random((24, 32), np.float32))
        return None if image is None else Frame(image, now_s)

    def close(self) -> None:
        """There is nothing to release."""


class _Surveyor(Surveyor):
    _warm: ClassVar[set[str]] = set()  # kernels stay loaded, so one rehearsal does for many flights
    answer: Callable[[], Floats] | None = None

    def warm_up(self) -> None:
        if self.mission.planner not in self._warm:
            super().warm_up()
            self._warm.add(self.mission.planner)

    def plan(self, situation: Situation) -> Floats:
        return self.answer() if self.answer else super().plan(situation)


class Companion:
    """One run of overfly. Setting `surveyor.answer` puts that in the planner's place."""

    synthetic = True

    def __init__(self, setup: Setup, folder: Path, *, threaded: bool = False) -> None:
        self._setup, self._threaded = setup, threaded
        planner = None if isinstance(setup.planner, str) else setup.planner
        self.surveyor = _Surveyor(setup.mission, setup.site, seed=setup.seed, planner=planner)
        self.recorder = Recorder(folder, setup.mission, setup.site, seed=setup.seed, threaded=threaded)

    def fly(
        self,
        transport: Transport,
        clock: Clock,
        camera: FrameSource,
        *,
        arm: bool = True,
        on_progress: Callable[[Progress], None] | None = None,
    ) -> Outcome:
        with closing(self.recorder):
            return Flight(
                *(self._setup.mission, self._setup.site, self.surveyor, self.recorder),
                transport=transport,
                clock=clock,
                camera=camera,
                arm=arm,
                synthetic=self.synthetic,
                threaded=self._threaded,
                on_progress=on_progress,
            ).run()
