"""`overfly bench speed`: the cost of the commands and of the flight loop, each beside its target.

Seconds are CPU time, which a busy machine changes least. Every measurement has a process to itself, and this
one stays small, since Linux counts a parent's memory towards its child's peak.
"""

import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from overfly.errors import InputError, OverflyError
from overfly.extras import missing_extra
from overfly_tools.bench.runner import run_jobs

T = TypeVar("T")

OVERFLY = ("-m", "overfly_tools.cli")
SMALL, LARGE = (3, 180), (30, 1800)  # hectares and the budget, which runs out in both
SLOWDOWN = 5
COMPILING = "Compiling"


class Figure(NamedTuple):
    name: str
    value: float | None  # None if it cannot be measured here
    unit: str
    most: float | None = None
    least: float | None = None

    def met(self) -> bool | None:
        if self.value is None or not (self.most or self.least):
            return None
        return self.value <= self.most if self.most else self.value >= (self.least or 0)

    def line(self) -> str:
        value = "not measured" if self.value is None else f"{self.value:.3g} {self.unit}"
        target = f"{self.most:g} or less" if self.most else f"{self.least:g} or more" if self.least else ""
        verdict = {True: "met", False: "MISSED", None: ""}[self.met()]
        return f"{self.name:<46}{value:<21}{target:<14}{verdict}".rstrip()


class Cost(NamedTuple):
    cpu_s: float
    memory_mb: float
    stderr: str


def _python(*arguments: str | Path, **environment: str) -> Cost:
    with subprocess.Popen(
        [sys.executable, *arguments],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        env={**os.environ, "PYTHONDONTWRITEBYTECODE": "", **environment},  # pip leaves bytecode too
        text=True,
    ) as child:
        stderr = child.stderr.read() if child.stderr else ""
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise OverflyError(f"python {' '.join(map(str, arguments))} failed: {stderr[-200:]}")
    peak_mb = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return Cost(usage.ru_utime + usage.ru_stime, peak_mb, stderr)


def _warm_s(*arguments: str | Path) -> float:
    """The median of five, of which the first may have to compile."""
    return statistics.median(_python(*arguments).cpu_s for _ in range(5))


def _apart(work: Callable[..., T], *arguments: Any) -> T:
    (result,) = run_jobs([partial(work, *arguments)], jobs=1, fresh=True)
    return result


def _write_survey(folder: Path, hectares: int, budget_s: int) -> tuple[Path, Path]:
    """A mission file with its boundary, and a world for it."""
    import rasterio

    from overfly.flight.geotiff import north_up
    from overfly_hil.generate import generate_world

    world = generate_world(0, 10_000 * hectares, style="mixed")
    mission, raster = folder / f"{hectares}.yaml", folder / f"{hectares}.tif"
    place = {"crs": world.frame.crs, "transform": north_up(world.pixels), "dtype": "float32"}
    with rasterio.open(raster, "w", "GTiff", world.pixels.columns, world.pixels.rows, 1, **place) as file:
        file.write(world.values[::-1], 1)
    corners = (world.frame.to_latlon(x_m, y_m) for x_m, y_m in world.outline.simplify(2).exterior.coords)
    sections = {
        "field": {"boundary": [{"lat": lat, "lon": lon} for lat, lon in corners]},
        "interest": {"highest_percent": 5},
        "sensor": {"fov_deg": 60, "pixels": [640, 512]},
        "flight": {"altitude_m": [10, 60], "budget_s": budget_s},
    }
    mission.write_text(json.dumps(sections), encoding="utf-8")
    return mission, raster


def _commands(folder: Path) -> Iterator[Figure]:
    yield Figure("overfly --help", _warm_s(*OVERFLY, "--help"), "s", 0.3)
    for hectares in (10, 100):
        mission, _ = _apart(_write_survey, folder, hectares, 1800)
        yield Figure(f"overfly check, {hectares} ha", _warm_s(*OVERFLY, "check", mission), "s", 1)
    yield Figure("overfly init, 10,000 corners", _init_s(folder, 10_000), "s")
    yield Figure("import overfly_tools.api", _warm_s("-c", "import overfly_tools.api"), "s")


def _init_s(folder: Path, corners: int) -> float:
    angles = [2 * math.pi * (corner % corners) / corners for corner in range(corners + 1)]
    ring = [(8.5 + 0.003 * math.cos(angle), 47.4 + 0.002 * math.sin(angle)) for angle in angles]
    boundary = folder / "round.geojson"
    boundary.write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}), encoding="utf-8")
    return min(
        _python(*OVERFLY, "init", boundary, "--out", folder / f"{n}.init.yaml").cpu_s for n in range(3)
    )


def _learning(folder: Path) -> Iterator[Figure]:
    """With one step of training, so that what is left is all that a run costs besides its steps."""
    flight, once = folder / "weeds", ("--steps", "1", "--jobs", "1", "--out")
    _python(*OVERFLY, "demo", "--scene", "weeds", "--out", flight)
    answer = (*OVERFLY, "label", flight, "--truth", "demo", "--clicks")
    yield Figure("overfly label --truth, the first answer", _python(*answer, "1").cpu_s, "s")
    yield Figure("  300 more", _python(*answer, "300").cpu_s, "s")
    trainings: dict[str, tuple[str | Path, ...]] = {
        "overfly retrain, one step": ("retrain", flight, *once, folder / "again.onnx"),
        "overfly train segmenter, one step": ("train", "segmenter", "crops:0-1", *once, folder / "new.onnx"),
    }
    for name, arguments in trainings.items():
        untrainable = missing_extra("train", name)
        yield Figure(name, None if untrainable else _python(*OVERFLY, *arguments).cpu_s, "s")


def _flights(folder: Path) -> Iterator[Figure]:
    def sim(hectares: int, budget_s: int) -> tuple[Cost, Path, float]:
        mission, world = _apart(_write_survey, folder, hectares, budget_s)
        out = Path(tempfile.mkdtemp(dir=folder))
        cost = _python(*OVERFLY, "sim", mission, "--world", world, "--out", out)
        if COMPILING in cost.stderr:
            return sim(hectares, budget_s)
        return cost, out, json.loads((out / "summary.json").read_bytes())["flight_time_s"]

    (small, _, short_s), (large, flight, long_s) = sim(*SMALL), sim(*LARGE)
    for cost, hectares, flown_s in ((small, SMALL[0], short_s), (large, LARGE[0], long_s)):
        yield Figure(f"overfly sim, {flown_s / 60:.0f} min over {hectares} ha", cost.cpu_s, "s")
        yield Figure("  its memory", cost.memory_mb, "MB", 300)
    yield Figure("ten times the job: time", large.cpu_s / small.cpu_s, "times", 10)
    yield Figure("ten times the job: memory", large.memory_mb / small.memory_mb, "times", 10)
    yield Figure("overfly report, of the long flight", _python(*OVERFLY, "report", flight).cpu_s, "s", 5)
    yield Figure("  opening it, by the wall's clock", _apart(_opening_s, flight / "report.html"), "s", 2)
    for options in ([], ["--map-only"]):
        cost = _python(*OVERFLY, "replay", flight, "--out", tempfile.mkdtemp(dir=folder), *options)
        yield Figure(" ".join(["overfly replay", *options]), long_s / cost.cpu_s, "x real time", least=100)


def _opening_s(report: Path) -> float | None:
    """In a Chromium that is already running, until the page is drawn."""
    if not ((chromium := shutil.which("chromium")) and find_spec("playwright")):
        return None
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(offline=True)
        started_s = time.perf_counter()
        page.goto(report.as_uri())
        page.screenshot()
        return time.perf_counter() - started_s


def _core_percent(kind: str) -> float:
    from overfly.mission.spec import parse_mission
    from overfly_hil.crops import generate_crops
    from overfly_hil.scene_world import SceneWorld
    from overfly_tools.bench.cases import standard_mission, standard_world
    from overfly_tools.bench.speed_loop import fly

    if kind == "scalar":
        summary = fly(standard_mission(5, (640, 512)), standard_world("mixed"), until_share=0.9)
    else:
        sections = {
            "interest": {"classes": ["weed"]},
            "sensor": {"kind": kind, "model": "weeds", "fov_deg": 60, "pixels": [640, 512], "rate_hz": 5},
            "flight": {"altitude_m": [10, 40], "budget_s": 240},
        }
        summary = fly(parse_mission(sections), SceneWorld(generate_crops(0, 15_000)))
    return float(100 * summary["core_share"])


def _loop(_: Path) -> Iterator[Figure]:
    for kind, most in (("scalar", 10), ("segmentation", 25)):
        yield Figure(
            f"flight loop, {kind}, 640×512 at 5 Hz", _apart(_core_percent, kind), "% of a core", most
        )


def _speedup(style: str, slowdown: float | None) -> float:
    from overfly_tools.bench.cases import standard_mission, standard_world
    from overfly_tools.bench.speed_loop import fly

    return fly(standard_mission(2), standard_world(style), slowdown, 0.9)["simulation"]["speedup"] or 0.0


def _styles() -> list[str]:
    from overfly_hil.generate import STYLES

    return [*STYLES]


def _slow(_: Path) -> Iterator[Figure]:
    """One late plan changes the whole flight after it, for better or worse, so no one case says much."""
    kept = []
    for style in _apart(_styles):
        kept.append(100 * _apart(_speedup, style, SLOWDOWN) / _apart(_speedup, style, None))
        yield Figure(f"speed-up kept on a fifth of a core, {style}", kept[-1], "%")
    yield Figure("  their median", statistics.median(kept), "%", least=95)


def _compile(folder: Path) -> Iterator[Figure]:
    mission, world = _apart(_write_survey, folder, *SMALL)
    sim = (*OVERFLY, "sim", mission, "--world", world, "--out", folder / "first")
    cost = _python(*sim, NUMBA_CACHE_DIR=str(folder / "cache"))
    if COMPILING not in cost.stderr:
        raise OverflyError("the first flight did not say that it was compiling")
    yield Figure("the first overfly sim, with its compilation", cost.cpu_s, "s", 60)


GROUPS = {
    "commands": _commands,
    "flights": _flights,
    "loop": _loop,
    "slow": _slow,
    "compile": _compile,
    "learning": _learning,
}


def bench_speed(only: list[str]) -> list[dict[str, Any]]:
    if unknown := [name for name in only if name not in GROUPS]:
        raise InputError(f"there is no measurement {unknown[0]!r}; use one of {', '.join(GROUPS)}")
    results = []
    for group in dict.fromkeys(only or GROUPS):
        with tempfile.TemporaryDirectory() as folder:
            for figure in GROUPS[group](Path(folder)):
                print(figure.line(), flush=True)
                results.append(
                    {"group": group, **figure._asdict(), "name": figure.name.strip(), "met": figure.met()}
                )
    return results
