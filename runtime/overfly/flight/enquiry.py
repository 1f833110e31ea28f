"""Asks a vehicle about itself, and leaves it as it was.

The preflight list comes from the flight's own `Briefing`. There is no supervisor here, so nothing can upload
or arm; and telemetry is asked for one message at a time, since a stream's rate would outlast us.
"""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from overfly.autopilot.items import FENCE, Item
from overfly.autopilot.link import Link
from overfly.autopilot.transfer import Download, Status
from overfly.autopilot.transport import Transport
from overfly.autopilot.wire import Framer, mavlink
from overfly.errors import OverflyError
from overfly.flight.briefing import Briefing
from overfly.flight.clock import MonotonicClock
from overfly.flight.loop import TICK_S
from overfly.flight.preflight import NOT_SIMULATING, Finding, Level
from overfly.flight.recorder import Recorder
from overfly.flight.surveyor import Surveyor
from overfly.flight.worker import Worker
from overfly.mission.geodesy import LocalFrame
from overfly.sensing.point_source import PointSource

FIRST_CONTACT_S = 10.0
PATIENCE_S = 45.0  # for a position, once the vehicle is heard
SETTLE_S = 1.5  # the list is made anew each second, and the first may come before the battery's report
READING_S = 5.0  # for a point sensor's first value; the slowest that can be flown sends this often
POLL_S = 0.5
POLLED = [
    getattr(mavlink, f"MAVLINK_MSG_ID_{name}")
    for name in ("ATTITUDE", "GLOBAL_POSITION_INT", "HOME_POSITION", "SYS_STATUS", "ESTIMATOR_STATUS")
]


class Preflight(NamedTuple):
    findings: list[Finding]
    simulating: bool
    unheard: bool  # a point sensor's value was listened for, and did not come
    values: list[str]  # the names of those that did come


def preflight(surveyor: Surveyor, transport: Transport, *, synthetic: bool, disk: Path) -> Preflight:
    """The list that a flight would make now, given a working camera. `disk` is where it would be recorded."""
    mission, site, clock = surveyor.mission, surveyor.site, MonotonicClock()
    link = Link(site.frame, clock.now)
    sensor, listening = mission.sensor, None
    if sensor.kind == "point" and sensor.source and not synthetic:
        listening = PointSource(sensor.source)
    free_mb = shutil.disk_usage(disk).free / 1e6
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(Recorder(scratch, mission, site, seed=0, threaded=False)) as recorder,
    ):
        worker = Worker(surveyor, site, recorder, threaded=False)
        briefing = Briefing(mission, site, link, worker, synthetic=synthetic, disk_free_mb=free_mb)
        undecided_s = clock.now()
        for _ in _listen(link, transport, clock):
            briefing.step(clock.now(), True)
            if listening:
                listening.hear(link.vehicle.payload.values)
                listening = None if listening.read(clock.now()) else listening
            if not (briefing.airspace or briefing.refusal):
                undecided_s = clock.now()
            elif clock.now() - undecided_s > (READING_S if listening else SETTLE_S):
                break
    found = briefing.findings
    if not found:
        raise OverflyError(
            briefing.refusal or "the autopilot does not answer: check that the link works in both directions"
        )
    if briefing.refusal and all(finding.level is not Level.REFUSAL for finding in found):
        found = [*found, Finding(Level.REFUSAL, "airspace", briefing.refusal)]
    return Preflight(
        found, link.vehicle.simulating, listening is not None, sorted(link.vehicle.payload.values)
    )


def simulator_home(transport: Transport) -> LocalFrame:
    """Where a simulated vehicle stands. Any other is refused, without waiting for it to find a position."""
    clock, framer = MonotonicClock(), Framer()
    link = Link(LocalFrame(0, 0), clock.now)
    for packets in _listen(link, transport, clock):
        if not link.connected:
            continue
        if not link.vehicle.simulating:
            if "SYS_AUTOSTART" in link.vehicle.parameters:
                raise OverflyError(NOT_SIMULATING)
            link.read_parameter("SYS_AUTOSTART")
            continue
        for system, _, kind, message in framer.feed(b"".join(packets)):
            if (system, kind) == (link.system, mavlink.MAVLINK_MSG_ID_HOME_POSITION):
                return LocalFrame(message.latitude / 1e7, message.longitude / 1e7)
    raise OverflyError(
        "the simulated vehicle has no position: see why in a ground station"
        if link.vehicle.simulating
        else NOT_SIMULATING
    )


def fence_items(transport: Transport) -> list[Item]:
    """The fence that is stored on the vehicle. It needs no position."""
    clock = MonotonicClock()
    link = Link(LocalFrame(0, 0), clock.now)
    download: Download | None = None
    for _ in _listen(link, transport, clock):
        # Not before its acknowledgement has gone out: until then, PX4 is busy for the next transfer.
        if download and download.status is Status.DONE and not link.outgoing:
            return download.items
        if link.connected and (download is None or download.status is Status.FAILED):
            download = link.download(FENCE)
    raise OverflyError(
        "the autopilot does not hand over its fence: check that the link works in both directions"
    )


def _listen(link: Link, transport: Transport, clock: MonotonicClock) -> Iterator[list[bytes]]:
    """Keeps the link going, and gives the packets of each read, until patience runs out."""
    link.sets_rates = False
    until_s, polled_s, heard = clock.now() + FIRST_CONTACT_S, clock.now(), False
    while clock.now() < until_s:
        packets = link.receive(transport.read(TICK_S))
        link.tick()
        if link.connected and not heard:
            until_s, heard = clock.now() + PATIENCE_S, True
        if link.connected and clock.now() - polled_s > POLL_S:
            polled_s = clock.now()
            for kind in POLLED:
                link.request_message(kind)
        yield packets
        while link.outgoing:
            transport.write(link.outgoing.pop(0))
    if not heard:
        raise OverflyError(link.silence)
