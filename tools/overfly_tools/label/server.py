"""The page's server, which only the person's own tab may use.

Any web page can send requests to loopback. So every address starts with a secret; Host must be ours, which
defeats a name that is rebound to this machine; a request from another origin is refused even with the secret;
and no reply may be shared with, embedded in or framed by another page.
"""

import errno
import json
import secrets
import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from typing import Any

from pydantic import ValidationError

from overfly.errors import InputError, OverflyError
from overfly_tools.label.desk import Desk, Move

LOOPBACK = "127.0.0.1"
MOST_BODY_BYTES = 4096
JSON = "application/json"
FILES = {
    "": ("page.html", "text/html"),
    "page.css": ("page.css", "text/css"),
    "page.js": ("page.js", "text/javascript"),
}
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class PageServer(ThreadingHTTPServer):
    def __init__(self, desk: Desk, port: int = 0) -> None:
        try:
            super().__init__((LOOPBACK, port), _Handler)
        except OSError as error:
            why = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be used ({error.strerror})"
            raise InputError(f"port {port} {why}; choose another, or leave out --port") from None
        self.desk, self.token = desk, secrets.token_urlsafe(24)
        self.hosts = {f"{name}:{self.server_port}" for name in (LOOPBACK, "localhost")}
        self.url = f"http://{LOOPBACK}:{self.server_port}/{self.token}/"

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exc_info()[1], ConnectionError):  # a tab that was closed
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: PageServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True  # or a reply's body waits 40 ms for its headers to be acknowledged
    timeout = 60

    def do_GET(self) -> None:
        name = self._admitted()
        if name in FILES:
            file, kind = FILES[name]
            self._send(HTTPStatus.OK, (files(__package__) / file).read_bytes(), kind)
        elif name == "state":
            self._send_state(None)
        else:
            self._refuse(HTTPStatus.FORBIDDEN if name is None else HTTPStatus.NOT_FOUND)

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if self._admitted() != "move" or self.headers.get_content_type() != JSON:
            return self._refuse(HTTPStatus.FORBIDDEN)
        if not (length.isdecimal() and len(length) < 10 and int(length) <= MOST_BODY_BYTES):
            return self._refuse(HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        try:
            move = Move.model_validate_json(self.rfile.read(int(length)))
        except ValidationError:
            return self._refuse(HTTPStatus.BAD_REQUEST)
        return self._send_state(move)

    def do_OPTIONS(self) -> None:
        self._refuse(HTTPStatus.FORBIDDEN)

    def _admitted(self) -> str | None:
        """What is asked for, after the secret; None if the request is not from our own page."""
        host = self.headers.get("Host")
        token, slash, name = self.path.removeprefix("/").partition("/")
        ours = (
            host in self.server.hosts
            and self.headers.get("Origin", f"http://{host}") == f"http://{host}"
            and (self.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin") or not name)
            and secrets.compare_digest(token.encode(), self.server.token.encode())
        )
        return name if ours and slash else None

    def _send_state(self, move: Move | None) -> None:
        desk = self.server.desk
        try:
            status, reply = HTTPStatus.OK, desk.play(move) if move else desk.state()
        except OverflyError as error:
            status = HTTPStatus.BAD_REQUEST if error.exit_status == 2 else HTTPStatus.INTERNAL_SERVER_ERROR
            reply = {"error": str(error)}
        self._send(status, json.dumps(reply).encode(), JSON)
        desk.look_ahead()

    def _refuse(self, status: HTTPStatus) -> None:
        self.close_connection = True  # its body is unread
        self._send(status, b"Open the whole address that overfly label printed.\n", "text/plain")

    def _send(self, status: HTTPStatus, body: bytes, kind: str) -> None:
        self.send_response(status)
        for name, value in HEADERS.items():
            self.send_header(name, value)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        if self.close_connection:
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *arguments: Any) -> None:
        """Addresses hold the secret."""
