"""Runs a built-in autopilot against the wall clock, on a loopback UDP port or on a pty.

Like PX4's simulator, it does not make up for time lost on a busy machine.
"""

import os
import select
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from overfly.errors import InputError
from overfly_hil.autopilot.builtin import BuiltinAutopilot

POLL_S = 0.005
LONGEST_STEP_S = 0.3
DATAGRAM_BYTES = 60_000


class Server:
    """Hold `lock` to touch the autopilot while it is served."""

    def __init__(
        self, autopilot: BuiltinAutopilot, descriptor: int, speed: float, paused: Callable[[], bool]
    ) -> None:
        self.autopilot = autopilot
        self.lock = threading.Lock()
        self.stopping = threading.Event()
        self._descriptor, self._speed, self._paused = descriptor, speed, paused

    def run(self) -> None:
        to_s, wall_s = self.autopilot.time_s, time.monotonic()
        while not self.stopping.is_set():
            data = self._read()
            before_s, wall_s = wall_s, time.monotonic()
            to_s += 0.0 if self._paused() else min((wall_s - before_s) * self._speed, LONGEST_STEP_S)
            with self.lock:
                sent = self.autopilot.advance(to_s)
                self.autopilot.receive(data)
                sent += self.autopilot.advance(self.autopilot.time_s)
            # As on a real link, what nobody is there to take is lost.
            with suppress(OSError):
                for start in range(0, len(sent), DATAGRAM_BYTES):
                    os.write(self._descriptor, sent[start : start + DATAGRAM_BYTES])

    def _read(self) -> bytes:
        if select.select([self._descriptor], [], [], POLL_S)[0]:
            with suppress(OSError):
                return os.read(self._descriptor, 65_536)
            self.stopping.wait(POLL_S)
        return b""


@contextmanager
def serve(
    autopilot: BuiltinAutopilot,
    link: str | int,
    speed: float = 1.0,
    paused: Callable[[], bool] = lambda: False,
) -> Iterator[Server]:
    """`link` is the companion's own `udpin:127.0.0.1:PORT`, or an open descriptor such as a pty's master.

    The autopilot's time stands still while `paused`.
    """
    with ExitStack() as stack:
        if isinstance(link, str):
            address, _, port = link.rpartition(":")
            if (
                address not in ("udpin:127.0.0.1", "udp:127.0.0.1")
                or not port.isdecimal()
                or int(port) > 65_535
            ):
                raise InputError(f"The built-in autopilot cannot serve {link}: give udpin:127.0.0.1:PORT.")
            udp = stack.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
            udp.connect(("127.0.0.1", int(port)))
            link = udp.fileno()
        os.set_blocking(link, False)
        server = Server(autopilot, link, speed, paused)
        thread = threading.Thread(target=server.run, name="built-in autopilot", daemon=True)
        thread.start()
        try:
            yield server
        finally:
            server.stopping.set()
            thread.join()
