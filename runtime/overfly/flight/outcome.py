"""What a flight says about itself while it flies, and when it has ended."""

from dataclasses import dataclass, field

from overfly.errors import OverflyError


class Occupied(OverflyError):
    """The aircraft holds a mission that is not ours, and that was not to be replaced."""


class Replaced(OverflyError):
    """Another mission was uploaded over ours before take-off."""


class NeverTookOff(OverflyError):
    """It was armed, and left standing."""


@dataclass(frozen=True)
class Progress:
    flight_time_s: float  # since take-off; 0 before it
    state: str  # the supervisor's state, in a word
    height_m: float = 0.0
    battery_percent: int | None = None
    frames: int = 0  # fused so far
    status: str = ""  # the latest thing that the pilot was told


@dataclass(frozen=True)
class Outcome:
    end_reason: str
    takeoff_s: float | None  # on the flight's clock; None if it never flew
    flight_time_s: float  # from take-off to landing
    frame_ms: list[float] = field(default_factory=list)  # an even sample of them, in a long flight
    replan_ms: list[float] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)
