"""The flight's clock. It never jumps and never runs backwards, whatever the wall clock does."""

import time
from collections.abc import Callable
from typing import Protocol


class Clock(Protocol):
    def now(self) -> float:
        """Seconds since some moment before the flight."""


class MonotonicClock:
    def __init__(self) -> None:
        self._start_s = time.monotonic()

    def now(self) -> float:
        return time.monotonic() - self._start_s


class BootClock:
    """For a simulator that runs faster than real time: it follows the autopilot's time since boot.

    While the autopilot is silent it runs on at the wall's pace, so that time-outs still fall due.
    """

    PATIENCE_S = 0.5  # of the wall's: a simulator on a busy machine stalls, and its time with it

    def __init__(
        self, wall: Callable[[], float] = time.monotonic, may_hurry: Callable[[], bool] = lambda: True
    ) -> None:
        """It runs no faster than the wall's clock except while `may_hurry`."""
        self._wall, self._may_hurry = wall, may_hurry
        self._boot_s: float | None = None
        self._heard = (0.0, wall())  # our time and the wall's; one tuple, since other threads read it

    def now(self) -> float:
        now_s, wall_s = self._heard
        return now_s + max(0.0, self._wall() - wall_s - self.PATIENCE_S)

    def follow(self, boot_s: float) -> None:
        """Take the autopilot's newest time stamp. One that is earlier than the last means a reboot."""
        step_s = 0.0 if self._boot_s is None else boot_s - self._boot_s
        if not self._may_hurry():
            step_s = min(step_s, self._wall() - self._heard[1])
        self._heard = (max(self.now(), self._heard[0] + step_s), self._wall())
        self._boot_s = boot_s
