"""The report's numbers and verdicts, in a pilot's words."""

import math
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any


def clock(seconds: float) -> str:
    minutes, rest = divmod(abs(round(seconds)), 60)
    whole = f"{minutes // 60}:{minutes % 60:02d}" if minutes >= 60 else minutes
    return f"{'−' if round(seconds) < 0 else ''}{whole}:{rest:02d}"


def area(square_m: float) -> str:
    if square_m >= 10_000:
        return f"{square_m / 10_000:,.1f} ha"
    return f"{square_m:,.0f} m²" if square_m >= 10 else f"{square_m:.2g} m²"


def percent(share: float) -> str:
    """Never rounds to all or to nothing."""
    return f"{min(max(round(100 * share), share > 0), 100 - (share < 1 - 1e-6)):d}%"


def reading(value: float, spread: float) -> str:
    """A sensor value, to a hundredth of the spread of those beside it."""
    decimals = 2 - math.floor(math.log10(spread or abs(value) or 1))
    return f"{value:,.{max(decimals, 0)}f}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('ch') else 's'}"


def spot_noun(summary: dict[str, Any]) -> str:
    return "patch" if "classes" in summary else "hot spot"


def wanted(summary: dict[str, Any]) -> str:
    return " or ".join(summary["wanted_classes"])


def fusion(simulation: dict[str, Any]) -> str:
    """The class map against the truth, and against the frames that it was fused from."""
    return f"The map's mIoU is {simulation['miou']:.3f}; single frames score {simulation['frame_miou']:.3f}."


def headline(summary: dict[str, Any]) -> str:
    spots, inspected = summary["hotspots"], summary["hotspots_inspected"]
    if not summary["seen_m2"]:
        return "Nothing was mapped"
    seen = summary["seen_m2"] / summary["field_m2"]
    where = "" if seen > 0.99 else f" in the {percent(seen)} of the field seen"
    if "objective" in summary:
        count = summary["candidates"]
        return (
            f"Took {counted(count, 'image')} worth labelling{where}"
            if count
            else "No image is worth labelling"
        )
    of = f" of {wanted(summary)}" if "classes" in summary else ""
    if not spots:
        return f"No {'patches' if of else 'hot spots'}{of} found{where}"
    found = f"Found {counted(spots, spot_noun(summary))}{of}{where}"
    if inspected == spots:
        return f"{found} and inspected {'it' if spots == 1 else 'them all'}"
    share = summary["hotspots_inspected_m2"] / summary["hotspots_m2"]
    return f"{found}, inspected {percent(share)} by area"


def next_command(folder: Path) -> str:
    return f"overfly label {shlex.quote(str(folder))}"


def verdict(simulation: dict[str, Any]) -> str:
    """The simulated flight against the lawnmower's."""
    ours, mower = simulation["t90_s"], simulation["lawnmower"]["t90_s"]
    if not simulation["interesting_m2"]:
        return "The simulated world has nothing interesting, so there is no race with a lawnmower."
    if ours is None:
        done = f"It inspected {percent(simulation['inspected_share'])} of the truly interesting ground"
        return done + ("." if mower is None else f"; a lawnmower reaches 90% after {clock(mower)}.")
    done = f"90% of the truly interesting ground was inspected after {clock(ours)}"
    return done + (
        "; a lawnmower never gets there." if mower is None else f"; a lawnmower needs {clock(mower)}."
    )


FILTERS: dict[str, Callable[..., str]] = {
    function.__name__: function
    for function in (clock, area, percent, reading, counted, headline, verdict, wanted)
}
