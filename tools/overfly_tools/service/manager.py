"""What passes between the service and systemd: its state, the watchdog, and the order to stop.

No thread feeds the watchdog, since it would go on while the loop hung. Slow work asks for more time instead.
"""

import os
import signal
import socket
import sys
from contextlib import suppress

from overfly.text import printable

SLOW_S = 1800  # enough for a small board to compile, or for TensorRT to build an engine


class Manager:
    """Outside systemd, it only logs, and takes Ctrl-C."""

    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._usual_us = os.environ.get("WATCHDOG_USEC")
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        self._slow = self._stopping = False
        self._status = ""
        self._handlers = {kind: signal.signal(kind, self._stop) for kind in (signal.SIGINT, signal.SIGTERM)}
        self._notify("READY=1")

    def tick(self) -> None:
        """From a live loop, between its steps: the one place where a stop is raised."""
        if self._stopping:
            raise KeyboardInterrupt
        if self._slow and self._usual_us:
            self._slow = not self._notify(f"WATCHDOG_USEC={self._usual_us}")
        self._notify("WATCHDOG=1")

    def slow_work(self) -> None:
        """It lasts until the next tick."""
        self._slow = True
        if self._usual_us:
            self._notify(f"WATCHDOG_USEC={SLOW_S * 10**6}")

    def status(self, text: str) -> None:
        text = printable(text)
        if text != self._status:
            self._status = text
            print(text, file=sys.stderr)
            self._notify(f"STATUS={text}")

    def close(self) -> None:
        self._notify("STOPPING=1")
        self._socket.close()
        for kind, handler in self._handlers.items():
            signal.signal(kind, handler)

    def _stop(self, *_: object) -> None:
        if self._stopping:
            raise KeyboardInterrupt
        self._stopping = True

    def _notify(self, message: str) -> bool:
        with suppress(OSError):  # nobody listens, or systemd is behind, which must not hold up the link
            return bool(self._address and self._socket.sendto(message.encode(), self._address))
        return False
