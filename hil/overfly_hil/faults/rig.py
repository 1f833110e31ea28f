"""A flight on a virtual clock: the built-in autopilot, a link that can fail, a pilot, and the monitor."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from numba.core import event

from overfly.autopilot.items import MISSION, Item
from overfly.autopilot.vehicle import Mode
from overfly.autopilot.wire import Framer, Message, mavlink
from overfly.errors import OverflyError
from overfly.flight.outcome import Outcome
from overfly_hil.autopilot import BuiltinAutopilot
from overfly_hil.faults.companion import FRAME, Companion, NoiseCamera, Setup
from overfly_hil.faults.monitor import Monitor
from overfly_hil.faults.wire import Quality, Wire
from overfly_hil.ground import by_latlon
from overfly_hil.virtual import VirtualLink

OVERTIME_S = 400.0  # past the budget, a flight is taken never to end
PORT_BYTES = 4096  # what a serial port keeps for a program that does not read it
RESTART_HEIGHT_M = 5.0


class Killed(BaseException):
    """Stands for SIGKILL: nothing in overfly catches it."""


class Rig(VirtualLink):
    def __init__(self, folder: Path, setup: Setup) -> None:
        home, ground_m = FRAME.to_latlon(*setup.home_xy), by_latlon(setup.ground, FRAME)
        super().__init__(BuiltinAutopilot(*home, seed=setup.seed, ground_m=ground_m, **setup.autopilot))
        self.folder, self.setup = folder, setup
        self.monitor = Monitor(setup, self.autopilot)
        self.camera, self.quality = NoiseCamera(), Quality()
        self.sent: list[tuple[float, Message]] = []  # by overfly
        self.on_send: list[Callable[[Message], object]] = []
        self.running = False
        self._script: list[tuple[float, Callable[[], object]]] = []
        self._down, self._up = Wire(self.quality, setup.seed), Wire(self.quality, -setup.seed - 1)
        self._framer, self._ground = Framer(), mavlink.MAVLink(None, 255, 190)
        self._runs, self._frozen_s, self._restart_s = 0, -math.inf, math.inf

    @property
    def time_s(self) -> float:
        """Since take-off; 0 before it."""
        return 0.0 if self.monitor.takeoff_s is None else self.now() - self.monitor.takeoff_s

    @property
    def overdue(self) -> bool:
        return (self.time_s or self.now() / 2) > self.setup.budget_s + OVERTIME_S

    def after(self, delay_s: float, action: Callable[[], object]) -> None:
        """On the ground, the delay counts from take-off."""
        self._script = sorted([*self._script, (self.time_s + delay_s, action)], key=lambda entry: entry[0])

    def run(self) -> str:
        """Fly until the aircraft is down, with any restarts. Gives the last run's reason for ending."""
        while True:
            reason = "killed"
            try:
                with suppress(Killed):
                    reason = self.fly().end_reason
            except OverflyError as error:
                reason = f"refused: {error}"
            while not (self.autopilot.landed or self.overdue or self._may_restart()):
                self.step(0.2)
            if not self._may_restart():
                return reason
            self._restart_s = math.inf

    def fly(self, *, arm: bool = True) -> Outcome:
        """One run of overfly."""
        self.start(arm=arm)
        self.companion = Companion(self.setup, self.out)
        try:
            with event.install_listener("numba:compiler_lock", OnCompile(self._compiled)):
                return self.companion.fly(self, self, self.camera, arm=arm)
        finally:
            self.kill()

    def start(self, *, arm: bool = True) -> None:
        self._runs += 1
        self.out, self.running = self.folder / f"flight{self._runs}", True
        self.monitor.started(self.out, arm=arm)

    def kill(self, restart_after_s: float | None = None) -> None:
        self.running = False
        self.monitor.stopped()
        if restart_after_s is not None:
            self._restart_s = self.now() + restart_after_s

    def freeze(self, for_s: float) -> None:
        self._frozen_s = self.now() + for_s
        self.monitor.stopped()

    def read(self, timeout_s: float) -> bytes:
        arrived = self.step(timeout_s)
        while self.now() < self._frozen_s:
            later = self.step(0.1)
            arrived += later if sum(len(packet) for packet, _ in arrived) < PORT_BYTES else []
        if self.overdue:
            self.monitor.breaks(4, "the flight does not end")
        if self.overdue or not self.running:
            raise Killed
        return self.deliver(arrived)

    def step(self, timeout_s: float) -> list[tuple[bytes, bool]]:
        """Let time pass. Gives the packets that reach overfly's port, and whether each is intact."""
        self._pass_up()
        data = super().read(timeout_s)
        now_s = self.now()
        self._down.put(now_s, data)
        self.monitor.watch(contact=self.running and self.quality.plugged and now_s > self._frozen_s)
        while self._script and 0 < self.time_s >= self._script[0][0]:
            self._script.pop(0)[1]()
        return list(self._down.take(now_s))

    def deliver(self, arrived: list[tuple[bytes, bool]]) -> bytes:
        for packet, intact in arrived:
            if intact:
                self.monitor.heard(packet)
        return b"".join(packet for packet, _ in arrived)

    def write(self, data: bytes) -> None:
        for *_, message in self._framer.feed(data):
            self.sent.append((self.time_s, message))
            self.monitor.sent(message)
            for listener in list(self.on_send):
                listener(message)
            self._up.put(self.now(), bytes(message.get_msgbuf()))
        self._pass_up()

    def ground(self, message: Message) -> None:
        """From the pilot's ground station, whose own link never fails."""
        self.autopilot.receive(message.pack(self._ground))
        self.autopilot.ground_output()
        self.monitor.received(from_overfly=False)

    def command(self, command: int, *values: float) -> None:
        self.monitor.pilot_acts()
        self.ground(mavlink.MAVLink_command_long_message(1, 1, command, 0, *values, *[0] * (7 - len(values))))

    def select(self, mode: Mode) -> bool:
        self.command(mavlink.MAV_CMD_DO_SET_MODE, 1, *mode.value)
        return Mode.of(self.autopilot.mode) is mode

    def upload(self, items: Sequence[Item], kind: int = MISSION) -> None:
        self.ground(mavlink.MAVLink_mission_count_message(1, 1, len(items), kind))
        for seq, item in enumerate(items):
            self.ground(mavlink.MAVLink_mission_item_int_message(1, 1, seq, *item, kind))

    def miss_m(self, point: Sequence[float]) -> float:
        return float(np.linalg.norm(np.array(self.monitor.track)[:, 1:] - point, axis=1).min())

    def _pass_up(self) -> None:
        for packet, intact in self._up.take(self.now()):
            if intact:
                super().write(packet)
                self.monitor.received(from_overfly=True)

    def _may_restart(self) -> bool:
        due = self.now() >= self._restart_s and self.quality.plugged and not self.overdue
        return due and self.autopilot.armed and self.monitor.track[-1][3] > RESTART_HEIGHT_M

    def _compiled(self) -> None:
        if self._runs == 1 and self.autopilot.armed:
            self.monitor.breaks(6, "loaded a kernel in flight")


class OnCompile(event.Listener):
    def __init__(self, call: Callable[[], None]) -> None:
        self._call = call

    def on_start(self, _: event.Event) -> None:
        self._call()

    def on_end(self, _: event.Event) -> None:
        pass
