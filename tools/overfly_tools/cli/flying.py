"""The commands that fly, and `replay`. Each checks all of its input before it writes anything.

The simulator, GDAL and the report are imported where they are used, so that a real flight is ready sooner.
"""

import gc
import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from overfly.autopilot.transport import open_transport
from overfly.board import this_board
from overfly.board_heat import worst
from overfly.errors import InputError, OverflyError
from overfly.extras import missing_extra
from overfly.flight.clock import Clock, MonotonicClock
from overfly.flight.fence_field import with_autopilot_fence
from overfly.flight.logbook import next_folder
from overfly.flight.outcome import Outcome
from overfly.flight.recorder import require_new_folder
from overfly.flight.resume import with_earlier_exposure
from overfly.flight.sortie import INTERRUPTED, Audience, Sortie
from overfly.mission.site import build_site
from overfly.mission.spec import Mission, parse_mission
from overfly.mission.spec_field import AUTOPILOT
from overfly.sensing.capture import open_camera
from overfly_tools.cli.planning import read_mission, unset_for_real_flight
from overfly_tools.cli.terminal import announcing_compilation, flight_progress, open_in_browser, print_result
from overfly_tools.demo import DEMO_AREA_M2, DEMO_MISSION, WEEDS_AREA_M2, WEEDS_MISSION
from overfly_tools.plugin import find_planner, raise_failure
from overfly_tools.report.words import next_command

if TYPE_CHECKING:
    from overfly_hil import rigs
    from overfly_hil.worlds import AnyWorld

FLIGHTS = Path("flights")
LOWEST_GROUND_M, HIGHEST_GROUND_M = -500, 6000


def demo(scene: str, out: Path | None, seed: int, show: bool) -> None:
    from overfly_hil.generate import generate_world

    folder = _flight_folder(out)
    world: AnyWorld
    if scene == "thermal":
        print("Looking for ground above 28 °C in a generated field of 8 ha.")
        mission, world = parse_mission(DEMO_MISSION), generate_world(seed, DEMO_AREA_M2)
    elif scene == "weeds":
        from overfly_hil.crops import generate_crops
        from overfly_hil.scene_world import SceneWorld

        print(
            "Looking for weeds in a generated crop of 4 ha, with a model trained on generated pictures only."
        )
        with announcing_compilation():
            mission, world = parse_mission(WEEDS_MISSION), SceneWorld(generate_crops(seed, WEEDS_AREA_M2))
    else:
        raise InputError(f"there is no scene {scene!r}; use thermal or weeds")
    report = _simulate(mission, world, folder, seed)
    if show and report:
        open_in_browser(report.resolve().as_uri())


def simulator(autopilot: str, elevation_m: float | None, speed: float | None) -> "rigs.OpenRig":
    from overfly_hil import rigs

    elevation_m = rigs.ELEVATION_M if elevation_m is None else elevation_m
    if not LOWEST_GROUND_M <= elevation_m <= HIGHEST_GROUND_M:
        raise InputError(f"--elevation must be from {LOWEST_GROUND_M} to {HIGHEST_GROUND_M} m")
    if autopilot == "px4":
        return partial(rigs.px4, elevation_m=elevation_m, speed=rigs.PX4_SPEED if speed is None else speed)
    if autopilot != "builtin":
        raise InputError(f"there is no autopilot {autopilot!r}; use builtin or px4")
    if speed is not None:
        raise InputError("the built-in autopilot runs as fast as it can; leave out --speed")
    return partial(rigs.builtin, elevation_m=elevation_m)


def sim(
    mission: Mission, world: Path, out: Path | None, seed: int, rig: "rigs.OpenRig", resume: Path | None
) -> None:
    from overfly_hil.worlds import load_world

    folder = _flight_folder(out)
    _simulate(mission, load_world(world), folder, seed, rig, resume)


def fly(path: Path, url: str, arm: bool, world: Path | None, out: Path | None, resume: Path | None) -> None:
    mission, folder = read_mission(path) if world else read_real_mission(path), _flight_folder(out)
    mission = with_fence_at(mission, url)
    with flight_progress(mission.flight.budget_s, statuses=True) as audience:
        if world:
            from overfly_hil import rigs
            from overfly_hil.simulation import simulate
            from overfly_hil.worlds import load_world

            rig = partial(rigs.connected, url=url, arm=arm)
            summary = simulate(mission, load_world(world), folder, rig=rig, resume=resume, audience=audience)
        else:
            sortie = Sortie(mission, build_site(mission), folder, resume=resume)
            summary = write_flight(sortie, fly_with_camera(sortie, url, audience, arm=arm))
            del sortie  # the report can use its memory
    _conclude(folder, summary)


def read_real_mission(path: Path) -> Mission:
    """For a real camera, and at no more frames than this board is to take."""
    mission, board = read_mission(path), this_board()
    if unset := unset_for_real_flight(mission):
        raise InputError(
            f"{path}: a real flight needs {unset}; add to it, or use --world with a simulated vehicle"
        )
    if mission.sensor.rate_hz <= board.rate_hz:
        return mission
    print(f"frames: {board.rate_hz:g} a second, the rate_hz of this board's profile", file=sys.stderr)
    return mission.model_copy(update={"sensor": mission.sensor.model_copy(update={"rate_hz": board.rate_hz})})


def with_fence_at(mission: Mission, url: str) -> Mission:
    """With the aircraft's fence as its field, if it asks for that."""
    if mission.field.boundary != AUTOPILOT:
        return mission
    with closing(open_transport(url)) as transport:
        return with_autopilot_fence(mission, transport)


def fly_with_camera(
    sortie: Sortie, url: str, audience: Audience, *, arm: bool, replace: bool = True
) -> Outcome:
    clock: Clock = MonotonicClock()
    sensor = with_earlier_exposure(sortie.mission.sensor, sortie.earlier)
    with (
        closing(open_transport(url)) as transport,
        closing(open_camera(sensor, lambda: clock.now())) as camera,
    ):
        if camera.recorded:
            clock = sortie.simulator_clock()  # since nothing else will be flown
        return sortie.fly(
            transport,
            clock,
            camera,
            arm=arm,
            synthetic=camera.recorded,
            threaded=True,
            audience=audience,
            replace=replace,
        )


def write_flight(sortie: Sortie, outcome: Outcome) -> dict[str, Any]:
    from overfly.flight.outputs import write_outputs

    extra = {"board": worst(sortie.heat)._asdict()} if sortie.heat else None
    return write_outputs(sortie.folder, sortie.surveyor, outcome, extra)


def hil_bench(url: str, out: Path | None) -> None:
    from overfly_hil.bench import MISSION, SOUND_ENDINGS, run_bench

    folder = _flight_folder(out)
    with flight_progress(parse_mission(MISSION).flight.budget_s, statuses=True) as audience:
        summary, measures = run_bench(url, folder, audience)
    _conclude(folder, summary)
    rows = [("how it ended", summary["end_reason"], "by itself", summary["end_reason"] in SOUND_ENDINGS)]
    for measure in measures:
        value = "none" if measure.value is None else f"{round(measure.value, 2):g} {measure.unit}"
        rows.append((measure.name, value, f"at most {measure.most:g} {measure.unit}", measure.passed))
    for name, value, limit, passed in rows:
        print(f"{name:<27} {value:<16} {limit:<16} {'pass' if passed else 'FAIL'}")
    if failed := [name for name, *_, passed in rows if not passed]:
        raise OverflyError(f"the bench failed on: {'; '.join(failed)}")
    print("The bench passed.")


def replay(flight: Path, out: Path | None, planner: str | None, model: Path | None, map_only: bool) -> None:
    from overfly_tools.replay import replay as replay_flight

    with announcing_compilation():
        again = replay_flight(flight, out, planner, model, map_only=map_only)
    plans = "" if map_only else f"; {again.identical_plans} of {again.plans} plans came out the same"
    print(f"Replayed {again.frames} frames{plans}.")
    print_result(again.summary)
    _publish(again.folder)
    if again.identical_plans < again.plans:
        raise OverflyError(
            "the map is rebuilt, but some plans differ: replay with the version of overfly that flew"
        )


def _flight_folder(out: Path | None) -> Path:
    out = out or next_folder(FLIGHTS)
    require_new_folder(out)
    return out


def _simulate(
    mission: Mission,
    world: "AnyWorld",
    folder: Path,
    seed: int,
    rig: "rigs.OpenRig | None" = None,
    resume: Path | None = None,
) -> Path | None:
    from overfly_hil.rigs import builtin
    from overfly_hil.simulation import simulate

    with flight_progress(mission.flight.budget_s) as audience:
        planner = find_planner(mission.planner)
        summary = simulate(
            mission,
            world,
            folder,
            seed=seed,
            planner=planner,
            rig=rig or builtin,
            resume=resume,
            audience=audience,
        )
    report = _conclude(folder, summary)
    raise_failure(planner)
    return report


def _conclude(folder: Path, summary: dict[str, Any]) -> Path | None:
    print_result(summary)
    if summary["end_reason"] == INTERRUPTED:
        print(f"flight: {folder}")
        raise KeyboardInterrupt
    report = _publish(folder)
    if summary.get("candidates"):
        print(f"Next, label its images: {next_command(folder)}")
    return report


def _publish(folder: Path) -> Path | None:
    """Name the folder, and write the report where that can be done."""
    print(f"flight: {folder}")
    if advice := missing_extra("ground", "A report"):
        print(f"{advice}, then overfly report {folder}")
        return None
    from overfly_tools.report import build_report

    gc.collect()  # the flight is held in cycles, and the report can use its memory
    report = build_report(folder)
    print(f"report: {report}")
    return report
