"""The last few seconds of a stream of telemetry, read at any moment between its samples."""

import bisect
import math
from collections import deque

MAX_GAP_S = 0.55  # across a longer gap a turn could hide

Triple = tuple[float, float, float]


class History:
    def __init__(self, *, angles: bool = False) -> None:
        self._angles = angles
        self._times_s: deque[float] = deque(maxlen=256)
        self._values: deque[Triple] = deque(maxlen=256)

    @property
    def newest_s(self) -> float:
        return self._times_s[-1] if self._times_s else -math.inf

    def add(self, time_s: float, value: Triple) -> bool:
        """False for a sample that is late, repeated or not a number."""
        if time_s <= self.newest_s or not math.isfinite(sum(value)):
            return False
        self._times_s.append(time_s)
        self._values.append(value)
        return True

    def at(self, time_s: float, beyond_s: float = 0.0) -> Triple | None:
        """Interpolated, or extrapolated up to `beyond_s` past the newest sample."""
        times_s = self._times_s
        if len(times_s) < 2 or not times_s[0] <= time_s <= times_s[-1] + beyond_s:
            return None
        after = min(max(bisect.bisect_left(times_s, time_s), 1), len(times_s) - 1)
        gap_s = times_s[after] - times_s[after - 1]
        if gap_s > MAX_GAP_S:
            return None
        share = (time_s - times_s[after - 1]) / gap_s
        a, b, c = (
            old + share * (math.remainder(new - old, math.tau) if self._angles else new - old)
            for old, new in zip(self._values[after - 1], self._values[after], strict=True)
        )
        return a, b, c
