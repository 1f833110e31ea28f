"""The built-in autopilot on a virtual clock: time passes only while the flight waits for bytes."""

from overfly_hil.autopilot import BuiltinAutopilot

ROUND_TRIP_S = 0.02


class VirtualLink:
    """Both the flight's `Transport` and its `Clock`."""

    def __init__(self, autopilot: BuiltinAutopilot) -> None:
        self.autopilot = autopilot
        self._now_s = autopilot.time_s
        self._asked = False

    def now(self) -> float:
        return self._now_s

    def read(self, timeout_s: float) -> bytes:
        """Comes back early after a write, as a real port would with the answer."""
        self._now_s += min(timeout_s, ROUND_TRIP_S) if self._asked else timeout_s
        self._asked = False
        return self.autopilot.advance(self._now_s)

    def write(self, data: bytes) -> None:
        self._asked = True
        self.autopilot.receive(data)

    def close(self) -> None:
        """There is nothing to release."""
