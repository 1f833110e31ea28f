"""The commands that fly: `demo`, `sim` and `fly`. Each checks all of its input before it writes anything."""

import importlib.util
import os
import sys
import webbrowser
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2

from overfly.autopilot.transport import open_transport
from overfly.errors import InputError
from overfly.flight.budget import check_budget
from overfly.flight.clock import BootClock, Clock, MonotonicClock
from overfly.flight.loop import Flight
from overfly.flight.outputs import write_outputs
from overfly.flight.recorder import Recorder, require_new_folder
from overfly.flight.surveyor import Surveyor
from overfly.mission.site import build_site
from overfly.mission.spec import Mission, parse_mission
from overfly.sensing.camera import FrameSource
from overfly.sensing.capture import open_camera
from overfly_hil.camera import USUAL, SimulatedCamera
from overfly_hil.generate import generate_world
from overfly_hil.raster import load_world
from overfly_hil.simulation import INTERRUPTED, require_takeoff, simulate
from overfly_hil.world import World, site_for
from overfly_tools.cli.planning import likely_home_xy, read_mission, unset_for_real_flight
from overfly_tools.cli.terminal import flight_progress, print_result
from overfly_tools.report import build_report

FLIGHTS = Path("flights")
DEMO_AREA_M2 = 80_000
DEMO_MISSION = {
    "interest": {"above": 28},
    "sensor": {"fov_deg": 60, "pixels": [320, 256]},
    "flight": {"altitude_m": [10, 80], "budget_s": 1200},
}


def demo(out: Path | None, seed: int, show: bool) -> None:
    folder = _flight_folder(out)
    print("Looking for ground above 28 °C in a generated field of 8 ha.")
    report = _simulate(parse_mission(DEMO_MISSION), generate_world(seed, DEMO_AREA_M2), folder, seed)
    has_display = sys.platform == "darwin" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if show and report and has_display:
        webbrowser.open(report.resolve().as_uri())


def sim(
    path: Path, world: Path, out: Path | None, planner: str | None, budget_s: float | None, seed: int
) -> None:
    mission, folder = read_mission(path, planner, budget_s), _flight_folder(out)
    _simulate(mission, load_world(world), folder, seed)


def fly(path: Path, url: str, arm: bool, raster: Path | None, out: Path | None) -> None:
    mission, folder = read_mission(path), _flight_folder(out)
    if raster is None and (unset := unset_for_real_flight(mission)):
        raise InputError(
            f"{path}: a real flight needs {unset}; add to it, or use --world with a simulated vehicle"
        )
    cv2.setNumThreads(1)
    world = load_world(raster) if raster else None
    site = site_for(mission, world) if world else build_site(mission)
    surveyor = Surveyor(mission, site)
    clock: Clock = BootClock() if world else MonotonicClock()  # a simulator may run faster than real time

    with flight_progress(mission.flight.budget_s, statuses=True) as on_progress, ExitStack() as stack:
        check_budget(mission, site, likely_home_xy(site))
        transport = stack.enter_context(closing(open_transport(url)))
        camera: FrameSource
        if world:
            camera = SimulatedCamera(
                world,
                surveyor.camera,
                lambda time_s: flight.aircraft_pose(time_s),
                rate_hz=mission.sensor.rate_hz,
                imperfections=replace(USUAL, delay_s=mission.sensor.delay_s),
            )
        else:
            camera = open_camera(mission.sensor, clock.now)
        stack.callback(camera.close)
        recorder = Recorder(folder, mission, site, seed=0, threaded=True)
        stack.callback(recorder.discard)
        flight: Flight = Flight(
            mission,
            site,
            surveyor,
            recorder,
            transport=transport,
            clock=clock,
            camera=camera,
            arm=arm,
            synthetic=world is not None,
            threaded=True,
            on_progress=on_progress,
        )
        outcome = flight.run()
    require_takeoff(outcome)
    _conclude(folder, write_outputs(folder, surveyor, outcome))


def _flight_folder(out: Path | None) -> Path:
    """Flights are numbered rather than dated, since a board without a clock battery has the wrong date."""
    if out is None:
        numbers = [int(entry.name) for entry in FLIGHTS.glob("*") if entry.name.isdecimal()]
        out = FLIGHTS / f"{max(numbers, default=0) + 1:03d}"
    require_new_folder(out)
    return out


def _simulate(mission: Mission, world: World, folder: Path, seed: int) -> Path | None:
    with flight_progress(mission.flight.budget_s) as on_progress:
        summary = simulate(mission, world, folder, seed=seed, on_progress=on_progress)
    return _conclude(folder, summary)


def _conclude(folder: Path, summary: dict[str, Any]) -> Path | None:
    """Print the result, and write the report where that can be done."""
    print_result(summary)
    print(f"flight: {folder}")
    if summary["end_reason"] == INTERRUPTED:
        raise KeyboardInterrupt
    if importlib.util.find_spec("jinja2") is None:
        print(f"A report needs the ground extra: pip install '.[ground]', then overfly report {folder}")
        return None
    report = build_report(folder)
    print(f"report: {report}")
    return report
