"""The process that `live` flies. It takes a port, a flight folder and the fault that SIGUSR1 begins."""

import json
import signal
import threading
import time
from contextlib import closing
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from numba.core import event

from overfly.arrays import Floats
from overfly.autopilot.transport import open_transport
from overfly.flight.clock import BootClock
from overfly.flight.outcome import Progress
from overfly_hil.faults.companion import Companion, NoiseCamera, Setup, fixed
from overfly_hil.faults.rig import OnCompile

BAUD = 57_600
ROUTE = [(50, 8, 10), (50, 40, 10), (10, 40, 10)]
SETUP = Setup(planner=fixed(ROUTE), budget_s=200, autopilot={"params": {"RTL_RETURN_ALT": 10}})
JUMP_S = 86_400


class _Driver:
    """Stands in for OpenCV's device. Once stalled, a read blocks."""

    def __init__(self) -> None:
        self.running = threading.Event()
        self.running.set()

    def read(self) -> tuple[bool, Any]:
        self.running.wait()
        time.sleep(0.01)
        return True, np.random.default_rng().integers(0, 255, (24, 32), np.uint8)

    def set(self, *_: object) -> None:
        """It has one size."""

    def get(self, _: object) -> int:
        return 0

    def release(self) -> None:
        """It holds nothing."""


def main(port: str, folder: str, fault: str) -> None:
    companion, clock, driver = Companion(SETUP, Path(folder), threaded=True), BootClock(), _Driver()
    flying, over = threading.Event(), threading.Event()
    loads_in_flight: list[bool] = []

    def hang() -> Floats:
        over.wait()
        return np.empty((0, 3))

    def begin_fault(*_: object) -> None:
        if fault == "planner-hangs":
            companion.surveyor.answer = hang
        elif fault == "camera-stalls":
            driver.running.clear()
        else:
            wall = time.time
            patch("time.time", lambda: wall() + JUMP_S).start()

    def follow(progress: Progress) -> None:
        if progress.flight_time_s:
            flying.set()
        if progress.state == "returning":
            over.set()

    camera: Any = NoiseCamera()
    if fault == "camera-stalls":
        from overfly.sensing.capture import open_camera

        with patch("cv2.VideoCapture", lambda source: driver):
            camera = open_camera(SETUP.mission.sensor, clock.now)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a pool's worker hands down that it is ignored
    signal.signal(signal.SIGUSR1, begin_fault)
    event.register("numba:compiler_lock", OnCompile(lambda: loads_in_flight.append(flying.is_set())))
    with closing(open_transport(f"{port},{BAUD}")) as transport:
        print(flush=True)
        outcome = companion.fly(transport, clock, camera, on_progress=follow)
    print(json.dumps({"end_reason": outcome.end_reason, "loaded_in_flight": any(loads_in_flight)}))
