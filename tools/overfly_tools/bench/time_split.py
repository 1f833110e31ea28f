"""Where a simulated survey's time went, from take-off until 90% of the interest was inspected."""

from collections.abc import Sequence

import numpy as np

from overfly.arrays import Mask
from overfly.mission.grid import Grid
from overfly.sensing.camera import Camera, Pose
from overfly.sensing.footprint import INSPECTION_BAND
from overfly_hil.score import first_inspected_s

PARTS = ("high pass", "descent", "inspection", "transit", "corners")
DESCENDING_MPS = 0.5


def time_split(
    looks: Sequence[tuple[float, Pose]],
    grid: Grid,
    camera: Camera,
    interesting: Mask,
    low_m: float,
    speed_mps: float,
) -> dict[str, float]:
    """Seconds, by `PARTS`. `looks` end when the count does, and the take-off belongs to the high pass.

    Time at the lowest altitude is a corner's as far as the aircraft is below its speed. The rest inspects if
    new interest comes into view within half a footprint, and otherwise is transit.
    """
    times_s, places = np.array([time_s for time_s, _ in looks]), np.array([pose[:3] for _, pose in looks])
    first_s = first_inspected_s(looks, grid, camera, low_m)
    found_s = np.sort(first_s[interesting])
    reach_s = camera.footprint_m(low_m)[1] / 2 / speed_mps
    finding = np.searchsorted(found_s, times_s + reach_s) > np.searchsorted(found_s, times_s - reach_s)

    # Over a second either way, since the error of pose wanders from frame to frame.
    before, after = (
        np.column_stack([np.interp(times_s + shift_s, times_s, axis) for axis in places.T])
        for shift_s in (-1, 1)
    )
    velocity = (after - before) / 2
    moving = np.minimum(np.hypot(*velocity[:, :2].T) / speed_mps, 1.0)
    airborne = np.maximum.accumulate(places[:, 2] >= INSPECTION_BAND[0] * low_m)
    low = airborne & (places[:, 2] <= INSPECTION_BAND[1] * low_m)
    descending = ~low & (velocity[:, 2] < -DESCENDING_MPS)
    shares = (
        ~low & ~descending,
        descending,
        low * moving * finding,
        low * moving * ~finding,
        low * (1 - moving),
    )
    steps_s = np.diff(times_s, prepend=0.0)
    return {part: float(steps_s @ share) for part, share in zip(PARTS, shares, strict=True)}
