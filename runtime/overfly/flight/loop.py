"""The one flight loop. A real flight and a simulated one differ only in the clock, camera and transport.

This thread alone reads and writes the link, and does nothing slow. It answers the mission protocol as packets
come, and ten times a second takes a frame and steps the supervisor.
"""

import shutil
import time
from collections.abc import Callable

from overfly.autopilot.link import Link
from overfly.autopilot.transport import Transport
from overfly.errors import OverflyError
from overfly.flight.briefing import Briefing
from overfly.flight.budget import Budget
from overfly.flight.clock import BootClock, Clock
from overfly.flight.frames import Frames
from overfly.flight.ground import Ground
from overfly.flight.guide import Guide
from overfly.flight.outcome import Outcome, Progress, Replaced
from overfly.flight.recorder import Recorder
from overfly.flight.states import State
from overfly.flight.supervisor import REPLACED, Supervisor
from overfly.flight.surveyor import Surveyor
from overfly.flight.voice import Voice
from overfly.flight.worker import Worker
from overfly.mission.site import Site
from overfly.mission.spec import Mission
from overfly.sensing.camera import FrameSource, Pose

INTERRUPTED = "interrupted"  # the end reason after Ctrl-C
TICK_S = 0.1
PROGRESS_TICKS = 5
UTC_WAIT_S = 6.0
RISE_STEP_M = 0.3


class Flight:
    def __init__(
        self,
        mission: Mission,
        site: Site,
        surveyor: Surveyor,
        recorder: Recorder,
        *,
        transport: Transport,
        clock: Clock,
        camera: FrameSource,
        arm: bool,
        synthetic: bool,
        threaded: bool,
        on_progress: Callable[[Progress], None] | None = None,
        make_worker: Callable[..., Worker] = Worker,
    ) -> None:
        """The caller closes the transport, the camera and the recorder."""
        self._transport, self._clock, self._recorder = transport, clock, recorder
        self._synthetic, self._on_progress = synthetic, on_progress
        self._link = link = Link(
            site.frame, clock.now, clock.follow if isinstance(clock, BootClock) else None
        )
        self._voice = voice = Voice(link, recorder)
        self._worker = worker = make_worker(surveyor, site, recorder, threaded=threaded)
        self._budget = Budget(surveyor.motion, mission.flight.budget_s)
        self._ground = ground = Ground(mission, site)
        self._frames = Frames(camera, mission, worker, voice, ground)
        disk_free_mb = shutil.disk_usage(recorder.folder).free / 1e6
        briefing = Briefing(mission, site, link, worker, synthetic=synthetic, disk_free_mb=disk_free_mb)
        self.briefing = briefing
        guide = Guide(link, worker, voice, site.frame)
        self._supervisor = Supervisor(mission, link, briefing, guide, self._budget, ground, voice, arm=arm)
        self._tlog = _Tlog(recorder, clock.now())
        self._ticks = 0
        self._stopped: str | None = None
        self._home_amsl_m = self._rise_m = 0.0
        if exposure := getattr(camera, "exposure", None):  # only a real camera has one
            recorder.note(clock.now(), "camera", exposure=exposure)

    @property
    def armed(self) -> bool:
        return self._link.vehicle.armed

    def aircraft_pose(self, time_s: float) -> Pose | None:
        pose = self._link.vehicle.pose(time_s, beyond_s=2 * TICK_S)
        return Pose(*pose) if pose else None

    def stop(self, reason: str) -> None:
        """Have `run` return, with that as its end reason. The mission on board brings the aircraft home."""
        self._stopped = reason

    def run(self) -> Outcome:
        """Until the aircraft is disarmed. Raises OverflyError if it refuses to fly."""
        supervisor, due_s = self._supervisor, self._clock.now()
        try:
            while supervisor.state is not State.DONE and not self._stopped:
                self._receive(max(due_s - self._clock.now(), 0.0))
                now_s = self._clock.now()
                if now_s >= due_s - 1e-6:
                    due_s = due_s + TICK_S if now_s - due_s < TICK_S else now_s + TICK_S
                    self._tick(now_s)
                self._send()
        except KeyboardInterrupt:
            self.stop(INTERRUPTED)
        finally:
            self._tlog.flush()
            self._worker.close()
        if supervisor.refusal:
            raise (Replaced if supervisor.refusal == REPLACED else OverflyError)(supervisor.refusal)
        if supervisor.landed_s is not None:
            self._recorder.note(supervisor.landed_s, "landed")
        return Outcome(
            self._stopped or supervisor.end_reason,
            self._budget.takeoff_s,
            self._flight_time_s(),
            self._worker.frame_times.kept_ms,
            self._worker.plan_times.kept_ms,
            {**self._worker.counts, **self._voice.counts},
        )

    def _receive(self, timeout_s: float) -> None:
        if data := self._transport.read(timeout_s):
            packets = self._link.receive(data)
            self._tlog.add(self._clock.now(), packets)

    def _send(self) -> None:
        packets, self._link.outgoing = self._link.outgoing, []
        for packet in packets:
            self._transport.write(packet)
        self._tlog.add(self._clock.now(), packets)

    def _tick(self, now_s: float) -> None:
        self._link.tick()
        vehicle = self._link.vehicle
        fault = self._recorder.error or ("camera failed" if self._frames.failed else None)
        if self._recorder.error and self._budget.takeoff_s is not None:
            fault = "cannot record"
        # A simulated camera may have nothing to show from the ground.
        self._supervisor.step(now_s, camera=self._synthetic or self._frames.found, fault=fault)
        self._send()
        self._frames.step(now_s, vehicle)

        self._tlog.keep_time(now_s, vehicle.utc_offset_s)
        if vehicle.home_xy and abs(vehicle.home_amsl_m - self._home_amsl_m) > 0.1:
            self._home_amsl_m = vehicle.home_amsl_m
            self._recorder.note(now_s, "home", alt_amsl_m=vehicle.home_amsl_m, xy=vehicle.home_xy)
        if self._ground.rise_m > self._rise_m + RISE_STEP_M:
            self._rise_m = self._ground.rise_m
            self._recorder.note(now_s, "ground", rise_m=round(self._rise_m, 1))
        self._ticks += 1
        if self._ticks % 2 == 0 and vehicle.armed and vehicle.located(now_s):
            time_s = vehicle.pose_s
            if pose := self.aircraft_pose(time_s):
                self._recorder.position(time_s, pose)
        if self._on_progress and self._ticks % PROGRESS_TICKS == 0:
            height_m = self._ground.above(vehicle.position)[2] if vehicle.position else 0.0
            state, frames = self._supervisor.state.name.lower(), self._worker.counts["frames"]
            self._on_progress(
                Progress(
                    self._flight_time_s(),
                    state,
                    height_m,
                    vehicle.battery_percent,
                    frames,
                    self._voice.latest,
                )
            )

    def _flight_time_s(self) -> float:
        takeoff_s, landed_s = self._budget.takeoff_s, self._supervisor.landed_s
        return 0.0 if takeoff_s is None else (landed_s or self._clock.now()) - takeoff_s


class _Tlog:
    """Stamps packets with the autopilot's UTC, read once and carried forward by the flight's clock.

    A board with no clock of its own starts with the wrong time, then jumps. Its time, as it was at the start,
    is used only until the autopilot has one; the first packets are held back in the hope of that.
    """

    def __init__(self, recorder: Recorder, now_s: float) -> None:
        self._recorder = recorder
        self._offset_s = time.time() - now_s
        self._trusted = False
        self._hold_until_s = now_s + UTC_WAIT_S
        self._held: list[tuple[float, list[bytes]]] | None = []

    def add(self, now_s: float, packets: list[bytes]) -> None:
        if self._held is not None:
            self._held.append((now_s, packets))
            return
        for packet in packets:
            self._recorder.packet(now_s + self._offset_s, packet)

    def keep_time(self, now_s: float, utc_offset_s: float | None) -> None:
        if not self._trusted and utc_offset_s is not None:
            self._trusted, self._offset_s = True, utc_offset_s
            self._recorder.note(now_s, "utc", unix_s=now_s + utc_offset_s)
        if self._trusted or now_s > self._hold_until_s:
            self.flush()

    def flush(self) -> None:
        held, self._held = self._held, None
        for time_s, packets in held or ():
            self.add(time_s, packets)
