"""The stored mission, fence and rally points, and the protocol that transfers them.

Each link has its own transfer, but only one may upload at a time. A list is named by a checksum of its
items, and an upload whose checksum is already stored changes nothing.
"""

import struct
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from overfly_hil.autopilot.wire import Address, Layout, Link, Message, mav, sender

MISSION, FENCE, RALLY = mav.MAV_MISSION_TYPE_MISSION, mav.MAV_MISSION_TYPE_FENCE, mav.MAV_MISSION_TYPE_RALLY
CAPACITY = {MISSION: 10_000, FENCE: 64, RALLY: 32}
RETRY_S = 0.25
TIMEOUT_S = 5.0

MISSION_ACK = Layout.of("MISSION_ACK", "<BBBBI")
MISSION_COUNT = Layout.of("MISSION_COUNT", "<HBBBI")
MISSION_ITEM_INT = Layout.of("MISSION_ITEM_INT")
MISSION_REQUEST_INT = Layout.of("MISSION_REQUEST_INT")

AMSL_FRAMES = {mav.MAV_FRAME_GLOBAL, mav.MAV_FRAME_GLOBAL_INT}
GLOBAL_FRAMES = {*AMSL_FRAMES, mav.MAV_FRAME_GLOBAL_RELATIVE_ALT, mav.MAV_FRAME_GLOBAL_RELATIVE_ALT_INT}
PLACES = {
    mav.MAV_CMD_NAV_WAYPOINT,
    mav.MAV_CMD_NAV_LOITER_UNLIM,
    mav.MAV_CMD_NAV_LOITER_TIME,
    mav.MAV_CMD_NAV_LAND,
    mav.MAV_CMD_NAV_TAKEOFF,
}
VERTICES = {mav.MAV_CMD_NAV_FENCE_POLYGON_VERTEX_INCLUSION, mav.MAV_CMD_NAV_FENCE_POLYGON_VERTEX_EXCLUSION}
MARKS = {
    *VERTICES,
    mav.MAV_CMD_NAV_FENCE_CIRCLE_INCLUSION,
    mav.MAV_CMD_NAV_FENCE_CIRCLE_EXCLUSION,
    mav.MAV_CMD_NAV_RALLY_POINT,
}
ACTIONS = {
    mav.MAV_CMD_NAV_RETURN_TO_LAUNCH,
    mav.MAV_CMD_NAV_DELAY,
    mav.MAV_CMD_DO_CHANGE_SPEED,
    mav.MAV_CMD_DO_LAND_START,
    mav.MAV_CMD_DO_MOUNT_CONTROL,
    mav.MAV_CMD_DO_SET_CAM_TRIGG_DIST,
    mav.MAV_CMD_IMAGE_START_CAPTURE,
    mav.MAV_CMD_IMAGE_STOP_CAPTURE,
    mav.MAV_CMD_SET_CAMERA_MODE,
}


class Item(NamedTuple):
    frame: int
    command: int
    autocontinue: int
    param1: float
    param2: float
    param3: float
    param4: float
    x: int
    y: int
    z: float

    @property
    def latlon_deg(self) -> tuple[float, float]:
        return self.x / 1e7, self.y / 1e7


def _checksum(items: list[Item]) -> int:
    # PX4's CRC-32 inverts neither its start nor its result, and it covers the position's bits as they came.
    data = b"".join(struct.pack("<BHB4fiif", *item) for item in items)
    return zlib.crc32(data, 0xFFFFFFFF) ^ 0xFFFFFFFF


def _verdict(item: Item, kind: int) -> int:
    if item.frame not in GLOBAL_FRAMES and item.frame != mav.MAV_FRAME_MISSION:
        return int(mav.MAV_MISSION_UNSUPPORTED_FRAME)
    if item.command not in (ACTIONS if item.frame == mav.MAV_FRAME_MISSION else PLACES | MARKS):
        return int(mav.MAV_MISSION_UNSUPPORTED)
    if (kind == MISSION and item.command in MARKS) or (
        item.command in VERTICES and not 3 <= item.param1 <= CAPACITY[FENCE]
    ):
        return int(mav.MAV_MISSION_ERROR)
    return int(mav.MAV_MISSION_ACCEPTED)


@dataclass
class Storage:
    """It outlasts a reboot, as PX4's SD card does."""

    items: dict[int, list[Item]] = field(default_factory=lambda: {kind: [] for kind in CAPACITY})
    ids: dict[int, int] = field(default_factory=lambda: dict.fromkeys(CAPACITY, 0))
    index: int = 0
    uploader: "Transfer | None" = None


class State(Enum):
    IDLE = auto()
    UPLOADING = auto()
    DOWNLOADING = auto()


class Transfer:
    def __init__(self, storage: Storage, link: Link, on_change: Callable[[int], None]) -> None:
        self._storage, self._link, self._on_change = storage, link, on_change
        self._state = State.IDLE
        self._partner: Address = (0, 0)
        self._kind = MISSION
        self._count = self._next = 0
        self._items: list[Item] = []
        self._start: int | None = None
        self._now_s = self._heard_s = self._sent_s = 0.0

    def tick(self, time_s: float) -> None:
        if self._state is State.IDLE:
            return
        self._now_s = time_s
        if time_s - self._heard_s > TIMEOUT_S:
            self._finish()
        elif self._state is State.UPLOADING and time_s - self._sent_s > RETRY_S:
            self._request()

    def handle(self, message: Message, time_s: float) -> None:
        self._now_s = time_s
        kind, from_partner = message.get_type(), sender(message) == self._partner
        if kind == "MISSION_COUNT":
            self._begin_upload(message)
        elif kind == "MISSION_REQUEST_LIST":
            self._begin_download(message)
        elif kind == "MISSION_CLEAR_ALL" and self._state is State.IDLE:
            self._kind = message.mission_type
            for cleared in CAPACITY:
                if self._kind in (cleared, mav.MAV_MISSION_TYPE_ALL):
                    self._store(cleared, [], 0)
            self._acknowledge(sender(message), mav.MAV_MISSION_ACCEPTED)
        elif kind == "MISSION_SET_CURRENT" and self._state is State.IDLE:
            if message.seq < len(self._storage.items[MISSION]) and message.seq != self._storage.index:
                self._storage.index = message.seq
                self._on_change(MISSION)
        elif kind == "MISSION_ITEM_INT" and from_partner:
            self._take(message)
        elif kind in ("MISSION_REQUEST_INT", "MISSION_REQUEST") and from_partner:
            self._give(message)
        elif kind == "MISSION_ACK" and from_partner:
            downloaded = self._state is State.DOWNLOADING and message.mission_type == self._kind
            if downloaded or (
                self._state is State.UPLOADING and message.type == mav.MAV_MISSION_OPERATION_CANCELLED
            ):
                self._finish()

    def _begin_upload(self, message: Message) -> None:
        if self._state is State.UPLOADING:
            self._heard_s = self._now_s
            if sender(message) == self._partner and self._next == 0:
                self._request()
                return
        if self._state is not State.IDLE or self._storage.uploader is not None:
            self._acknowledge(sender(message), mav.MAV_MISSION_ERROR)
            return
        self._partner, self._kind = sender(message), message.mission_type
        if message.count > CAPACITY.get(self._kind, -1):
            self._acknowledge(self._partner, mav.MAV_MISSION_NO_SPACE)
        elif message.count == 0:
            self._store(self._kind, [], 0)
            self._acknowledge(self._partner, mav.MAV_MISSION_ACCEPTED)
        else:
            self._state, self._storage.uploader, self._heard_s = State.UPLOADING, self, self._now_s
            self._count, self._next, self._items, self._start = message.count, 0, [], None
            self._request()

    def _take(self, message: Message) -> None:
        if message.mission_type != self._kind or self._state is not State.UPLOADING:
            # The last item again means that the acknowledgement was lost.
            if (
                message.mission_type == self._kind
                and self._state is State.IDLE
                and message.seq + 1 == self._next
            ):
                self._acknowledge(self._partner, mav.MAV_MISSION_ACCEPTED, _checksum(self._items))
            else:
                self._acknowledge(self._partner, mav.MAV_MISSION_ERROR)
            return
        self._heard_s = self._now_s
        if message.seq != self._next:
            return
        item = Item._make(getattr(message, name) for name in Item._fields)
        if verdict := _verdict(item, self._kind):
            self._finish()
            self._acknowledge(self._partner, verdict)
            return
        self._items.append(item)
        self._next += 1
        if message.current:
            self._start = message.seq
        if self._next < self._count:
            self._request()
            return
        self._finish()
        checksum = _checksum(self._items)
        self._acknowledge(self._partner, mav.MAV_MISSION_ACCEPTED, checksum)
        if checksum != self._storage.ids[self._kind]:
            self._store(self._kind, self._items, self._start)

    def _begin_download(self, message: Message) -> None:
        if self._next == len(self._storage.items.get(self._kind, ())):
            self._finish()
        again = self._state is State.DOWNLOADING and (sender(message), message.mission_type) == (
            self._partner,
            self._kind,
        )
        if (self._state is State.IDLE or again) and message.mission_type in CAPACITY:
            self._state, self._heard_s, self._next = State.DOWNLOADING, self._now_s, 0
            self._partner, self._kind = sender(message), message.mission_type
            count, checksum = len(self._storage.items[self._kind]), self._storage.ids[self._kind]
            self._link.send(MISSION_COUNT, count, *self._partner, self._kind, checksum)

    def _give(self, message: Message) -> None:
        if self._state is not State.DOWNLOADING or message.mission_type != self._kind:
            return
        self._heard_s = self._now_s
        items, index = self._storage.items[self._kind], message.seq
        if index not in (self._next, self._next - 1) or index >= len(items):
            self._finish()
            self._acknowledge(self._partner, mav.MAV_MISSION_ERROR)
            return
        self._next = index + 1
        item, current = items[index], index == self._storage.index
        self._link.send(
            MISSION_ITEM_INT,
            *(
                *item[3:],
                index,
                item.command,
                *self._partner,
                item.frame,
                current,
                item.autocontinue,
                self._kind,
            ),
        )

    def _store(self, kind: int, items: list[Item], start: int | None) -> None:
        storage = self._storage
        storage.items[kind], storage.ids[kind] = items, _checksum(items)
        if kind == MISSION:
            storage.index = min(storage.index, len(items) - 1) if start is None else start
        self._on_change(kind)

    def _request(self) -> None:
        self._sent_s = self._now_s
        self._link.send(MISSION_REQUEST_INT, self._next, *self._partner, self._kind)

    def _acknowledge(self, address: Address, result: int, checksum: int = 0) -> None:
        self._link.send(MISSION_ACK, *address, result, self._kind, checksum)

    def _finish(self) -> None:
        self._state = State.IDLE
        if self._storage.uploader is self:
            self._storage.uploader = None
