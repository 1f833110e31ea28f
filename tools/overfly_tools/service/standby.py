"""The link between flights. It listens, and speaks to the pilot; nothing here can upload or arm."""

import math
import textwrap
import time
from collections.abc import Iterator
from contextlib import closing

from overfly.autopilot.link import Link
from overfly.autopilot.transport import Transport, open_transport
from overfly.autopilot.wire import mavlink
from overfly.errors import InputError, OverflyError
from overfly.flight.loop import TICK_S
from overfly.mission.geodesy import LocalFrame
from overfly_tools.service.manager import Manager

REOPEN_S = 1.0
SILENT_S = 5.0  # before the silence is logged
REPEAT_S = 120.0  # a ground station may have been switched on since
TIME_WAIT_S = 2.0  # once armed, when waiting costs the survey
LINE = 41  # of a ground station's 50 characters, after our name
LINES = 3


class Standby:
    def __init__(self, url: str, manager: Manager) -> None:
        self._url, self._manager = url, manager
        self.said, self._said_s = "", -math.inf
        self._news: list[tuple[str, bool]] = []

    def tell(self, text: str, *, warning: bool = False) -> None:
        """The pilot hears it when the autopilot is next heard, unless it has just been said."""
        self._manager.status(text)
        if text != self.said or time.monotonic() - self._said_s > REPEAT_S:
            self.said, self._said_s = text, time.monotonic()
            self._news = [*self._news[-1:], (text, warning)]

    def await_autopilot(self, *, timed: bool) -> float | None:
        """For ever. If `timed`, also for its Unix time, which it gives, and which comes with a GPS fix."""
        heard_s = None
        for link in self._listen():
            vehicle, now_s = link.vehicle, time.monotonic()
            if not timed:
                break
            if vehicle.utc_offset_s is not None:
                return now_s + vehicle.utc_offset_s
            link.request_message(mavlink.MAVLINK_MSG_ID_SYSTEM_TIME)
            heard_s = heard_s or now_s
            if now_s - heard_s > TIME_WAIT_S:
                if vehicle.armed or vehicle.home_xy:  # no time is coming
                    break
                self.tell("waiting for a position")
        return None

    def rest(self, most_s: float) -> None:
        """Or less, once the aircraft is armed, rebooted, or given another mission or fence."""
        until_s, before = time.monotonic() + most_s, None
        for link in self._listen(quiet_s=TIME_WAIT_S):
            vehicle = link.vehicle
            state = (vehicle.armed, link.reboots, vehicle.mission_id, vehicle.fence_id)
            if (time.monotonic() > until_s and not self._news) or before not in (None, state):
                return
            if vehicle.mission_id is not None:
                before = state

    def _listen(self, quiet_s: float = 0.0) -> Iterator[Link]:
        """Gives the link after each read, while the autopilot is heard.

        News waits up to `quiet_s` for the stored mission's id, so that the pilot's answer shows as a change.
        """
        with closing(self._open()) as transport:
            link = Link(LocalFrame(0, 0), time.monotonic)
            link.sets_rates = False
            heard_s = ticked_s = unheard_s = time.monotonic()
            while True:
                link.receive(transport.read(TICK_S))
                link.tick()
                if not link.connected:
                    unheard_s = time.monotonic()
                known = link.vehicle.mission_id is not None or time.monotonic() - unheard_s >= quiet_s
                while link.connected and known and self._news:
                    text, warning = self._news.pop(0)
                    for line in textwrap.wrap(text, LINE, max_lines=LINES, placeholder=" ..."):
                        link.say(f"overfly: {line}", warning=warning)
                while link.outgoing:
                    transport.write(link.outgoing.pop(0))
                now_s = time.monotonic()
                if now_s - ticked_s > TICK_S:
                    ticked_s = now_s
                    self._manager.tick()
                if link.connected:
                    heard_s = now_s
                    yield link
                elif now_s - heard_s > SILENT_S:
                    self._manager.status(f"waiting for the autopilot: {link.silence}")

    def _open(self) -> Transport:
        while True:
            self._manager.tick()
            try:
                return open_transport(self._url)
            except InputError:
                raise
            except OverflyError as error:
                self._manager.status(f"waiting for the autopilot: {error}")
                time.sleep(REOPEN_S)
