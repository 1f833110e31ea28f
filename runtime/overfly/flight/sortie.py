"""One battery's flight, from an empty folder to a closed recording. Every command that flies comes here."""

import threading
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2

from overfly.autopilot.transport import Transport
from overfly.board_heat import Heat, watching_heat
from overfly.errors import OverflyError
from overfly.flight.budget import check_budget
from overfly.flight.clock import BootClock, Clock
from overfly.flight.folder import require_new_folder
from overfly.flight.loop import INTERRUPTED, Flight
from overfly.flight.outcome import NeverTookOff, Occupied, Outcome, Progress
from overfly.flight.preflight import Finding
from overfly.flight.recorder import Recorder
from overfly.flight.resume import restore, with_earlier_terrain
from overfly.flight.surveyor import Surveyor
from overfly.flight.worker import Worker
from overfly.mission.airspace import Airspace
from overfly.mission.site import Site
from overfly.mission.spec import Mission
from overfly.planners.base import Planner, Survey
from overfly.sensing.camera import FrameSource, Pose

OCCUPIED = "off: clear the stored mission to survey"
REFUSAL_READ_S = 5.0


@dataclass(frozen=True)
class Audience:
    on_progress: Callable[[Progress], None] | None = None
    on_findings: Callable[[list[Finding]], None] | None = None  # once, when the preflight list has decided
    on_provider: Callable[[str], None] | None = None  # at the start, if a network flies
    on_end: Callable[[], None] | None = None  # when the loop has stopped, and before the recording is closed


NOBODY = Audience()


class _Deferring(Recorder):
    """Will not save somebody else's mission, and what is not saved is never replaced."""

    _refusal_read: threading.Event | None = None

    def stored_mission(self, items: list[dict[str, Any]]) -> None:
        if items:
            self._refusal_read = threading.Event()
            self._refusal_read.wait(REFUSAL_READ_S)  # the upload may begin as soon as this returns

    @property
    def refused(self) -> bool:
        return self._refusal_read is not None

    @property
    def error(self) -> str | None:
        if self._refusal_read is None:
            return super().error
        self._refusal_read.set()
        return OCCUPIED


class Sortie:
    def __init__(
        self,
        mission: Mission,
        site: Site,
        out: Path | str,
        *,
        seed: int = 0,
        planner: Callable[[Survey], Planner] | None = None,
        resume: Path | None = None,
    ) -> None:
        """Refuses bad input, and writes nothing."""
        require_new_folder(out)
        site = with_earlier_terrain(site, resume) if resume else site
        cv2.setNumThreads(1)
        airspace = Airspace(site, likely_home_xy(site))  # refuses a field with no room to fly in
        check_budget(mission, site, airspace.home_xy)
        self.mission, self.site, self.folder, self.seed = mission, site, Path(out), seed
        self.surveyor = Surveyor(mission, site, seed=seed, planner=planner)
        if self.surveyor.labels:
            from overfly.flight.remap import start_from_maps  # with GDAL, which other flights load on landing

            if ignored := start_from_maps(self.surveyor):
                self.surveyor.notices.append(ignored)
        self.earlier = restore(self.surveyor, resume) if resume else None
        self.heat: list[Heat] = []  # the board's, through a threaded flight
        self._flight: Flight | None = None

    def simulator_clock(self) -> Clock:
        """It keeps to the wall's pace on the ground whenever questions are open, as after a reconnect.

        At a simulator's pace they would time out within a second, and no answer is a refusal.
        """
        flown = False

        def may_hurry() -> bool:
            nonlocal flown
            if self._flight is None:
                return False
            flown |= self._flight.armed
            return flown or bool(self._flight.briefing.findings)

        return BootClock(may_hurry=may_hurry)

    def aircraft_pose(self, time_s: float) -> Pose | None:
        return self._flight.aircraft_pose(time_s) if self._flight else None

    def stop(self, reason: str) -> None:
        """Have `fly` return, in the air or not."""
        assert self._flight
        self._flight.stop(reason)

    def fly(
        self,
        transport: Transport,
        clock: Clock,
        camera: FrameSource,
        *,
        arm: bool,
        synthetic: bool,
        threaded: bool,
        audience: Audience = NOBODY,
        replace: bool = True,
        make_worker: Callable[..., Worker] = Worker,
    ) -> Outcome:
        """Raises if the aircraft never took off, and then leaves no flight in the folder.

        Without `replace`, it refuses an aircraft that holds a mission other than its own.
        """
        on_findings = audience.on_findings
        if audience.on_provider and self.surveyor.provider:
            audience.on_provider(self.surveyor.provider)

        def tell_findings() -> None:
            nonlocal on_findings
            if on_findings and self._flight and self._flight.briefing.findings:
                on_findings(self._flight.briefing.findings)
                on_findings = None

        def on_progress(progress: Progress) -> None:
            if progress.state != "waiting":
                tell_findings()
            if audience.on_progress:
                audience.on_progress(progress)

        def note_heat(heat: Heat) -> None:
            self.heat.append(heat)
            recorder.note(clock.now(), "heat", **heat._asdict())

        recorder = (Recorder if replace else _Deferring)(
            self.folder,
            self.mission,
            self.site,
            seed=self.seed,
            threaded=threaded,
            earlier=self.earlier,
            card=self.surveyor.card,
            prior=self.surveyor.prior,
        )
        try:
            self._flight = Flight(
                self.mission,
                self.site,
                self.surveyor,
                recorder,
                transport=transport,
                clock=clock,
                camera=camera,
                arm=arm,
                synthetic=synthetic,
                threaded=threaded,
                on_progress=on_progress,
                make_worker=make_worker,
            )
            with watching_heat(note_heat) if threaded else nullcontext():
                outcome = self._flight.run()
        except OverflyError:
            if isinstance(recorder, _Deferring) and recorder.refused:
                raise Occupied(OCCUPIED) from None
            raise
        finally:
            if audience.on_end:
                audience.on_end()
            recorder.discard()
            tell_findings()
        if outcome.takeoff_s is None:
            if outcome.end_reason == INTERRUPTED:
                raise KeyboardInterrupt
            raise NeverTookOff(f"the aircraft did not take off: {outcome.end_reason}")
        return outcome


def likely_home_xy(site: Site) -> tuple[float, float]:
    """Until the aircraft says where it is, it is taken to start from field.home, or else from a corner."""
    return site.home_xy or site.corner_xy()
