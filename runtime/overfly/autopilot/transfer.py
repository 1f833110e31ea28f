"""MAVLink's mission protocol, on a link that loses, repeats and delays packets.

An upload takes effect with its last item, so that item waits for `commit`: until then the upload can be
given up, and the mission on board flies on untouched. It opens by asking for that mission's id, since
MISSION_CURRENT could be a second late in showing someone's edit. Where there are no ids, it opens by
downloading that mission.
"""

import math
from collections.abc import Callable, Sequence
from enum import Enum, auto

from overfly.autopilot.items import MISSION, Item
from overfly.autopilot.wire import Message, mavlink, unpack

RETRY_S = 0.3
GIVE_UP_S = 4.0  # with no progress; PX4 gives up after 5 s

Send = Callable[[Message], None]
Target = tuple[int, int]  # system and component


class Status(Enum):
    RUNNING = auto()
    DONE = auto()
    FAILED = auto()


def cancellation(target: Target, kind: int = MISSION) -> Message:
    return mavlink.MAVLink_mission_ack_message(*target, mavlink.MAV_MISSION_OPERATION_CANCELLED, kind)


class Transfer:
    def __init__(self, send: Send, target: Target, kind: int, now_s: float) -> None:
        self._send, self._target, self._kind = send, target, kind
        self.status = Status.RUNNING
        self.opaque_id = 0  # the autopilot's name for this mission, as in MISSION_CURRENT
        self.started_s = self._progress_s = now_s
        self._sent_s = -math.inf

    def receive(self, kind: int, message: Message, now_s: float) -> None:
        if self.status is Status.RUNNING and getattr(message, "mission_type", MISSION) == self._kind:
            self._receive(kind, message, now_s)

    def tick(self, now_s: float) -> None:
        if self.status is not Status.RUNNING:
            return
        if now_s - self._progress_s > GIVE_UP_S:
            self.cancel()
        elif now_s - self._sent_s > RETRY_S:
            self._sent_s = now_s
            self._ask()

    def cancel(self) -> None:
        if self.status is Status.RUNNING:
            self.status = Status.FAILED
            self._send(cancellation(self._target, self._kind))

    def _advance(self, now_s: float) -> None:
        self._progress_s = self._sent_s = now_s
        self._ask()

    def _receive(self, kind: int, message: Message, now_s: float) -> None:
        raise NotImplementedError

    def _ask(self) -> None:
        """Send, or send again, whatever the autopilot has yet to answer."""
        raise NotImplementedError


class Upload(Transfer):
    def __init__(self, send: Send, target: Target, items: Sequence[Item], now_s: float) -> None:
        super().__init__(send, target, MISSION, now_s)
        self._items = items
        self._requested = -1
        self.opened_s = math.inf  # from here on nobody else can change the mission
        self.named = False  # PX4 has given the id of the mission that this would replace
        self._asked = False
        self.awaiting_commit = False
        self.committed = False  # the last item has gone out, so the mission may be on board

    def commit(self, now_s: float) -> None:
        """Send the last item. If it has to be sent again, `awaiting_commit` comes back."""
        self.awaiting_commit, self.committed, self._sent_s = False, True, now_s
        self._send_item()

    def _receive(self, kind: int, message: Message, now_s: float) -> None:
        if kind in (mavlink.MAVLINK_MSG_ID_MISSION_REQUEST_INT, mavlink.MAVLINK_MSG_ID_MISSION_REQUEST):
            # Only in order: a request left over from an abandoned upload must not splice two missions.
            if message.seq == self._requested + 1 < len(self._items):
                self._requested = message.seq
                self.opened_s = min(self.opened_s, now_s)
                self._advance(now_s)
        elif kind == mavlink.MAVLINK_MSG_ID_MISSION_COUNT:
            self.named = True
        elif kind == mavlink.MAVLINK_MSG_ID_MISSION_CURRENT:
            self.named |= self._requested >= 0
        elif kind == mavlink.MAVLINK_MSG_ID_MISSION_ACK:
            if message.type == mavlink.MAV_MISSION_ACCEPTED:
                if self.committed:
                    (self.opaque_id,) = unpack(message, "<I", 4)
                    self.status = Status.DONE
            elif message.type != mavlink.MAV_MISSION_ERROR:  # PX4 says ERROR to a repeat, and carries on
                self.status = Status.FAILED

    def _ask(self) -> None:
        if self._requested < 0:
            if self._asked:
                self._send(cancellation(self._target))
            self._asked, self.named = True, False
            self._send(mavlink.MAVLink_mission_request_list_message(*self._target, self._kind))
            self._send(cancellation(self._target))
            self._send(mavlink.MAVLink_mission_count_message(*self._target, len(self._items), self._kind))
        elif self._requested == len(self._items) - 1:
            self.awaiting_commit = True
        else:
            self._send_item()

    def _send_item(self) -> None:
        seq = self._requested
        self._send(
            mavlink.MAVLink_mission_item_int_message(*self._target, seq, *self._items[seq], self._kind)
        )


class ReadingUpload(Upload):
    """For firmware without mission ids. The upload opens as soon as `replaced` has been read."""

    def __init__(self, send: Send, target: Target, items: Sequence[Item], now_s: float) -> None:
        super().__init__(send, target, items, now_s)
        self.replaced = Download(send, target, MISSION, now_s)

    def _receive(self, kind: int, message: Message, now_s: float) -> None:
        if self.replaced.status is Status.DONE:
            super()._receive(kind, message, now_s)
        else:
            self.replaced.receive(kind, message, now_s)
            self._progress_s = self.replaced._progress_s
            self._sent_s = max(self._sent_s, self._progress_s)
            if self.replaced.status is not Status.RUNNING:
                self._ask()

    def _ask(self) -> None:
        if self.replaced.status is Status.RUNNING:
            self.replaced._ask()
        elif self.replaced.status is Status.DONE:
            super()._ask()
        else:
            self.cancel()


class Download(Transfer):
    def __init__(self, send: Send, target: Target, kind: int, now_s: float) -> None:
        super().__init__(send, target, kind, now_s)
        self.items: list[Item] = []
        self._count: int | None = None

    def _receive(self, kind: int, message: Message, now_s: float) -> None:
        if kind == mavlink.MAVLINK_MSG_ID_MISSION_COUNT and self._count is None:
            self._count = message.count
            (self.opaque_id,) = unpack(message, "<I", 5)
            self._advance(now_s)
        elif (
            kind == mavlink.MAVLINK_MSG_ID_MISSION_ITEM_INT and self._count and message.seq == len(self.items)
        ):
            self.items.append(Item(*(getattr(message, name) for name in Item._fields)))
            self._advance(now_s)
        elif kind == mavlink.MAVLINK_MSG_ID_MISSION_ACK and self._count and message.type:
            self.status = Status.FAILED

    def _ask(self) -> None:
        if self._count is None:
            self._send(mavlink.MAVLink_mission_request_list_message(*self._target, self._kind))
        elif len(self.items) < self._count:
            self._send(
                mavlink.MAVLink_mission_request_int_message(*self._target, len(self.items), self._kind)
            )
        else:
            self._send(mavlink.MAVLink_mission_ack_message(*self._target, 0, self._kind))
            self.status = Status.DONE
