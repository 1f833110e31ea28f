"""A survey on a virtual clock: the real flight loop, with the built-in autopilot and a simulated camera.

Only the camera and the score see the world. The same mission, world and seed give the same flight.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from overfly.errors import OverflyError
from overfly.flight.budget import check_budget
from overfly.flight.loop import Flight
from overfly.flight.outcome import Outcome, Progress
from overfly.flight.outputs import write_outputs
from overfly.flight.recorder import Recorder, require_new_folder
from overfly.flight.surveyor import Surveyor
from overfly.mission.airspace import Airspace
from overfly.mission.site import Site
from overfly.mission.spec import Mission
from overfly.planners.base import Planner, Survey
from overfly.sensing.camera import Pose
from overfly_hil import score
from overfly_hil.autopilot import BuiltinAutopilot
from overfly_hil.camera import USUAL, Imperfections, SimulatedCamera
from overfly_hil.reference import mow, true_pose
from overfly_hil.virtual import VirtualLink
from overfly_hil.world import World, site_for

INTERRUPTED = "interrupted"  # the end reason after Ctrl-C


def simulate(
    mission: Mission,
    world: World,
    out: Path | str,
    *,
    seed: int = 0,
    planner: Callable[[Survey], Planner] | None = None,
    imperfections: Imperfections = USUAL,
    on_progress: Callable[[Progress], None] | None = None,
) -> dict[str, Any]:
    """Fly, write the flight folder `out`, and give its summary. Bad input writes nothing."""
    require_new_folder(out)
    cv2.setNumThreads(1)
    site = site_for(mission, world)
    assert site.home_xy is not None
    airspace = Airspace(site, site.home_xy)
    check_budget(mission, site, site.home_xy)
    surveyor = Surveyor(mission, site, seed=seed, planner=planner)

    autopilot = BuiltinAutopilot(*site.frame.to_latlon(*site.home_xy), seed=seed)
    link = VirtualLink(autopilot)
    liftoff_s: float | None = None

    def pose_at(time_s: float) -> Pose:
        # Telemetry reports the take-off up to half a second late, which would flatter the survey.
        nonlocal liftoff_s
        if liftoff_s is None and not autopilot.landed:
            liftoff_s = autopilot.time_s - 1 / mission.sensor.rate_hz
        return true_pose(autopilot, site.frame, time_s)

    camera = SimulatedCamera(
        world,
        surveyor.camera,
        pose_at,
        rate_hz=mission.sensor.rate_hz,
        seed=seed,
        imperfections=replace(imperfections, delay_s=mission.sensor.delay_s),
    )
    recorder = Recorder(out, mission, site, seed=seed, threaded=False)
    try:
        outcome = Flight(
            mission,
            site,
            surveyor,
            recorder,
            transport=link,
            clock=link,
            camera=camera,
            arm=True,
            synthetic=True,
            threaded=False,
            on_progress=on_progress,
        ).run()
    finally:
        recorder.discard()
    require_takeoff(outcome)
    exposures = [(time_s - (liftoff_s or 0.0), pose) for time_s, pose in camera.exposures]
    scores = score_flight(mission, world, site, surveyor, airspace, outcome, exposures)
    return write_outputs(out, surveyor, outcome, {"simulation": scores})


def require_takeoff(outcome: Outcome) -> None:
    if outcome.takeoff_s is None:
        if outcome.end_reason == INTERRUPTED:
            raise KeyboardInterrupt
        raise OverflyError(f"the aircraft did not take off: {outcome.end_reason}")


def score_flight(
    mission: Mission,
    world: World,
    site: Site,
    surveyor: Surveyor,
    airspace: Airspace,
    outcome: Outcome,
    exposures: list[tuple[float, Pose]],
) -> dict[str, Any]:
    """The "simulation" part of the summary. The exposures are timed from take-off."""
    task, truth = surveyor.task(airspace), world.cell_means(site.grid)
    interesting = score.truly_interesting(truth, site.inside, mission.interest)
    first_s = score.first_inspected_s(exposures, site.grid, task.camera, task.low_m)
    ours = score.Inspection.of(first_s, interesting)

    mowers, flown = mow(task, site, interesting, mission.sensor.rate_hz) if interesting.any() else ([], False)
    sides_s = [mower.t90_s for mower in mowers if mower.t90_s is not None]
    # A side that falls short of 90% is left out rather than counted against the lawnmower.
    mower_s = float(np.mean(sides_s)) if sides_s else None
    mowed_s = max((mower.last_s for mower in mowers), default=0.0)

    mean, std = surveyor.estimate()
    within_2_sigma, rmse = score.calibration(mean, std, truth)
    return {
        "world": world.name,
        "interesting_m2": round(np.count_nonzero(interesting) * site.grid.cell_m**2, 2),
        "t90_s": ours.t90_s,
        "inspected_share": float(ours.share(outcome.flight_time_s)),
        "curve": score.curve([ours], outcome.flight_time_s),
        "within_2_sigma": within_2_sigma,
        "rmse": rmse,
        "map_shift_m": score.registration_m(mean, np.isfinite(surveyor.seen_from_m), site, world),
        "cell_m": site.grid.cell_m,
        "lawnmower": {
            "t90_s": mower_s,
            "t90_by_side_s": [mower.t90_s for mower in mowers],
            "flown": flown,
            "curve": score.curve(mowers, mowed_s) if mowers else [],
        },
        "speedup": mower_s / ours.t90_s if mower_s and ours.t90_s else None,
    }
