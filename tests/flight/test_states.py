import itertools

import pytest

from overfly.flight.states import Event, State, next_state

EVENTS = "GAVE_UP DISARMED ARMED   MISSION_ENDED TAKEOVER UNFIT   DOUBT    NOT_OURS OURS    UPLOADED FIT"
EXPECTED = """
WAITING   DONE    .        YIELDED .             .        .       .        .        .       .        PREPARING
PREPARING DONE    .        YIELDED .             .        WAITING WAITING  .        .       READY    .
READY     DONE    .        YIELDED .             .        WAITING DONE     .        .       .        .
YIELDED   DONE    DONE     .       RETURNING     .        .       .        .        .       .        CHECKING
CHECKING  DONE    DONE     .       RETURNING     YIELDED  YIELDED .        WATCHING GUIDING .        .
GUIDING   DONE    DONE     .       RETURNING     YIELDED  YIELDED CHECKING .        .       .        .
WATCHING  DONE    DONE     .       .             YIELDED  YIELDED .        .        .       .        .
RETURNING DONE    DONE     .       .             .        .       .        .        .       .        .
DONE      .       .        .       .             .        .       .        .        .       .        .
"""
TABLE = {
    name: dict(zip(EVENTS.split(), row, strict=True))
    for name, *row in map(str.split, EXPECTED.strip().split("\n"))
}
ON_THE_GROUND = {State.WAITING, State.PREPARING, State.READY}
EVERY_MIX = [
    set(events) for count in range(len(Event) + 1) for events in itertools.combinations(Event, count)
]


@pytest.mark.parametrize("event", Event)
@pytest.mark.parametrize("state", State)
def test_every_state_against_every_event(state, event):
    expected = TABLE[state.name][event.name]
    assert next_state(state, [event]) == ((state, None) if expected == "." else (State[expected], event))


@pytest.mark.parametrize("state", State)
def test_whatever_else_holds(state):
    for events in EVERY_MIX:
        after, _ = next_state(state, events)
        if events & {Event.TAKEOVER, Event.UNFIT} or state not in (State.CHECKING, State.GUIDING):
            assert after is not State.GUIDING
        if Event.ARMED in events or state not in ON_THE_GROUND:
            assert after not in ON_THE_GROUND
