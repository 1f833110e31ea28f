"""What the flight loop costs, and what a survey loses on a slower computer.

The simulator's share, which is the autopilot and the rendering of frames, is taken out of the CPU time.

A slower computer is modelled on the virtual clock. Each frame and plan waits its turn, and takes a multiple
of its measured CPU time, while the link's own work, at the same multiple, goes first. So plans come late,
and frames are dropped, by the flight's own rules.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, TypeVar

from overfly.flight.outcome import Outcome
from overfly.flight.sortie import Sortie
from overfly.flight.worker import Worker
from overfly.mission.spec import Mission
from overfly_hil import rigs
from overfly_hil.simulation import simulate
from overfly_hil.worlds import AnyWorld

T = TypeVar("T")


class _Computer:
    """The one that a simulated flight runs on: `slowdown` times as slow as this one, or else instant."""

    def __init__(self, slowdown: float | None) -> None:
        self._slowdown = slowdown
        self._worker: _Queued | None = None
        self._simulator_s = self._charged_s = self._free_s = 0.0
        self.cpu_s = 0.0

    @contextmanager
    def rig(self, sortie: Any) -> Iterator[rigs.Rig]:
        def fly(link: Any, clock: Any, camera: Any, **options: Any) -> Outcome:
            receive = self._apart(link.read)

            def read(timeout_s: float) -> bytes:
                self._work(clock.now(), clock.now() + timeout_s)
                return receive(timeout_s)

            link.read, link.write, camera.read = read, self._apart(link.write), self._apart(camera.read)
            if self._slowdown:
                options["make_worker"] = self._make_worker
            sortie.surveyor.warm_up()
            started_s = self._charged_s = self._spent_s()
            outcome = Sortie.fly(sortie, link, clock, camera, **options)
            self.cpu_s = self._spent_s() - started_s
            return outcome

        sortie.fly = fly
        with rigs.builtin(sortie) as rig:
            yield rig

    def _make_worker(self, *arguments: Any, **options: Any) -> Worker:
        self._worker = _Queued(*arguments, **options)
        return self._worker

    def _spent_s(self) -> float:
        return time.process_time() - self._simulator_s

    def _apart(self, work: Callable[..., T]) -> Callable[..., T]:
        def apart(*arguments: Any) -> T:
            started_s = time.process_time()
            result = work(*arguments)
            self._simulator_s += time.process_time() - started_s
            return result

        return apart

    def _work(self, now_s: float, until_s: float) -> None:
        if not (self._worker and self._slowdown):
            return
        self._free_s = max(self._free_s, now_s)
        while True:
            before_s, self._charged_s = self._charged_s, self._spent_s()
            self._free_s += self._slowdown * (self._charged_s - before_s)
            if self._free_s > until_s or not self._worker.next_job():
                return


class _Queued(Worker):
    """It does a job only when told to, and hands over the result only when told to do the next."""

    _in_hand: tuple[Future[Any], Future[Any]] | None = None  # the result, and the promise of it

    def _submit(self, job: Callable[[], T]) -> Future[T]:
        promise: Future[T] = Future()

        def run() -> None:
            self._in_hand = Worker._submit(self, job), promise

        self._jobs.put(run)
        return promise

    def next_job(self) -> bool:
        if self._in_hand:
            (done, promise), self._in_hand = self._in_hand, None
            if error := done.exception():
                promise.set_exception(error)
            else:
                promise.set_result(done.result())
        if self._jobs.empty() or not (job := self._jobs.get()):
            return False
        job()
        return True


def fly(
    mission: Mission, world: AnyWorld, slowdown: float | None = None, until_share: float | None = None
) -> dict[str, Any]:
    """The flight's summary, with the share of a core that its loop used."""
    computer = _Computer(slowdown)
    with tempfile.TemporaryDirectory() as folder:
        summary = simulate(mission, world, folder, rig=computer.rig, until_share=until_share)
    return {**summary, "core_share": computer.cpu_s / summary["flight_time_s"]}
