"""Faults that need a real process: overfly runs in one, with its threads, behind a pty at 57,600 baud.

Time is sped up, and waits while overfly has bytes to read, so that a busy machine breaks no rule. A link
thread that is stuck for longer than `PATIENCE_S` is not waited for, and its heartbeat is then missed.
"""

import fcntl
import json
import os
import resource
import select
import shutil
import signal
import subprocess
import sys
import termios
import time
import tty
from contextlib import suppress
from functools import partial
from pathlib import Path

from numba.core.caching import UserProvidedCacheLocator

import overfly
from overfly.flight.recording import Recording
from overfly_hil.autopilot.telemetry import BOOT_UNIX_S
from overfly_hil.faults.companion import Setup
from overfly_hil.faults.process import BAUD
from overfly_hil.faults.rig import Rig

SPEED = 50.0
WARM_UP_SPEED = 8.0
STEP_S = 0.1
PATIENCE_S = 2.0
LOSS_S = 2.0
MAIN = "import sys; from overfly_hil.faults.process import main; main(*sys.argv[1:])"


class LiveRig(Rig):
    def __init__(self, folder: Path, setup: Setup, name: str) -> None:
        super().__init__(folder, setup)
        self.quality.baud, self.speed, self._name = BAUD, SPEED, name
        self.stopped = False
        self._port: tuple[int, int] | None = None

    def run(self) -> str:
        environment = dict(os.environ, OPENBLAS_NUM_THREADS="1")
        if self._name == "kernel-cache-spoilt":
            environment["NUMBA_CACHE_DIR"] = str(_spoilt_cache(self.folder / "cache"))
        self.plug()
        self.start()
        command = [sys.executable, "-c", MAIN, str(self.folder / "port"), str(self.out), self._name]
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment, text=True) as self.process:
            try:
                assert self.process.stdout
                self.process.stdout.readline()  # it has opened the port
                self._serve()
                report = json.loads(self.process.communicate(timeout=60)[0] or "{}")
            finally:
                self.process.kill()
                self.unplug()
        if report.get("loaded_in_flight"):
            self.monitor.breaks(6, "loaded a kernel in flight")
        if self.monitor.track and not 0 < _last_packet_s(self.out) - BOOT_UNIX_S < self.now() + 60:
            self.monitor.breaks(6, "the log's times are not the autopilot's")
        return str(report.get("end_reason", "killed"))

    def plug(self) -> None:
        self._port = os.openpty()
        tty.setraw(self._port[1])
        os.set_blocking(self._port[0], False)
        (self.folder / "port").symlink_to(os.ttyname(self._port[1]))
        self.quality.plugged = True

    def unplug(self) -> None:
        (self.folder / "port").unlink(missing_ok=True)
        for descriptor in self._port or ():
            os.close(descriptor)
        self._port, self.quality.plugged = None, False
        self.monitor.stopped()

    def _serve(self) -> None:
        while self.process.poll() is None and not self.overdue:
            began_s = self.now()
            data = self.deliver(self.step(STEP_S))
            speed = self.speed if self.autopilot.mission else WARM_UP_SPEED
            self._exchange(data, (self.now() - began_s) / speed)
        self.kill()
        while not (self.autopilot.landed or self.overdue):
            self.step(STEP_S)

    def _exchange(self, data: bytes, wall_s: float) -> None:
        if not self._port:
            return time.sleep(wall_s)
        ours, theirs = self._port
        with suppress(BlockingIOError):
            os.write(ours, data)
        time.sleep(wall_s)
        until_s = time.monotonic() + PATIENCE_S
        while not self.stopped and self.autopilot.armed and time.monotonic() < until_s:
            if self.process.poll() is not None or not any(fcntl.ioctl(theirs, termios.FIONREAD, bytes(4))):
                break
            time.sleep(0.001)
        if select.select([ours], [], [], 0)[0]:
            self.write(os.read(ours, 65_536))
        return None


def unplug(rig: LiveRig) -> None:
    rig.unplug()
    rig.speed = 10.0
    rig.after(10, rig.plug)
    rig.after(10, partial(setattr, rig, "speed", SPEED))


def sigkill(rig: LiveRig) -> None:
    """After some seconds in real time, since the disk is synced by the wall's clock."""

    def kill() -> None:
        rig.process.kill()
        rig.process.wait()
        recording = Recording(rig.out)
        utc, last = next(recording.records("utc")), list(recording.records("position"))[-1]
        journal_s = utc.fields["unix_s"] + last.time_s - utc.time_s
        if (lost_s := BOOT_UNIX_S + rig.now() - min(journal_s, _last_packet_s(rig.out))) > LOSS_S:
            rig.monitor.breaks(6, f"a kill lost {lost_s:.1f} s of data")

    rig.speed = 1.0
    rig.after(LOSS_S + 0.3, kill)


def sigstop(rig: LiveRig) -> None:
    def send(number: int) -> None:
        rig.process.send_signal(number)
        rig.stopped = number == signal.SIGSTOP
        rig.freeze(10 * rig.stopped)

    send(signal.SIGSTOP)
    rig.after(10, partial(send, signal.SIGCONT))


def fill_disk(rig: LiveRig) -> None:
    """The kernel refuses every write from now on. Time slows until overfly has had to try one."""
    resource.prlimit(rig.process.pid, resource.RLIMIT_FSIZE, (1, 1))
    rig.speed = 5.0
    rig.after(8, partial(setattr, rig, "speed", SPEED))


def signal_fault(rig: LiveRig) -> None:
    """The process begins the fault that its scenario names."""
    rig.process.send_signal(signal.SIGUSR1)


def _last_packet_s(folder: Path) -> float:
    log, at, stamp_us = (folder / "flight.tlog").read_bytes(), 0, 0
    while at + 10 < len(log):
        stamp_us = int.from_bytes(log[at : at + 8], "big")
        at += 8 + log[at + 9] + 12
    return stamp_us / 1e6


def _spoilt_cache(folder: Path) -> Path:
    """A copy of the cache. Of two kernels that every flight loads, one's index is cut short, and the other's
    can be neither read nor written.
    """
    for cached in Path(overfly.__file__).parent.rglob("*.nb[ic]"):
        source = cached.parent.parent / "module.py"
        copy = folder / UserProvidedCacheLocator.get_suitable_cache_subpath(str(source)) / cached.name
        copy.parent.mkdir(parents=True, exist_ok=True)
        if cached.match("pooling.*.nbi"):
            copy.mkdir()
        elif cached.match("footprint.*.nbi"):
            copy.write_bytes(cached.read_bytes()[:40])
        else:
            shutil.copyfile(cached, copy)
    return folder
