"""Questions and commands that are repeated until the autopilot answers."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from overfly.autopilot.wire import Message

RETRY_S = 0.4
TRIES = 12


@dataclass
class _Request:
    message: Message
    on_silence: Callable[[], None] | None
    tries: int = 0
    sent_s: float = -math.inf


class Requests:
    """Requests with one key go one at a time, since their answers cannot be told apart."""

    def __init__(self, send: Callable[[Message], None]) -> None:
        self._send = send
        self._queues: dict[object, deque[_Request]] = {}

    def __contains__(self, key: object) -> bool:
        return key in self._queues

    def add(self, key: object, message: Message, on_silence: Callable[[], None] | None = None) -> None:
        self._queues.setdefault(key, deque()).append(_Request(message, on_silence))

    def answered(self, key: object) -> None:
        if key in self._queues and self._queues[key][0].tries:
            self._drop(key)

    def tick(self, now_s: float) -> None:
        for key, queue in list(self._queues.items()):
            request = queue[0]
            if now_s - request.sent_s < RETRY_S:
                continue
            if request.tries < TRIES:
                request.tries, request.sent_s = request.tries + 1, now_s
                self._send(request.message)
            else:
                self._drop(key)
                if request.on_silence:
                    request.on_silence()

    def _drop(self, key: object) -> None:
        self._queues[key].popleft()
        if not self._queues[key]:
            del self._queues[key]
