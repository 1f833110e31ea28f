"""A real point sensor: a value that some device on the aircraft sends as MAVLink's NAMED_VALUE_FLOAT."""

from collections.abc import Mapping

import numpy as np

from overfly.sensing.camera import Frame
from overfly.sensing.pace import Pace

NAME_LENGTHS = (10, 9)  # MAVLink's, and what is left of it when PX4 passes a value on


class PointSource:
    recorded = False

    def __init__(self, name: str, rate_hz: float = 5.0) -> None:
        self.name, self._pace = name, Pace(rate_hz)
        self._newest: tuple[float, float] | None = None

    def hear(self, values: Mapping[str, tuple[float, float]]) -> None:
        """`values` holds the latest (value, time of arrival) under each name."""
        heard = (values[self.name[:length]] for length in NAME_LENGTHS if self.name[:length] in values)
        self._newest = next(heard, None)

    def read(self, now_s: float) -> Frame | None:
        if self._newest is None or not self._pace.due(self._newest[1]):
            return None
        value, arrived_s = self._newest
        self._pace.take(arrived_s)
        return Frame(np.full((1, 1), value, np.float32), arrived_s)

    def close(self) -> None:
        pass
