"""The hardware-in-the-loop bench: a short survey of a generated field, around a vehicle that simulates.

It asks whether this computer and this link keep up, so the timings are the wall clock's, and the frames are
as large as a real thermal camera's.
"""

import itertools
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from overfly.autopilot.link import COMPONENT
from overfly.autopilot.transport import Transport, open_transport
from overfly.autopilot.wire import Framer, mavlink
from overfly.flight.enquiry import simulator_home
from overfly.flight.sortie import NOBODY, Audience, Sortie
from overfly.mission.spec import parse_mission
from overfly_hil import rigs
from overfly_hil.generate import generate_world
from overfly_hil.simulation import simulate

AREA_M2 = 4000.0
MISSION = {
    "interest": {"highest_percent": 5},
    "sensor": {"fov_deg": 60, "pixels": [640, 512], "rate_hz": 5},
    "flight": {"altitude_m": [10, 40], "budget_s": 240},
}
SOUND_ENDINGS = ("survey complete", "budget", "battery")


class Measure(NamedTuple):
    name: str
    value: float | None  # None: it never happened, which fails
    most: float
    unit: str

    @property
    def passed(self) -> bool:
        return self.value is not None and self.value <= self.most


class Stopwatch:
    """A transport that times our heartbeats, and our uploads from the first word to PX4's answer."""

    def __init__(self) -> None:
        self.heartbeats_s: list[float] = []
        self.uploads_s: list[float] = []
        self._opened_s: float | None = None
        self._sent, self._received = Framer(), Framer()

    def around(self, transport: Transport) -> Transport:
        self._transport = transport
        return self

    def read(self, timeout_s: float) -> bytes:
        data = self._transport.read(timeout_s)
        if self._opened_s is not None and any(
            kind == mavlink.MAVLINK_MSG_ID_MISSION_ACK and message.target_component == COMPONENT
            for *_, kind, message in self._received.feed(data)
        ):
            self.uploads_s.append(time.monotonic() - self._opened_s)
            self._opened_s = None
        return data

    def write(self, data: bytes) -> None:
        for *_, kind, _ in self._sent.feed(data):
            if kind == mavlink.MAVLINK_MSG_ID_HEARTBEAT:
                self.heartbeats_s.append(time.monotonic())
            elif kind == mavlink.MAVLINK_MSG_ID_MISSION_COUNT and self._opened_s is None:
                self._opened_s, self._received = time.monotonic(), Framer()
            elif kind == mavlink.MAVLINK_MSG_ID_MISSION_ACK:
                self._opened_s = None  # given up
        self._transport.write(data)

    def close(self) -> None:
        self._transport.close()


def run_bench(url: str, out: Path, audience: Audience = NOBODY) -> tuple[dict[str, Any], list[Measure]]:
    """The flight's summary, and its measures. Raises OverflyError unless the vehicle says it simulates."""
    with closing(open_transport(url)) as transport:
        home = simulator_home(transport)
    mission = parse_mission({**MISSION, "field": {"home": {"lat": home.lat_deg, "lon": home.lon_deg}}})
    stopwatch = Stopwatch()

    @contextmanager
    def timed(sortie: Sortie) -> Iterator[rigs.Rig]:
        with rigs.connected(sortie, url, arm=True) as rig:
            yield replace(rig, transport=stopwatch.around(rig.transport))

    summary = simulate(mission, generate_world(0, AREA_M2, frame=home), out, rig=timed, audience=audience)
    return summary, measures(summary, stopwatch)


def measures(summary: dict[str, Any], stopwatch: Stopwatch) -> list[Measure]:
    counts = summary["counts"]
    lost = counts.get("frames_dropped", 0) + counts.get("frames_without_pose", 0)
    gaps_s = [later - earlier for earlier, later in itertools.pairwise(stopwatch.heartbeats_s)]
    return [
        Measure("fusing a frame, p99", summary["frame_ms"]["p99"], 100, "ms"),
        Measure("a replan, p99", summary["replan_ms"]["p99"], 1000, "ms"),
        Measure("slowest upload", max(stopwatch.uploads_s, default=None), 2, "s"),
        Measure("longest between heartbeats", max(gaps_s, default=None), 1.5, "s"),
        Measure("frames lost", 100 * lost / (lost + counts["frames"]) if counts["frames"] else None, 2, "%"),
        Measure("records lost", summary["records_lost"], 0, ""),
        Measure("hot ground missed", 100 * (1 - summary["simulation"]["inspected_share"]), 20, "%"),
    ]
