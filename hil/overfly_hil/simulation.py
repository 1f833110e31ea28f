"""A survey of a world: the real flight loop, with a simulated aircraft and a simulated camera.

Only the camera and the score see the world. With the built-in autopilot, the same mission, world and seed
give the same flight.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from overfly.flight.outcome import Progress
from overfly.flight.outputs import write_outputs
from overfly.flight.sortie import NOBODY, Audience, Sortie, likely_home_xy
from overfly.flight.surveyor import Surveyor
from overfly.mission.spec import Mission
from overfly.planners.base import Planner, Survey
from overfly.sensing.camera import Pose
from overfly_hil import rigs
from overfly_hil.camera import USUAL, Imperfections, sensor_for
from overfly_hil.exposures import exposures_of
from overfly_hil.flight_score import interesting_cells, score_flight
from overfly_hil.ground import least_clearance_m, over
from overfly_hil.reference import true_pose
from overfly_hil.score import first_inspected_s
from overfly_hil.worlds import AnyWorld, site_on

TAKEOFF_LAG_S = 0.5  # telemetry reports a take-off up to this late, which would flatter the survey


class _FinishLine:
    def __init__(self, surveyor: Surveyor, world: AnyWorld, share: float) -> None:
        self._surveyor, self._interesting = surveyor, interesting_cells(surveyor, world)
        self._low_m = surveyor.mission.flight.altitude_m[0]
        self._inspected = np.zeros(np.count_nonzero(self._interesting), bool)
        self._needed, self._counted = max(share * len(self._inspected), 1), 0

    def crossed(self, looks: list[tuple[float, Pose]]) -> bool:
        surveyor, new = self._surveyor, looks[self._counted :]
        first_s = first_inspected_s(new, surveyor.site.grid, surveyor.camera, self._low_m)
        self._inspected |= np.isfinite(first_s[self._interesting])
        self._counted = len(looks)
        return bool(self._inspected.sum() >= self._needed)


def simulate(
    mission: Mission,
    world: AnyWorld,
    out: Path | str,
    *,
    seed: int = 0,
    planner: Callable[[Survey], Planner] | None = None,
    imperfections: Imperfections = USUAL,
    rig: rigs.OpenRig = rigs.builtin,
    resume: Path | None = None,
    audience: Audience = NOBODY,
    until_share: float | None = None,
) -> dict[str, Any]:
    """Fly, write the flight folder `out`, and give its summary. Bad input writes nothing.

    With `until_share`, the flight is stopped once that much of the true interest is inspected.
    """
    sortie = Sortie(mission, site_on(mission, world), out, seed=seed, planner=planner, resume=resume)
    earlier = exposures_of(sortie.earlier)
    liftoff_s: float | None = None
    home_xy = likely_home_xy(sortie.site)
    finish = _FinishLine(sortie.surveyor, world, until_share) if until_share else None

    def pose_at(time_s: float) -> Pose | None:
        pose = above_home(time_s)
        return over(ground, home_xy, pose) if ground and pose else pose

    def above_home(time_s: float) -> Pose | None:
        nonlocal liftoff_s
        if (autopilot := aircraft.autopilot) is None:
            return sortie.aircraft_pose(time_s)
        if liftoff_s is None and not autopilot.landed:
            liftoff_s = autopilot.time_s - 1 / mission.sensor.rate_hz
        return true_pose(autopilot, sortie.site.frame, time_s)

    def on_progress(progress: Progress) -> None:
        if audience.on_progress:
            audience.on_progress(progress)
        aircraft.check()
        if finish and finish.crossed(camera.exposures):
            sortie.stop("inspected enough")

    simulated, optics = sensor_for(mission)
    camera = simulated(
        world,
        optics,
        pose_at,
        rate_hz=mission.sensor.rate_hz,
        seed=seed,
        imperfections=replace(imperfections, delay_s=mission.sensor.delay_s),
    )
    with rig(sortie) as aircraft:
        ground = aircraft.ground or rigs.terrain_of(sortie)
        outcome = sortie.fly(
            aircraft.transport,
            aircraft.clock,
            camera,
            arm=aircraft.arm,
            synthetic=True,
            threaded=aircraft.autopilot is None,
            audience=replace(audience, on_progress=on_progress),
        )
    assert outcome.takeoff_s is not None
    start_s = outcome.takeoff_s - TAKEOFF_LAG_S if liftoff_s is None else liftoff_s
    exposures = earlier.then(camera.exposures, start_s, outcome.flight_time_s)
    exposures.save(sortie.folder)
    scores = score_flight(sortie, world, exposures)
    if ground:
        scores["clearance_m"] = least_clearance_m(exposures.looks, home_xy)
    return write_outputs(out, sortie.surveyor, outcome, {"simulation": scores})
