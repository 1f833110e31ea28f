"""The disk's side of recording. A card can stall for seconds or fill up, and neither may reach the flight.

Callers only add to a bounded backlog in memory, which one thread writes and syncs. A simulation has no
power cut to fear and no deadline to keep, so it writes the same backlog inline and unsynced.
"""

import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from overfly.files import sync_folder
from overfly.flight.folder import JOURNAL, TLOG
from overfly.flight.journal import Record

SYNC_PERIOD_S = 1.0
BACKLOG_BYTES = 48 << 20
INLINE_BYTES = 1 << 20


class Log:
    """An append-only file from which a failed write is taken back, so that later ones can be read."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("ab", buffering=0)

    def append(self, data: bytes, *, durable: bool) -> None:
        if not data:
            return
        start, rest = self._file.tell(), memoryview(data)
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError:
            self._file.truncate(start)
            self._file.seek(start)
            raise
        if durable:
            os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()


class _Batch(NamedTuple):
    packets: list[bytes]
    records: list[bytes]
    jobs: list[Callable[[], Record | None]]  # each writes a file, and may return a record that names it
    waiting: list[threading.Event]


class Writer:
    def __init__(self, folder: Path, *, threaded: bool) -> None:
        self.error: str | None = None
        self._journal, self._tlog = Log(folder / JOURNAL), Log(folder / TLOG)
        sync_folder(folder)
        self._lock = threading.Lock()
        self._batch, self._held_bytes, self._lost, self._closed = _Batch([], [], [], []), 0, 0, False
        self._unwritten = 0  # records that the disk has refused since it last took any
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._run, name="recorder", daemon=True) if threaded else None
        if self._thread:
            self._thread.start()

    def packet(self, data: bytes) -> None:
        with self._lock:
            if self._admit(len(data)):
                self._batch.packets.append(data)

    def record(self, record: Record) -> None:
        data = record.to_bytes()
        with self._lock:
            if self._admit(len(data)):
                self._batch.records.append(data)
            else:
                self._lost += 1

    def job(self, job: Callable[[], Record | None], size_bytes: int) -> None:
        with self._lock:
            if self._admit(size_bytes):
                self._batch.jobs.append(job)

    def fail(self, reason: str) -> None:
        """The first reason stays: the later ones are mostly its consequences."""
        self.error = self.error or reason

    def flush(self, timeout_s: float) -> None:
        done = threading.Event()
        with self._lock:
            if self._closed:
                return
            self._batch.waiting.append(done)
            if not self._thread:
                self._write(*self._take())
        self._wake.set()
        if not done.wait(timeout_s):
            self.fail("the disk has stalled")

    def close(self, timeout_s: float) -> None:
        with self._lock:
            if self._closed:
                return
            self._closed = True
            if not self._thread:
                self._write(*self._take(), last=True)
                return
        self._wake.set()
        self._thread.join(timeout_s)
        if self._thread.is_alive():
            self.fail("the disk has stalled")

    def _admit(self, size_bytes: int) -> bool:
        if self._closed:
            return False
        if not self._thread and self._held_bytes > INLINE_BYTES:
            self._write(*self._take())
        if self._held_bytes > BACKLOG_BYTES:
            self.fail("the disk is too slow: part of the flight was not recorded")
            return False
        self._held_bytes += size_bytes
        return True

    def _take(self) -> tuple[_Batch, int]:
        taken = self._batch, self._lost
        self._batch, self._held_bytes, self._lost = _Batch([], [], [], []), 0, 0
        return taken

    def _run(self) -> None:
        last = False
        while not last:
            self._wake.wait(SYNC_PERIOD_S)
            self._wake.clear()
            with self._lock:
                taken, last = self._take(), self._closed
            self._write(*taken, last=last)

    def _write(self, batch: _Batch, lost: int, *, last: bool = False) -> None:
        durable = last or self._thread is not None
        records = _gap(self._unwritten) + batch.records + _gap(lost)
        if self._attempt(lambda: self._journal.append(b"".join(records), durable=durable)):
            self._unwritten = 0
        else:
            self._unwritten += len(batch.records) + lost
        self._attempt(lambda: self._tlog.append(b"".join(batch.packets), durable=durable))
        # Files come after the logs, which matter more, and before the records that name them.
        named: list[Record | None] = []
        for job in batch.jobs:
            self._attempt(lambda job=job: named.append(job()))
        self._attempt(
            lambda: self._journal.append(b"".join(r.to_bytes() for r in named if r), durable=durable)
        )
        if last:
            self._attempt(self._journal.close)
            self._attempt(self._tlog.close)
        for done in batch.waiting:
            done.set()

    def _attempt(self, action: Callable[..., None]) -> bool:
        try:
            action()
        except OSError as error:
            self.fail(f"cannot write to the disk: {error.strerror or error}")
        except Exception as error:
            self.fail(f"cannot record: {error!r}")
        else:
            return True
        return False


def _gap(lost: int) -> list[bytes]:
    return [Record("gap", 0.0, {"records": lost}).to_bytes()] if lost else []
