"""The board's temperature, and whether it is being slowed down, as Linux tells them.

A reading may wait on firmware, so a flight takes them on a thread of their own.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

SYS = Path("/sys")
PERIOD_S = 10.0
PI_SLOWED_NOW = 0xF  # under-voltage, a capped clock, throttling, the soft limit. Higher bits tell of the past


class Heat(NamedTuple):
    temperature_c: float | None  # of the hottest zone
    throttled: bool


def read_heat() -> Heat:
    thermal = SYS / "class/thermal"
    millidegrees = [number for path in thermal.glob("thermal_zone*/temp") if (number := _number(path))]
    brakes = [path.parent for path in thermal.glob("cooling_device*/type") if b"freq" in _read(path)]
    flags = [_number(path, 16) for path in SYS.glob("devices/platform/soc*/*firmware/get_throttled")]
    return Heat(
        max(millidegrees) / 1000 if millidegrees else None,
        any(_number(brake / "cur_state") for brake in brakes) or any(flag & PI_SLOWED_NOW for flag in flags),
    )


def worst(readings: list[Heat]) -> Heat:
    known = [heat.temperature_c for heat in readings if heat.temperature_c is not None]
    return Heat(max(known, default=None), any(heat.throttled for heat in readings))


@contextmanager
def watching_heat(take: Callable[[Heat], None]) -> Iterator[None]:
    """On a computer that tells nothing, `take` is never called."""
    done = threading.Event()

    def watch() -> None:
        while not done.is_set():
            if (heat := read_heat()) != (None, False):
                take(heat)
            done.wait(PERIOD_S)

    thread = threading.Thread(target=watch, name="heat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join(1)


def _read(path: Path) -> bytes:
    with suppress(OSError):  # a Jetson's zones fail, or give nothing, while their part is powered down
        return path.read_bytes() or b""
    return b""


def _number(path: Path, base: int = 10) -> int:
    with suppress(ValueError):
        return int(_read(path), base)
    return 0
