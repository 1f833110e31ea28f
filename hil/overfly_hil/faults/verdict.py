"""What came of one fault flight."""

import math
from dataclasses import dataclass

from overfly_hil.faults.rig import Rig


@dataclass(frozen=True)
class Verdict:
    name: str
    seed: int
    faults: tuple[str, ...]
    end_reason: str
    flight_s: float
    room_m: float | None  # the least that was left to the airspace's limit, while overfly answered for it
    band_room_m: float | None  # likewise to the band's ends; a metre beyond them is allowed
    failures: tuple[str, ...]  # broken rules, and outcomes other than the expected one
    clearance_share: float | None = None  # over uneven ground: the least, as a share of the lowest altitude

    @property
    def passed(self) -> bool:
        return not self.failures


def judge(name: str, rig: Rig, faults: list[str], end_reason: str, surprises: list[str]) -> Verdict:
    monitor = rig.monitor
    room_m, band_room_m = (
        round(m, 2) if m < math.inf else None for m in (monitor.room_m, monitor.band_room_m)
    )
    failures = (*monitor.finish(), *surprises)
    flight_s = round(monitor.flight_s, 1)
    share = round(monitor.clearance_m / rig.setup.band_m[0], 3) if monitor.clearance_m < math.inf else None
    return Verdict(
        name, rig.setup.seed, tuple(faults), end_reason, flight_s, room_m, band_room_m, failures, share
    )
