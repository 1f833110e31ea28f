"""A survey of a world: the real flight loop, with a simulated aircraft and a simulated camera.

Only the camera and the score see the world. With the built-in autopilot, the same mission, world and seed
give the same flight.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from overfly.arrays import Floats, Mask
from overfly.flight.outcome import Progress
from overfly.flight.outputs import write_outputs
from overfly.flight.recording import Recording
from overfly.flight.sortie import NOBODY, Audience, Sortie, likely_home_xy
from overfly.flight.surveyor import Surveyor
from overfly.mission.airspace import Airspace
from overfly.mission.spec import Mission
from overfly.planners.base import Planner, Survey
from overfly.sensing.camera import Pose
from overfly.sensing.footprint import mark_inspected
from overfly.sensing.observation import ClassObservation
from overfly_hil import rigs, score
from overfly_hil.camera import USUAL, Imperfections, sensor_for
from overfly_hil.class_score import class_scores, commonest_class
from overfly_hil.exposures import Exposures, exposures_of
from overfly_hil.ground import least_clearance_m, over
from overfly_hil.reference import mow, true_pose
from overfly_hil.scene_world import SceneWorld
from overfly_hil.world import World
from overfly_hil.worlds import AnyWorld, site_on

TAKEOFF_LAG_S = 0.5  # telemetry reports a take-off up to this late, which would flatter the survey


class _FinishLine:
    def __init__(self, surveyor: Surveyor, world: AnyWorld, share: float) -> None:
        self._surveyor, self._interesting = surveyor, interesting_cells(surveyor, world)
        self._needed = max(share * np.count_nonzero(self._interesting), 1)
        self._first_s, self._counted = np.full(self._interesting.shape, np.inf), 0

    def crossed(self, looks: list[tuple[float, Pose]]) -> bool:
        surveyor = self._surveyor
        low_m = surveyor.mission.flight.altitude_m[0]
        for time_s, pose in looks[self._counted :]:
            mark_inspected(self._first_s, surveyor.site.grid, surveyor.camera, pose, low_m, time_s)
        self._counted = len(looks)
        return bool(np.isfinite(self._first_s[self._interesting]).sum() >= self._needed)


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

    With `until_share`, the flight is interrupted once that much of the true interest is inspected.
    """
    sortie = Sortie(mission, site_on(mission, world), out, seed=seed, planner=planner, resume=resume)
    earlier = exposures_of(sortie.earlier)
    liftoff_s: float | None = None
    finish = _FinishLine(sortie.surveyor, world, until_share) if until_share else None

    def pose_at(time_s: float) -> Pose | None:
        pose, terrain = above_home(time_s), sortie.site.terrain
        ground = aircraft.ground or (terrain.height_m if terrain else None)
        return over(ground, likely_home_xy(sortie.site), pose) if ground and pose else pose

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
            raise KeyboardInterrupt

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
    if aircraft.ground or sortie.site.terrain:
        scores["clearance_m"] = least_clearance_m(exposures.looks, likely_home_xy(sortie.site))
    return write_outputs(out, sortie.surveyor, outcome, {"simulation": scores})


def score_flight(sortie: Sortie, world: AnyWorld, exposures: Exposures) -> dict[str, Any]:
    """The "simulation" part of the summary, for this flight and those that it resumes."""
    mission, site, surveyor = sortie.mission, sortie.site, sortie.surveyor
    if surveyor.labels:  # nothing is truly interesting, so there is no race
        assert isinstance(world, SceneWorld)
        return {
            "world": world.name,
            "flown_s": round(exposures.flown_s, 2),
            **_of_classes(sortie, world),
            "rmse": None,
            "cell_m": site.grid.cell_m,
        }
    homes = (record.fields["home_xy"] for record in Recording(sortie.folder).records("airspace"))
    x_m, y_m = next(homes, likely_home_xy(site))
    airspace = Airspace(site, (x_m, y_m))
    task = surveyor.task(airspace)
    interesting = interesting_cells(surveyor, world)
    of_map = _of_values(sortie, world) if isinstance(world, World) else _of_classes(sortie, world)
    first_s = score.first_inspected_s(exposures.looks, site.grid, task.camera, task.low_m)
    ours = score.Inspection.of(first_s, interesting)

    mowers, flown = mow(task, site, interesting, mission.sensor.rate_hz) if interesting.any() else ([], False)
    sides_s = [mower.t90_s for mower in mowers if mower.t90_s is not None]
    # A side that falls short of 90% is left out rather than counted against the lawnmower.
    mower_s = float(np.mean(sides_s)) if sides_s else None
    mowed_s = max((mower.last_s for mower in mowers), default=0.0)

    return {
        "world": world.name,
        "interesting_m2": round(np.count_nonzero(interesting) * site.grid.cell_m**2, 2),
        "flown_s": round(exposures.flown_s, 2),
        "t90_s": ours.t90_s,
        "inspected_share": float(ours.share(exposures.flown_s)),
        "curve": score.curve([ours], exposures.flown_s),
        **of_map,
        "cell_m": site.grid.cell_m,
        "lawnmower": {
            "t90_s": mower_s,
            "t90_by_side_s": [mower.t90_s for mower in mowers],
            "flown": flown,
            "curve": score.curve(mowers, mowed_s) if mowers else [],
        },
        "speedup": mower_s / ours.t90_s if mower_s and ours.t90_s else None,
    }


def interesting_cells(surveyor: Surveyor, world: AnyWorld) -> Mask:
    """[grid]: the truth, for scoring. No planner is shown it."""
    site, interest = surveyor.site, surveyor.mission.interest
    if isinstance(world, World):
        return score.truly_interesting(world.cell_means(site.grid), site.inside, interest)
    return site.inside & (_true_classes(surveyor, world)[0] >= interest.cover_share)


def _true_classes(surveyor: Surveyor, world: SceneWorld) -> tuple[Floats, Any]:
    """Of each cell: the share that the wanted classes cover, and the commonest class."""
    assert surveyor.classes
    shares, indices = world.class_shares(surveyor.site.grid), world.indices(surveyor.classes)
    wanted = np.compress(surveyor.mission.interest.wanted(surveyor.classes), indices)
    return shares[wanted].sum(axis=0), commonest_class(shares, indices)


def _of_values(sortie: Sortie, world: World) -> dict[str, Any]:
    site, surveyor = sortie.site, sortie.surveyor
    truth, (mean, std) = world.cell_means(site.grid), surveyor.estimate()
    within_2_sigma, rmse = score.calibration(mean, std, truth)
    return {
        "within_2_sigma": within_2_sigma,
        "rmse": rmse,
        "map_shift_m": score.registration_m(mean, np.isfinite(surveyor.seen_from_m), site, world),
    }


def _of_classes(sortie: Sortie, world: SceneWorld) -> dict[str, Any]:
    site, surveyor = sortie.site, sortie.surveyor
    assert surveyor.classes
    cover, truth = _true_classes(surveyor, world)
    records = Recording(sortie.folder).records("observation")
    looks = (ClassObservation.from_bytes(record.data) for record in records)
    mapped = surveyor.estimate()[0]
    return {
        "within_2_sigma": None,
        "rmse": score.calibration(surveyor.cover(), np.zeros_like(cover), cover)[1],
        **class_scores(mapped, looks, truth, site.inside, surveyor.classes, site.grid.cell_m),
    }
