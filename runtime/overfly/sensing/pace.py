"""Holds a source to `sensor.rate_hz`.

Time is cut into slots, and each gives one frame. Waiting a period after each frame would lose the source's
own jitter every time, and so fall short of the rate.
"""


class Pace:
    def __init__(self, rate_hz: float) -> None:
        self._rate_hz = rate_hz
        self._slot: int | None = None  # in which the last frame was taken

    @property
    def begun(self) -> bool:
        return self._slot is not None

    def due(self, time_s: float) -> bool:
        return int(time_s * self._rate_hz) != self._slot

    def take(self, time_s: float) -> None:
        self._slot = int(time_s * self._rate_hz)
