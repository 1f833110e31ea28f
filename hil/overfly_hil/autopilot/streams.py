"""When each message of the telemetry is sent. Every link has its own rates, which its other end may set."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from overfly_hil.autopilot.telemetry import LAYOUTS, PERIODS_MS, Telemetry, Values
from overfly_hil.autopilot.wire import Layout, Link, mav

FIXED_RATE = {mav.MAVLINK_MSG_ID_HEARTBEAT, mav.MAVLINK_MSG_ID_MISSION_CURRENT}
SHORTEST_PERIOD_MS = 8


@dataclass
class Stream:
    layout: Layout
    values: Callable[[int], Values]
    default_ms: int | None
    period_ms: int = 0
    due_ms: float = math.inf


class Streams:
    """One link's schedule."""

    def __init__(self, telemetry: Telemetry, link: Link, time_ms: int, shortest_default_ms: int = 0) -> None:
        self._link = link
        self._streams = {}
        for name, period_ms in PERIODS_MS.items():
            default_ms = period_ms and max(period_ms, shortest_default_ms)
            self._streams[LAYOUTS[name].id] = Stream(
                LAYOUTS[name], getattr(telemetry, name.lower()), default_ms
            )
            self._schedule(self._streams[LAYOUTS[name].id], default_ms, time_ms)

    def send_due(self, time_ms: int) -> None:
        for stream in self._streams.values():
            while stream.due_ms <= time_ms:
                if values := stream.values(int(stream.due_ms)):
                    self._link.send(stream.layout, *values)
                stream.due_ms += stream.period_ms

    def send_once(self, message_id: float, time_ms: int) -> bool:
        stream = self._streams.get(message_id)  # type: ignore[call-overload]
        if stream is None or not (values := stream.values(time_ms)):
            return False
        self._link.send(stream.layout, *values)
        return True

    def set_interval(self, message_id: float, interval_us: float, time_ms: int) -> bool:
        """Below zero is off, and zero the default. PX4's other streams are accepted, and stay silent."""
        stream = self._streams.get(message_id)  # type: ignore[call-overload]
        if message_id in FIXED_RATE or not math.isfinite(interval_us):
            return False
        if stream is None:
            return message_id in mav.mavlink_map and message_id != mav.MAVLINK_MSG_ID_FENCE_STATUS
        period_ms = (
            max(round(interval_us / 1000), SHORTEST_PERIOD_MS) if interval_us > 0 else stream.default_ms
        )
        self._schedule(stream, None if interval_us < 0 else period_ms, time_ms)
        return True

    @staticmethod
    def _schedule(stream: Stream, period_ms: int | None, time_ms: int) -> None:
        # On multiples of the period, most samples fall on a tick and need no interpolation.
        stream.period_ms = period_ms or 0
        stream.due_ms = (time_ms // period_ms + 1) * period_ms if period_ms else math.inf
