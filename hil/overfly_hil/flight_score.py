"""A simulated flight against its world: how right its map is, and how it fared beside the lawnmower."""

from typing import Any

import numpy as np

from overfly.arrays import Floats, Mask
from overfly.flight.recording import Recording
from overfly.flight.sortie import Sortie, likely_home_xy
from overfly.flight.surveyor import Surveyor
from overfly.mission.airspace import Airspace
from overfly.sensing.observation import ClassObservation
from overfly_hil import score
from overfly_hil.class_score import class_scores, commonest_class
from overfly_hil.exposures import Exposures
from overfly_hil.reference import mow
from overfly_hil.scene_world import SceneWorld
from overfly_hil.world import World
from overfly_hil.worlds import AnyWorld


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
        "inspected_share": float(ours.share(ours.last_s)),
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
