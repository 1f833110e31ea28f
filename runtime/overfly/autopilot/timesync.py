"""The autopilot's time since boot, on the flight's clock.

A message cannot arrive before it was stamped, nor a TIMESYNC be answered before it was asked. Each gives a
bound on the offset between the clocks, and the tightest bounds of the last few seconds are used, so a slow
round trip or a backlog of old packets changes nothing.
"""

import math
from collections import deque

ROUNDS = 6


class TimeSync:
    def __init__(self) -> None:
        self._rounds: deque[list[float]] = deque([[-math.inf, math.inf]], maxlen=ROUNDS)  # [lower, upper]
        self.offset_s = 0.0  # flight clock minus boot time

    def next_round(self) -> None:
        if self._rounds[-1][1] < math.inf:
            self._rounds.append([-math.inf, math.inf])
            self._update()

    def heard(self, boot_s: float, now_s: float) -> None:
        if now_s - boot_s < self._rounds[-1][1]:
            self._rounds[-1][1] = now_s - boot_s
            self._update()

    def answered(self, asked_s: float, boot_s: float, now_s: float) -> None:
        self._rounds[-1][0] = max(self._rounds[-1][0], asked_s - boot_s)
        self._rounds[-1][1] = min(self._rounds[-1][1], now_s - boot_s)
        self._update()

    def _update(self) -> None:
        lower = max(bounds[0] for bounds in self._rounds)
        upper = min(bounds[1] for bounds in self._rounds)
        self.offset_s = (lower + upper) / 2 if lower > -math.inf else upper
