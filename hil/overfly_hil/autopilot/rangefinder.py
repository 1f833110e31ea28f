"""A laser rangefinder that is fixed to the aircraft, and so tilts with it."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random

from overfly.sensing.camera import Pose
from overfly_hil.autopilot.airframe import Sample


@dataclass(frozen=True)
class Rangefinder:
    reach_m: float = 40.0
    nearest_m: float = 0.1
    noise_m: float = 0.03
    spoil: Callable[[float], float] | None = None  # from a reading to what is reported

    def read(self, at: Sample, ground_m: Callable[[float, float], float]) -> float:
        """Out of range, it reports its reach."""
        east, north, up = Pose(0.0, 0.0, 0.0, *at[6:]).rotation()[:, 2].tolist()
        range_m = 0.0
        for _ in range(3):
            range_m = (at.z_m - ground_m(at.x_m + east * range_m, at.y_m + north * range_m)) / max(-up, 0.1)
        # Seeded by the height, so that it repeats with no state to share between flights.
        range_m += Random(at.z_m).gauss(0.0, self.noise_m)
        return min(max(self.spoil(range_m) if self.spoil else range_m, 0.0), self.reach_m)
