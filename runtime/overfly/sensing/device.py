"""What every source of pictures looks like to `capture`."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from overfly.sensing.camera import Pixels


class Grab(NamedTuple):
    image: Pixels  # [row, column], or [row, column, channel] in the order red, green, blue
    waited_s: float = 0.0  # how much longer ago than `sensor.delay_s` it was exposed; may be negative


class Lost(Exception):
    """The device has to be opened again."""


class Device(Protocol):
    recorded: bool
    period_s: float  # between the frames of a recording; 0 for a source that keeps its own pace

    @property
    def exposure(self) -> dict[str, Any] | None:
        """What was fixed at the start, as `sensor.exposure` would say it."""

    def next(self, wanted: Callable[[], bool]) -> Grab | None:
        """Waits for a picture. None if all is well, but there is none yet or it is not `wanted`."""

    def close(self) -> None: ...
