"""How many frames a second this computer can map, once it is hot.

The real flight loop flies the mission's own field again and again, as fast as it can, so one core never
rests. Frames are made beforehand, since rendering is no work of an aircraft's. In flight, frames and plans
share one thread: the rate is what fits there beside the planning, in the slowest stretch of the run.
"""

import itertools
import math
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from overfly.board import this_board
from overfly.board_heat import Heat, read_heat, worst
from overfly.errors import OverflyError
from overfly.flight.loop import TICK_S
from overfly.flight.outcome import Progress
from overfly.flight.sortie import Audience, Sortie
from overfly.flight.worker import BACKLOG
from overfly.mission.site import build_site
from overfly.mission.spec import Mission, parse_mission
from overfly.mission.spec_field import AUTOPILOT
from overfly.sensing.camera import Camera, Frame, Pixels
from overfly_hil import rigs
from overfly_tools.cli.onboard import heat_words
from overfly_tools.cli.planning import read_mission
from overfly_tools.cli.terminal import announcing_compilation, provider_line

STRETCHES = 10
BUSY_SHARE = 0.7  # of the thread. The rest is for the camera's and the link's turns at the interpreter
SIDE_DEG = 0.0018  # 200 m, on the equator
CORNERS = [{"lat": SIDE_DEG * y, "lon": SIDE_DEG * x} for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))]
MISSION = {
    "field": {"boundary": CORNERS},
    "interest": {"highest_percent": 5},
    "sensor": {"fov_deg": 60, "pixels": [640, 512]},
    "flight": {"altitude_m": [10, 60], "budget_s": 600},
}


@dataclass
class Stretch:
    frames_s: list[float] = field(default_factory=list)
    plans_s: list[float] = field(default_factory=list)
    flown_s: float = 0.0
    heat: list[Heat] = field(default_factory=list)

    def rate_hz(self) -> float:
        """Also no more than can queue behind a plan, or than the loop takes."""
        spare = max(BUSY_SHARE - sum(self.plans_s) / self.flown_s, 0.0)
        queued_hz = BACKLOG / max(self.plans_s, default=TICK_S)
        return math.floor(10 * min(spare / float(np.mean(self.frames_s)), queued_hz, 1 / TICK_S)) / 10


class _TimeUp(Exception):
    pass


class _Slides:
    """A camera that shows a few pictures of mottled ground in turn."""

    def __init__(self, mission: Mission) -> None:
        camera, rng = Camera.of(mission), np.random.default_rng(0)
        size, colour = (camera.width_px, camera.height_px), mission.sensor.kind == "segmentation"
        patches = rng.uniform(30, 220, (7, 6, 8, 3) if colour else (7, 6, 8))
        images: list[Pixels] = [
            cv2.resize(p, size).astype(np.uint8 if colour else np.float32) for p in patches
        ]
        self._images, self._rate_hz, self._slot = itertools.cycle(images), mission.sensor.rate_hz, -1

    def read(self, now_s: float) -> Frame | None:
        before, self._slot = self._slot, int(now_s * self._rate_hz)
        return None if before == self._slot else Frame(next(self._images), now_s)

    def close(self) -> None:
        """There is nothing to release."""


class _Run:
    def __init__(self, minutes: float) -> None:
        self.stretches, self.provider = list[Stretch](), ""
        self._stretch, self._length_s = Stretch(), 60 * minutes / STRETCHES
        self._start_s: float | None = None  # at the first take-off, when all is compiled
        self._flown_s = self._observed_s = 0.0

    def fly(self, mission: Mission, folder: Path, seed: int) -> None:
        sortie = Sortie(mission, build_site(mission), folder, seed=seed)
        surveyor: Any = sortie.surveyor
        self.provider, self._flown_s = surveyor.provider, 0.0
        surveyor.observe = _timed(surveyor.observe, self._observed)
        surveyor.fuse = _timed(surveyor.fuse, lambda s: self._stretch.frames_s.append(self._observed_s + s))
        surveyor.plan = _timed(surveyor.plan, lambda s: self._stretch.plans_s.append(s))
        with rigs.builtin(sortie) as rig:
            audience, camera = Audience(self._progress), _Slides(mission)
            outcome = sortie.fly(
                rig.transport, rig.clock, camera, arm=True, synthetic=True, threaded=False, audience=audience
            )
        if not outcome.counts["frames"]:
            raise OverflyError(f"the flight mapped no frame ({outcome.end_reason}): try overfly check")

    def _observed(self, elapsed_s: float) -> None:
        self._observed_s = elapsed_s

    def _progress(self, progress: Progress) -> None:
        if not progress.flight_time_s:
            return
        stretch, now_s = self._stretch, time.monotonic()
        self._start_s = self._start_s or now_s
        if progress.state != "returning":  # which needs no plans
            stretch.flown_s += progress.flight_time_s - self._flown_s
        self._flown_s = progress.flight_time_s
        elapsed_s = now_s - self._start_s
        if (
            len(stretch.frames_s) < 10
            or not stretch.flown_s
            or elapsed_s < (len(self.stretches) + 1) * self._length_s
        ):
            return
        stretch.heat.append(read_heat())
        self.stretches.append(stretch)
        self._stretch = Stretch()
        frame_ms, plan_ms = 1000 * np.mean(stretch.frames_s), 1000 * max(stretch.plans_s, default=0)
        row = f"{elapsed_s / 60:6.1f} {frame_ms:9.1f} {plan_ms:16.0f} {stretch.rate_hz():9.1f}"
        print(f"{row}  {heat_words(stretch.heat[0])}", flush=True)
        if len(self.stretches) == STRETCHES:
            raise _TimeUp


def _timed(work: Callable[..., Any], take: Callable[[float], None]) -> Callable[..., Any]:
    def timed(*arguments: Any, **options: Any) -> Any:
        started_s = time.perf_counter()
        result = work(*arguments, **options)
        take(time.perf_counter() - started_s)
        return result

    return timed


def bench_board(path: Path | None, minutes: float) -> dict[str, Any]:
    usual, board = parse_mission(MISSION), this_board()
    mission = read_mission(path) if path else usual
    if mission.field.boundary == AUTOPILOT:
        mission = mission.model_copy(update={"field": usual.field})
    if mission.sensor.kind != "segmentation":  # the pictures know nothing of the mission's threshold
        mission = mission.model_copy(update={"interest": usual.interest})
    build_site(mission)
    print(f"profile: {board.profile}")
    print("minute  frame ms  slowest plan ms  frames/s  temperature")
    run = _Run(minutes)
    with announcing_compilation(), suppress(_TimeUp):
        for seed in itertools.count():
            with tempfile.TemporaryDirectory() as scratch:
                run.fly(mission, Path(scratch, "flight"), seed)

    rate_hz, asked_hz = min(stretch.rate_hz() for stretch in run.stretches), mission.sensor.rate_hz
    heat = worst([heat for stretch in run.stretches for heat in stretch.heat])
    if run.provider:
        print(provider_line(run.provider))
    if heat.throttled:
        print("The board throttled: give it more cooling, or a stronger supply.")
    advice = "which it holds" if asked_hz <= rate_hz else "so lower sensor.rate_hz, or sensor.pixels"
    print(f"This computer can hold {rate_hz:g} frames a second. The mission asks for {asked_hz:g}, {advice}.")
    if board.rate_hz < min(rate_hz, asked_hz):
        print(f"The profile allows only {board.rate_hz:g}: raise rate_hz in its board file.")
    return {
        "profile": board.profile,
        "provider": run.provider,
        "rate_hz": rate_hz,
        "asked_hz": asked_hz,
        **heat._asdict(),
        "stretches": [
            {
                "frame_ms": 1000 * float(np.mean(stretch.frames_s)),
                "slowest_plan_ms": 1000 * max(stretch.plans_s, default=0),
                "rate_hz": stretch.rate_hz(),
                **stretch.heat[0]._asdict(),
            }
            for stretch in run.stretches
        ],
    }
