"""One direction of a link that may lose, repeat, garble and delay packets, and has a limited rate."""

import math
import random
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

BITS_PER_BYTE = 10
BACKLOG_S = 1.0  # a sender's buffer holds about this much


@dataclass
class Quality:
    """The first three are shares of all packets."""

    loss: float = 0.0
    repeats: float = 0.0
    garbling: float = 0.0
    delay_s: float = 0.0
    baud: float = math.inf
    plugged: bool = True


def packets(data: bytes) -> Iterator[bytes]:
    """`data` is whole, unsigned MAVLink 2 packets."""
    at = 0
    while at < len(data):
        end = at + data[at + 1] + 12
        yield data[at:end]
        at = end


class Wire:
    def __init__(self, quality: Quality, seed: int) -> None:
        self._quality, self._random = quality, random.Random(seed)
        self._under_way: deque[tuple[float, bytes, bool]] = deque()
        self._free_s = 0.0

    def put(self, now_s: float, data: bytes) -> None:
        quality, chance = self._quality, self._random.random
        for packet in packets(data):
            if not quality.plugged or chance() < quality.loss or self._free_s > now_s + BACKLOG_S:
                continue
            self._free_s = max(self._free_s, now_s) + len(packet) * BITS_PER_BYTE / quality.baud
            sent = bytearray(packet)
            if chance() < quality.garbling:
                sent[self._random.randrange(len(sent))] ^= 0x55
            copies = 1 + (chance() < quality.repeats)
            self._under_way += [(self._free_s + quality.delay_s, bytes(sent), sent == packet)] * copies

    def take(self, now_s: float) -> Iterator[tuple[bytes, bool]]:
        """Each packet that has arrived, and whether it is intact."""
        while self._under_way and self._under_way[0][0] <= now_s:
            yield self._under_way.popleft()[1:]
