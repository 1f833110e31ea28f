"""The journal's bytes: a run of records, only ever appended to.

    uint32 length | uint32 CRC-32 of the body | body = one line of JSON, "\\n", optional binary data

Integers are little-endian. Each record proves itself whole, so a file that a power cut left with a torn or
zero-filled tail reads up to its last whole record, with no index or footer to repair.
"""

import json
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from overfly.arrays import Floats
from overfly.flight.folder import to_json

if TYPE_CHECKING:
    from overfly.planners.base import Situation

_PREFIX = struct.Struct("<II")


class Record(NamedTuple):
    kind: str
    time_s: float  # on the clock of the flight that made it
    fields: dict[str, Any]
    data: bytes = b""

    @property
    def earlier(self) -> int:
        """How many flights ago it was made: 0, unless it was carried over into a resumed flight."""
        return int(self.fields.get("earlier", 0))

    def to_bytes(self) -> bytes:
        body = b"\n".join((to_json({"kind": self.kind, "time_s": self.time_s, **self.fields}), self.data))
        return _PREFIX.pack(len(body), zlib.crc32(body)) + body


def read_records(path: Path, *kinds: str) -> Iterator[tuple[Record, int]]:
    """Each whole record of these kinds (of all, if none is named), with the offset at which it ends."""
    names = [to_json(kind) for kind in kinds]
    size, offset = path.stat().st_size, 0
    with path.open("rb") as file:
        while offset + _PREFIX.size < size:
            length, checksum = _PREFIX.unpack(file.read(_PREFIX.size))
            offset += _PREFIX.size + length
            if length == 0 or offset > size or zlib.crc32(body := file.read(length)) != checksum:
                return
            line, _, data = body.partition(b"\n")
            if names and not any(map(line.__contains__, names)):  # much quicker than parsing it
                continue
            fields = json.loads(line)
            if not kinds or fields["kind"] in kinds:
                yield Record(fields.pop("kind"), fields.pop("time_s"), fields, data), offset


def plan_record(time_s: float, situation: "Situation", route: Floats) -> Record:
    """The numbers are kept as float64, since a replay needs every bit of them."""
    parts = ([situation.time_left_s], situation.position, situation.ahead, route)
    data = np.concatenate([np.ravel(part) for part in parts]).astype("<f8").tobytes()
    return Record("plan", time_s, {"ahead": len(situation.ahead), "committed": situation.committed}, data)


def read_plan(record: Record) -> tuple["Situation", Floats]:
    from overfly.planners.base import Situation

    numbers = np.frombuffer(record.data, "<f8")
    points, split = numbers[1:].reshape(-1, 3).copy(), 1 + record.fields["ahead"]
    return Situation(points[0], points[1:split], record.fields["committed"], float(numbers[0])), points[
        split:
    ]
