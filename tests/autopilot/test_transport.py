"""Transports on real loopback sockets and ptys."""

import os
import socket
import termios
import tty
from contextlib import closing

import pytest

from overfly.autopilot import transport as transports
from overfly.autopilot.transport import open_transport
from overfly.errors import InputError, OverflyError


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(transports, "RETRY_S", 0.0)


def bound(kind):
    peer = socket.socket(socket.AF_INET, kind)
    peer.settimeout(5)
    peer.bind(("127.0.0.1", 0))
    return peer


def read(transport):
    return next((data for _ in range(100) if (data := transport.read(0.05))), None)


def test_listening_on_udp_it_answers_everyone_heard():
    with bound(socket.SOCK_DGRAM) as probe:
        address = probe.getsockname()
    with (
        closing(open_transport(f"udpin:127.0.0.1:{address[1]}")) as transport,
        bound(socket.SOCK_DGRAM) as autopilot,
        bound(socket.SOCK_DGRAM) as ground,
    ):
        transport.write(b"to nobody")
        assert transport.read(0) == b""
        for peer in (autopilot, ground):
            peer.sendto(b"hello", address)
            assert read(transport) == b"hello"
        transport.write(b"answer")
        assert autopilot.recv(99) == ground.recv(99) == b"answer"


def test_udp_out_speaks_first():
    with (
        bound(socket.SOCK_DGRAM) as peer,
        closing(open_transport(f"udpout:127.0.0.1:{peer.getsockname()[1]}")) as transport,
    ):
        transport.write(b"hello")
        data, address = peer.recvfrom(99)
        peer.sendto(data.upper(), address)
        assert read(transport) == b"HELLO"


def test_tcp_connects_again():
    with bound(socket.SOCK_STREAM) as server:
        server.listen()
        with closing(open_transport(f"tcp:127.0.0.1:{server.getsockname()[1]}")) as transport:
            for word in (b"first", b"second"):
                with server.accept()[0] as peer:
                    peer.sendall(word)
                    assert read(transport) == word
                    transport.write(word)
                    assert peer.recv(99) == word
                assert transport.read(1) == transport.read(0) == b""


def test_an_adapter_that_goes_while_it_is_reopened_is_tried_again(monkeypatch):
    def gone(*_):
        raise termios.error(5, "Input/output error")

    master, slave = os.openpty()
    with closing(open_transport(os.ttyname(slave))) as transport:
        transport.close()
        with monkeypatch.context() as patch:
            patch.setattr(termios, "tcflush", gone)
            assert transport.read(0) == b""
        transport.read(0)
        os.write(master, b"back")
        assert read(transport) == b"back"
    os.close(master)
    os.close(slave)


def test_a_serial_port_is_opened_again_after_it_was_unplugged(tmp_path):
    device = tmp_path / "ttyUSB0"

    def plug():
        master, slave = os.openpty()
        tty.setraw(slave)
        device.symlink_to(os.ttyname(slave))
        os.close(slave)
        return master

    master = plug()
    with closing(open_transport(f"{device},57600")) as transport:
        for word in (b"first", b"second"):
            os.write(master, word)
            assert read(transport) == word
            transport.write(word)
            assert os.read(master, 99) == word
            device.unlink()
            os.close(master)
            transport.write(b"lost")
            assert transport.read(0.01) == transport.read(0.01) == b""
            master = plug()
            transport.read(0)
    os.close(master)


@pytest.mark.parametrize(
    "url", ["", "udp", "udpin:127.0.0.1", "http:127.0.0.1:80", "udp:127.0.0.1:99999", "/x,fast"]
)
def test_a_wrong_address_gets_examples(url):
    with pytest.raises(InputError, match="udpin:"):
        open_transport(url)


def test_a_port_that_is_missing_or_taken_is_named(tmp_path):
    with bound(socket.SOCK_DGRAM) as taken:
        for url in (str(tmp_path / "missing"), f"udpin:127.0.0.1:{taken.getsockname()[1]}"):
            with pytest.raises(OverflyError, match=f"cannot open {url}"):
                open_transport(url)
