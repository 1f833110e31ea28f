"""The survey benchmark's measurements. Each is made in a fresh process, so that its memory is its own."""

import math
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from overfly.arrays import Floats, Mask
from overfly.flight.recording import Recording
from overfly.flight.surveyor import Surveyor
from overfly.maps.view import View
from overfly.mission.spec import Mission, parse_mission
from overfly.planners.base import Situation, Survey
from overfly.planners.route import Route
from overfly.sensing.camera import Pose
from overfly_hil.camera import SimulatedCamera
from overfly_hil.exposures import exposures_of
from overfly_hil.flight_score import interesting_cells
from overfly_hil.generate import STYLES, generate_world
from overfly_hil.raster import load_raster
from overfly_hil.score import T90_SHARE
from overfly_hil.simulation import simulate
from overfly_hil.world import World, site_for
from overfly_tools.bench.campaign import interval
from overfly_tools.bench.runner import peak_memory_mb
from overfly_tools.bench.time_split import time_split
from overfly_tools.plugin import find_planner

AREA_M2 = 100_000.0
PERCENTS = (2, 5)

Source = Path | str  # a raster, or the style of a generated field


def standard_mission(percent: float, pixels: tuple[int, int] = (320, 256)) -> Mission:
    return parse_mission(
        {
            "field": {"cell_m": 2},
            "interest": {"highest_percent": percent},
            "sensor": {"fov_deg": 60, "pixels": pixels},
            "flight": {"altitude_m": [10, 100], "speed_mps": 5, "budget_s": 2400},
        }
    )


def standard_world(source: Source, seed: int = 0) -> World:
    return (
        load_raster(source).scaled(AREA_M2)
        if isinstance(source, Path)
        else generate_world(seed, AREA_M2, style=source)
    )


def list_cases(rasters: list[Path], planners: list[str]) -> list[tuple[Source, int]]:
    """Refuses a bad raster or planner now, rather than minutes into the run."""
    for planner in planners:
        find_planner(planner, files=False)
    for raster in rasters:
        site_for(standard_mission(PERCENTS[0]), standard_world(raster))
    sources: list[Source] = [raster.absolute() for raster in rasters] or [*STYLES]
    return [(source, percent) for source in sources for percent in PERCENTS]


class _Told:
    """`route` with the truth in place of its map: a yardstick for what is left to gain, and no planner."""

    def __init__(self, interesting: Mask, task: Survey) -> None:
        self._chance, self._route = interesting.astype(np.float32), Route(task)

    def plan(self, view: View, situation: Situation) -> Floats:
        return self._route.plan(replace(view, chance=self._chance, seen=view.inside), situation)


def fly_case(case: tuple[Source, int], seed: int, planner: str | None, whole: bool) -> dict[str, Any]:
    """With no `planner`, the bound is flown. A flight that is not `whole` ends at its T90."""
    source, percent = case
    mission = standard_mission(percent).model_copy(update={"planner": planner or "route"})
    world = standard_world(source, seed)
    surveyor = Surveyor(standard_mission(percent), site_for(mission, world))
    interesting = interesting_cells(surveyor, world)
    told = None if planner else partial(_Told, interesting)
    with tempfile.TemporaryDirectory() as folder:
        start_s = time.perf_counter()
        summary = simulate(
            mission, world, folder, seed=seed, planner=told, until_share=None if whole else T90_SHARE
        )
        wall_s = time.perf_counter() - start_s
        looks = exposures_of(Recording(folder)).looks
    scores, flight = summary["simulation"], mission.flight
    raced = [look for look in looks if 0 <= look[0] <= (scores["t90_s"] or math.inf)]
    split_s = time_split(
        raced, surveyor.site.grid, surveyor.camera, interesting, flight.altitude_m[0], flight.speed_mps
    )
    shift_m = scores["map_shift_m"]
    return {
        "world": world.name,
        "highest_percent": percent,
        **{key: scores[key] for key in ("t90_s", "speedup", "inspected_share", "within_2_sigma", "rmse")},
        "lawnmower_t90_s": scores["lawnmower"]["t90_s"],
        "map_shift_cells": shift_m and float(np.hypot(*shift_m)) / scores["cell_m"],
        "split_s": split_s,
        "flight_time_s": summary["flight_time_s"],
        "replan_p99_ms": summary["replan_ms"]["p99"],
        "times_real_time": summary["flight_time_s"] / wall_s,
        "memory_mb": peak_memory_mb(),
    }


def compare(speedups: list[float], routes: list[float]) -> dict[str, Any]:
    """A planner against `route` on the same cases: the ratio of medians, and the mean ratio case by case."""
    ratios = np.array(speedups) / np.maximum(routes, 1e-9)
    median = float(np.median(speedups))
    return {
        "median": median,
        "share": median / max(float(np.median(routes)), 1e-9),
        "paired": interval(ratios),
    }


def fuse_ms() -> float:
    """The median time to project and fuse a 640×512 frame, at whichever height is slowest."""
    mission, world = standard_mission(PERCENTS[0], (640, 512)), standard_world("mixed")
    surveyor = Surveyor(mission, site_for(mission, world))
    surveyor.warm_up()
    camera = SimulatedCamera(world, surveyor.camera, lambda _: None)
    medians_ms = []
    for height_m in (10, 40, 100):
        times_s = []
        for step in range(50):
            pose = Pose(step - 25.0, 0.0, height_m, yaw_rad=0.7)
            image, start_s = camera.render(pose), time.perf_counter()
            if look := surveyor.observe(image, pose, step / 5):
                surveyor.fuse(look)
                times_s.append(time.perf_counter() - start_s)
        medians_ms.append(1000 * float(np.median(times_s)))
    return max(medians_ms)


def demo_s() -> float:
    """The whole of `overfly demo`, from the start of Python."""
    with tempfile.TemporaryDirectory() as folder:
        start_s = time.perf_counter()
        command = [sys.executable, "-m", "overfly_tools.cli", "demo", "--out", folder]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start_s
