"""How good a survey was, judged against the world and from where the camera truly was."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from overfly.arrays import Floats, Mask
from overfly.mission.grid import Grid
from overfly.mission.site import Site
from overfly.mission.spec import Interest
from overfly.sensing.camera import Camera, Pose
from overfly.sensing.footprint import mark_inspected
from overfly_hil.world import World

CURVE_POINTS = 200
T90_SHARE = 0.9


def truly_interesting(truth: Floats, inside: Mask, interest: Interest) -> Mask:
    """[grid]: where the world, averaged over a cell, is past the threshold."""
    if interest.above is not None:
        return inside & (truth > interest.above)
    if interest.below is not None:
        return inside & (truth < interest.below)
    score = truth if interest.highest_percent is not None else -truth
    percent = interest.highest_percent or interest.lowest_percent or 0.0
    wanted = max(1, round(np.count_nonzero(inside) * percent / 100))
    cut = np.sort(score[inside])[-wanted]
    # Cells that tie at the cut, as in a clipped raster, cannot be told apart: they all count, or none does.
    beyond, with_ties = inside & (score > cut), inside & (score >= cut)
    return beyond if beyond.any() and wanted - beyond.sum() < with_ties.sum() - wanted else with_ties


def first_inspected_s(
    exposures: Iterable[tuple[float, Pose]], grid: Grid, camera: Camera, low_m: float
) -> Floats:
    """[grid]: when each cell was first inspected; inf for never."""
    first_s = np.full(grid.shape, np.inf)
    for time_s, pose in exposures:
        mark_inspected(first_s, grid, camera, pose, low_m, time_s)
    return first_s


@dataclass(frozen=True)
class Inspection:
    """When each truly interesting cell was inspected."""

    times_s: Floats  # sorted; inf for never

    @classmethod
    def of(cls, first_s: Floats, interesting: Mask) -> "Inspection":
        return cls(np.sort(first_s[interesting]))

    @property
    def t90_s(self) -> float | None:
        """None if 90% was never reached, or if nothing is interesting."""
        if len(self.times_s) == 0:
            return None
        time_s = float(self.times_s[math.ceil(T90_SHARE * len(self.times_s) - 1e-9) - 1])
        return time_s if math.isfinite(time_s) else None

    @property
    def last_s(self) -> float:
        return float(self.times_s[np.isfinite(self.times_s)].max(initial=0.0))

    def share(self, by_s: Floats | float) -> Floats:
        return np.searchsorted(self.times_s, by_s, side="right") / max(1, len(self.times_s))


def curve(inspections: list[Inspection], until_s: float) -> list[list[float]]:
    """[[seconds since take-off, share inspected], ...], as the mean over the flights."""
    times_s = np.linspace(0, until_s, CURVE_POINTS)
    share = np.mean([inspection.share(times_s) for inspection in inspections], axis=0)
    return np.column_stack([times_s.round(1), share.round(4)]).tolist()


def calibration(mean: Floats, std: Floats, truth: Floats) -> tuple[float | None, float | None]:
    """(the share of mapped cells within two stated standard deviations of the truth, the RMS error)."""
    mapped = np.isfinite(mean) & np.isfinite(truth)
    if not mapped.any():
        return None, None
    error = (mean - truth)[mapped].astype(float)
    return float(np.mean(np.abs(error) <= 2 * std[mapped])), float(np.sqrt(np.mean(error**2)))


def registration_m(mean: Floats, seen: Mask, site: Site, world: World) -> tuple[float, float] | None:
    """How far (east, north) the map lies from the world: the shift that fits the seen cells best.

    None where the ground is too plain to tell.
    """
    rows, columns = np.flatnonzero(seen.any(axis=1)), np.flatnonzero(seen.any(axis=0))
    if min(len(rows), len(columns)) < 3:
        return None
    window = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    mean, seen, cell_m = mean[window], seen[window], site.grid.cell_m
    west_m, south_m = site.grid.west_m + columns[0] * cell_m, site.grid.south_m + rows[0] * cell_m
    grid, shift_m = Grid(west_m, south_m, cell_m, *seen.shape), np.zeros(2)
    for _ in range(6):
        moved = replace(grid, west_m=grid.west_m - shift_m[0], south_m=grid.south_m - shift_m[1])
        truth = world.cell_means(moved).astype(float)
        north, east = np.gradient(truth, grid.cell_m)
        usable = seen & np.isfinite(mean + truth + north + east)
        slopes = np.column_stack([east[usable], north[usable]])
        step_m, _, rank, _ = np.linalg.lstsq(slopes, (truth - mean)[usable], rcond=None)
        if rank < 2:
            return None
        # Central differences understate the slope of fine texture, so a whole step can overshoot.
        shift_m += 0.6 * step_m
    return float(shift_m[0]), float(shift_m[1])
