"""MAVLink packets out of a stream of bytes.

pymavlink decodes, but the framing is ours: after a bad checksum its parser throws away a whole packet's
length, good packets included, and it takes any packet with an unknown id on trust.
"""

import re
import struct
from typing import Any

from pymavlink.dialects.v20 import development as mavlink  # `common` lacks CURRENT_MODE

__all__ = ["EVENT", "PARAM_ERROR", "Framer", "Message", "mavlink", "unpack"]

Message = Any

PARAM_ERROR, EVENT = 345, 410
_CRC_SEEDS = {PARAM_ERROR: 209, EVENT: 160}  # messages that we read and pymavlink 2.4.50 does not know
_START = re.compile(b"[\xfd\xfe]")


def unpack(message: Message, layout: str, offset: int = 0) -> tuple[Any, ...]:
    """Fields that pymavlink does not know, from the payload, whose trailing zeros were not sent."""
    packet = message.get_msgbuf()
    start = 10 if packet[0] == mavlink.PROTOCOL_MARKER_V2 else 6
    return struct.unpack_from(layout, packet[start : start + packet[1]].ljust(255, b"\0"), offset)


class Framer:
    def __init__(self) -> None:
        self._codec = mavlink.MAVLink(None)
        self._buffer = bytearray()
        self.bytes_in = 0
        self.packets_in = 0  # with a checksum that held

    def feed(self, data: bytes) -> list[tuple[int, int, int, Message]]:
        """(system, component, message id, message) for each whole packet. Its bytes are `get_msgbuf()`."""
        self.bytes_in += len(data)
        buffer = self._buffer
        buffer += data
        found, at = [], 0
        while match := _START.search(buffer, at):
            at = match.start()
            if len(buffer) - at < 8:
                break
            v2 = buffer[at] == mavlink.PROTOCOL_MARKER_V2
            if v2 and buffer[at + 2] > mavlink.MAVLINK_IFLAG_SIGNED:
                at += 1
                continue
            end = at + buffer[at + 1] + (12 + 13 * buffer[at + 2] if v2 else 8)
            if end > len(buffer):
                break
            packet = buffer[at:end]
            sender = packet[5:7] if v2 else packet[3:5]
            kind = int.from_bytes(packet[7:10], "little") if v2 else packet[5]
            message = self._decode(packet, kind, followed=end == len(buffer) or buffer[end] == packet[0])
            if message is None:
                at += 1
            else:
                found.append((sender[0], sender[1], kind, message))
                at = end
        else:
            at = len(buffer)
        del buffer[:at]
        return found

    def _decode(self, packet: bytearray, kind: int, followed: bool) -> Message | None:
        try:
            message = self._codec.decode(packet)
        except mavlink.MAVError:
            return None
        if kind in mavlink.mavlink_map:
            self.packets_in += 1
            return message
        message._msgbuf = packet
        if kind in _CRC_SEEDS:
            end = 10 + packet[1]
            crc = mavlink.x25crc(packet[1:end] + bytes([_CRC_SEEDS[kind]])).crc
            return message if crc == int.from_bytes(packet[end : end + 2], "little") else None
        # No checksum can be worked out, so it is believed only if it ends where a packet could start.
        return message if followed and 255 < kind < 65536 else None
