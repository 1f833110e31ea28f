"""The supervisor's states, and all the ways between them.

Events are conditions, raised on every tick for as long as they hold, so none can be missed. When several
hold, the first in `Event` that the state heeds wins. Missions are uploaded only in PREPARING and GUIDING, and
the only way into GUIDING is through CHECKING. No state that has seen the aircraft armed leads back to READY,
the only one that may arm it or select a mode.
"""

from collections.abc import Collection
from enum import Enum, auto


class State(Enum):
    WAITING = auto()  # for the vehicle, its position and the preflight check
    PREPARING = auto()  # saving the stored mission, and uploading our first
    READY = auto()  # our mission is on board, and the aircraft is disarmed
    YIELDED = auto()  # the pilot or a failsafe has the aircraft, or we cannot see it
    CHECKING = auto()  # in Mission mode: downloading the mission to see whose it is
    GUIDING = auto()
    WATCHING = auto()  # it flies a mission that is not ours
    RETURNING = auto()  # PX4's own return, at the end of our mission
    DONE = auto()


class Event(Enum):
    GAVE_UP = auto()  # refused on the ground, or the link is gone for good
    DISARMED = auto()
    ARMED = auto()
    MISSION_ENDED = auto()  # PX4 has begun the return that ends our mission
    TAKEOVER = auto()  # any mode but Mission, or any failsafe
    UNFIT = auto()  # no link, position or preflight check, or home or the fence has changed
    DOUBT = auto()  # a sign of a mission that is not ours
    NOT_OURS = auto()
    OURS = auto()
    UPLOADED = auto()
    FIT = auto()  # neither unfit nor, if armed, taken over


S, E = State, Event
_ENDS = {E.GAVE_UP: S.DONE, E.DISARMED: S.DONE}
_YIELDS = {**_ENDS, E.TAKEOVER: S.YIELDED, E.UNFIT: S.YIELDED}
_ON_THE_GROUND = {E.GAVE_UP: S.DONE, E.ARMED: S.YIELDED}

TRANSITIONS: dict[State, dict[Event, State]] = {
    S.WAITING: {**_ON_THE_GROUND, E.FIT: S.PREPARING},
    S.PREPARING: {**_ON_THE_GROUND, E.UNFIT: S.WAITING, E.DOUBT: S.WAITING, E.UPLOADED: S.READY},
    S.READY: {**_ON_THE_GROUND, E.UNFIT: S.WAITING, E.DOUBT: S.DONE},
    S.YIELDED: {**_ENDS, E.MISSION_ENDED: S.RETURNING, E.FIT: S.CHECKING},
    S.CHECKING: {**_YIELDS, E.MISSION_ENDED: S.RETURNING, E.NOT_OURS: S.WATCHING, E.OURS: S.GUIDING},
    S.GUIDING: {**_YIELDS, E.MISSION_ENDED: S.RETURNING, E.DOUBT: S.CHECKING},
    S.WATCHING: _YIELDS,
    S.RETURNING: _ENDS,
    S.DONE: {},
}


def next_state(state: State, events: Collection[Event]) -> tuple[State, Event | None]:
    """The state to be in, and the event that led there, if any did."""
    heeded = [event for event in events if event in TRANSITIONS[state]]
    if not heeded:
        return state, None
    event = min(heeded, key=lambda event: event.value)
    return TRANSITIONS[state][event], event
