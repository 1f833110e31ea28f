"""Where slow work is done: on one thread beside the link, or at once, in a simulation that must repeat.

Jobs run in the order given, so the surveyor is used by one thread, and the journal has frames and plans in
the order in which they happened.
"""

import queue
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

import numpy as np
import shapely
from shapely import Geometry

from overfly.arrays import Floats
from overfly.flight.clearance import airspace_for_speed
from overfly.flight.recorder import Recorder
from overfly.flight.surveyor import Surveyor
from overfly.mission.airspace import Airspace
from overfly.mission.site import Site
from overfly.planners.base import Situation
from overfly.sensing.camera import Pixels, Pose

BACKLOG = 8  # jobs waiting, beyond which frames are dropped
CLOSE_S = 10.0

T = TypeVar("T")


class Timings:
    """Milliseconds, thinned evenly so that a long flight keeps no more than a short one."""

    def __init__(self, most: int = 8192) -> None:
        self.kept_ms: list[float] = []
        self._most, self._seen, self._every = most, 0, 1

    def add(self, elapsed_s: float) -> None:
        if self._seen % self._every == 0:
            self.kept_ms.append(elapsed_s * 1000)
        self._seen += 1
        if len(self.kept_ms) >= self._most:
            self.kept_ms, self._every = self.kept_ms[::2], self._every * 2


class Worker:
    def __init__(self, surveyor: Surveyor, site: Site, recorder: Recorder, *, threaded: bool) -> None:
        self._surveyor, self._site, self._recorder = surveyor, site, recorder
        self.notices = surveyor.notices
        self.frame_times, self.plan_times = Timings(), Timings()
        self.counts: Counter[str] = Counter(frames=0, frames_unusable=0)
        self.failures_in_a_row = 0  # of frames
        self._newest: tuple[Pixels, Pose, float] | None = None
        self._swapping = threading.Lock()
        if surveyor.classes:
            self.counts["frames_dropped"] = 0  # whoever calls `fuse` counts them
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        # A daemon, unlike an executor's threads, so that a planner that hangs cannot keep the program alive.
        self._thread = threading.Thread(target=self._run, name="worker", daemon=True) if threaded else None
        if self._thread:
            self._thread.start()

    def warm_up(self) -> Future[None]:
        def job() -> None:
            self._surveyor.warm_up()
            self._surveyor.motion.times(np.zeros((3, 3)))

        return self._submit(job)

    def begin(self, time_s: float, home_xy: tuple[float, float], fence: Geometry | None) -> Future[Airspace]:
        def job() -> Airspace:
            airspace, kept = airspace_for_speed(self._site, home_xy, fence, self._surveyor.motion.speed_mps)
            self._surveyor.begin(airspace)
            kept_wkb, own_wkb = (shapely.to_wkb(shape, hex=True) for shape in (kept, fence))
            self._recorder.note(
                time_s, "airspace", home_xy=home_xy, fence_wkb=kept_wkb, autopilot_fence_wkb=own_wkb
            )
            return airspace

        return self._submit(job)

    def save_mission(self, items: list[dict[str, Any]]) -> Future[None]:
        return self._submit(lambda: self._recorder.stored_mission(items))

    def plan(self, time_s: float, situation: Situation) -> Future[Floats]:
        def job() -> Floats:
            started_s = time.perf_counter()
            route = np.array(self._surveyor.plan(situation), dtype=float)
            self.plan_times.add(time.perf_counter() - started_s)
            route = route if route.size else np.empty((0, 3))
            self._recorder.plan(time_s, situation, route)
            return route

        return self._submit(job)

    def fuse(self, image: Pixels, pose: Pose, time_s: float) -> bool:
        """False if a frame was dropped, because the worker is behind.

        A network may be slower than the camera for a whole flight. So only its newest frame waits, and a plan
        is never behind more than that one and the one in hand.
        """
        frame = image, pose, time_s
        if self._surveyor.classes:
            with self._swapping:
                stale, self._newest = self._newest, frame
            if not stale:
                self._submit(self._fuse_newest)
            return not stale
        if self._jobs.qsize() >= BACKLOG:
            return False
        self._submit(lambda: self._fuse(*frame))
        return True

    def close(self) -> None:
        if self._thread:
            self._jobs.put(None)
            self._thread.join(CLOSE_S)

    def _fuse_newest(self) -> None:
        with self._swapping:
            frame, self._newest = self._newest, None
        assert frame
        self._fuse(*frame)

    def _fuse(self, image: Pixels, pose: Pose, time_s: float) -> None:
        started_s = time.perf_counter()
        try:
            if observation := self._surveyor.observe(image, pose, time_s):
                self._surveyor.fuse(observation)
                self.frame_times.add(time.perf_counter() - started_s)
                self._recorder.observation(observation, image, self._surveyor.worth(observation))
        except Exception as error:
            self.failures_in_a_row += 1
            if self.failures_in_a_row == 1:
                self._recorder.note(time_s, "fault", what="frame", error=repr(error))
        else:
            self.counts["frames" if observation else "frames_unusable"] += 1
            self.failures_in_a_row = 0

    def _submit(self, job: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()

        def run() -> None:
            try:
                future.set_result(job())
            except Exception as error:
                future.set_exception(error)

        if self._thread:
            self._jobs.put(run)
        else:
            run()
        return future

    def _run(self) -> None:
        while job := self._jobs.get():
            job()
