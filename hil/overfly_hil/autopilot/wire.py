"""The autopilot's two MAVLink links: one to the companion, one to a ground station.

Layouts and checksums come from pymavlink, but packets are framed here: its message objects cost several
times as much as the rest of the simulation, and it lacks EVENT and the mission ids that PX4 appends.
"""

from collections import deque
from dataclasses import dataclass
from enum import IntEnum
from struct import Struct
from typing import Any

from pymavlink.dialects.v20 import development as mav  # as the runtime has: each takes megabytes

Message = Any  # a decoded pymavlink message
Address = tuple[int, int]  # system, component

SYSTEM = COMPONENT = 1
GROUND_SYSTEM = 255
UNREAD_PACKETS = 20_000

_HEADER = Struct("<BBBBBBBHB")


@dataclass(frozen=True)
class Layout:
    """A message's payload. Values are given in wire order: widest first, extensions last."""

    id: int
    crc_extra: bytes
    payload: Struct

    @classmethod
    def of(cls, name: str, payload: str | None = None) -> "Layout":
        known = getattr(mav, f"MAVLink_{name.lower()}_message")
        return cls(known.id, bytes([known.crc_extra]), Struct(payload or known.unpacker.format))


EVENT = Layout(410, bytes([160]), Struct("<IIHBBB"))


class Event(IntEnum):
    """PX4 gives its reasons as events, named by a hash."""

    ARMED = 26266355
    ARMING_DENIED = 16910493
    BATTERY_LOW = 28993875
    COMPANION_LOST = 27900317
    DISARMED = 32794487
    FAILSAFE = 31382480
    FAILSAFE_DELAYED = 30481910
    FAILSAFE_OVERRIDDEN = 17738815
    FAILSAFE_WITH_CAUSE = 26528394
    LANDED = 26622124
    MISSION_FINISHED = 21455606
    MISSION_STARTED = 32375217
    MODE_REFUSED = 27280279
    NO_VALID_MISSION = 20167372
    REPOSITION_OUTSIDE_FENCE = 30272452
    RETURNING = 20262116
    STICK_TAKEOVER = 18523838
    TOOK_OFF = 21054825
    WAYPOINT_OUTSIDE_FENCE = 19608877


class Link:
    def __init__(self) -> None:
        self._packets: deque[bytes] = deque(maxlen=UNREAD_PACKETS)
        self._sequence = 0

    def send(self, layout: Layout, *values: Any) -> None:
        payload = layout.payload.pack(*values).rstrip(b"\0") or b"\0"
        header = _HEADER.pack(
            0xFD, len(payload), 0, 0, self._sequence, SYSTEM, COMPONENT, layout.id & 0xFFFF, layout.id >> 16
        )
        self._sequence = (self._sequence + 1) & 0xFF
        packet = header + payload
        self._packets.append(packet + mav.x25crc(packet[1:] + layout.crc_extra).crc.to_bytes(2, "little"))

    def forward(self, message: Message) -> None:
        self._packets.append(bytes(message.get_msgbuf()))

    def drain(self) -> bytes:
        data = b"".join(self._packets)
        self._packets.clear()
        return data


def payload(message: Message) -> bytes:
    """The bytes as they came, with the trailing zeros that MAVLink 2 drops put back."""
    packet = bytes(message.get_msgbuf())
    start = 10 if packet[0] == 0xFD else 6
    return packet[start : start + packet[1]].ljust(255, b"\0")


def sender(message: Message) -> Address:
    return message.get_srcSystem(), message.get_srcComponent()
