"""Bytes to and from the autopilot, over a serial port, UDP or TCP.

Addresses are pymavlink's connection strings, but the ports are opened here: pymavlink's own connections
sleep and print while they reconnect, and raise when a serial adapter is unplugged. Once open, nothing here
raises, or waits for longer than it was asked to. What cannot be sent is dropped, as a radio would drop it.
"""

import contextlib
import select
import socket
import time
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from overfly.errors import InputError, OverflyError

DEFAULT_BAUD = 115200  # as in pymavlink
RETRY_S = 0.5
_EXAMPLES = "use udpin:0.0.0.0:14540, udpout:HOST:PORT, tcp:HOST:PORT or /dev/ttyAMA0,921600"


class Transport(Protocol):
    def read(self, timeout_s: float) -> bytes:
        """Whatever has arrived, as soon as anything has; nothing after `timeout_s`."""

    def write(self, data: bytes) -> None: ...

    def close(self) -> None: ...


class _Port(Protocol):
    """One opening of a port. Raises OSError when it is broken."""

    def fileno(self) -> int: ...

    def take(self) -> bytes: ...

    def put(self, data: bytes) -> None: ...

    def close(self) -> None: ...


class _Socket:
    def __init__(self, kind: int) -> None:
        self._socket = socket.socket(socket.AF_INET, kind)
        self._socket.setblocking(False)

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._socket.close()


class _Udp(_Socket):
    """Listening, it answers everyone heard of late, since a ground station may share the port."""

    PEER_S = 10.0
    BUFFER_BYTES = 1 << 20  # Linux's default holds 256 packets, which a fast simulator sends in 50 ms

    def __init__(self, address: tuple[str, int], listen: bool) -> None:
        super().__init__(socket.SOCK_DGRAM)
        self._fixed = None if listen else address
        self._heard_s: dict[Any, float] = {}
        try:
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, self.BUFFER_BYTES)
            self._socket.bind(address if listen else ("", 0))
        except OSError:
            self.close()
            raise

    def take(self) -> bytes:
        chunks = []
        with contextlib.suppress(BlockingIOError):
            for _ in range(4000):
                data, peer = self._socket.recvfrom(65535)
                chunks.append(data)
                self._heard_s[peer] = time.monotonic()
        return b"".join(chunks)

    def put(self, data: bytes) -> None:
        since_s = max(self._heard_s.values(), default=0.0) - self.PEER_S
        self._heard_s = {peer: at_s for peer, at_s in self._heard_s.items() if at_s > since_s}
        for peer in [self._fixed] if self._fixed else self._heard_s:
            with contextlib.suppress(OSError):  # no route for now; the socket itself is sound
                self._socket.sendto(data, peer)


class _Tcp(_Socket):
    def __init__(self, address: tuple[str, int]) -> None:
        super().__init__(socket.SOCK_STREAM)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if hasattr(socket, "TCP_USER_TIMEOUT"):  # else a pulled cable goes unnoticed for minutes
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 5000)
        self._socket.connect_ex(address)  # a failure shows at the first read

    def take(self) -> bytes:
        if data := self._socket.recv(65535):
            return data
        raise ConnectionResetError

    def put(self, data: bytes) -> None:
        self._socket.send(data)


class _Serial:
    def __init__(self, device: str, baud: int) -> None:
        import termios

        import serial

        try:
            self._port = serial.Serial(device, baud, timeout=0, write_timeout=0, exclusive=True)
        except termios.error as error:  # an adapter that goes again while it is being opened
            raise OSError(*error.args) from error

    def fileno(self) -> int:
        return int(self._port.fileno())

    def take(self) -> bytes:
        return bytes(self._port.read(65535))

    def put(self, data: bytes) -> None:
        if select.select([], [self], [], 0)[1]:  # pyserial spins on a full port
            self._port.write(data)

    def close(self) -> None:
        self._port.close()


class _Reconnecting:
    def __init__(self, open_port: Callable[[], _Port]) -> None:
        self._open_port = open_port
        self._port: _Port | None = open_port()
        self._retry_s = 0.0

    def read(self, timeout_s: float) -> bytes:
        try:
            if self._port is None and time.monotonic() >= self._retry_s:
                self._port = self._open_port()
            if self._port is None:
                time.sleep(timeout_s)
            elif select.select([self._port], [], [], timeout_s)[0]:
                return self._port.take()
        except BlockingIOError:
            pass
        except OSError:
            self.close()
        return b""

    def write(self, data: bytes) -> None:
        try:
            if self._port is not None:
                self._port.put(data)
        except BlockingIOError:
            pass
        except OSError:
            self.close()

    def close(self) -> None:
        if self._port is not None:
            with contextlib.suppress(OSError):
                self._port.close()
        self._port, self._retry_s = None, time.monotonic() + RETRY_S


def open_transport(url: str) -> Transport:
    try:
        return _Reconnecting(_opener(url))
    except ValueError:
        raise InputError(f"cannot understand the connection {url!r}: {_EXAMPLES}") from None
    except OSError as error:
        raise OverflyError(
            f"cannot open {url} ({error.strerror or error}): check the name, and that no other program has it"
        ) from None


def _opener(url: str) -> Callable[[], _Port]:
    if url.startswith("/"):
        device, _, baud = url.partition(",")
        return partial(_Serial, device, int(baud or DEFAULT_BAUD))
    *scheme, host, port = url.split(":")
    if scheme not in ([], ["udp"], ["udpin"], ["udpout"], ["tcp"]) or not 0 < int(port) < 65536:
        raise ValueError(url)
    address = (socket.gethostbyname(host), int(port))  # once: a look-up in flight could block
    return partial(_Tcp, address) if scheme == ["tcp"] else partial(_Udp, address, scheme != ["udpout"])
