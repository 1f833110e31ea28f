"""More room at the edges for a fast aircraft, which overshoots a corner by more than the usual margin."""

from contextlib import suppress

import shapely
from shapely import Geometry

from overfly.errors import InputError
from overfly.mission.airspace import MARGIN_M, Airspace
from overfly.mission.shapes import area_only, grow
from overfly.mission.site import Site

MARGIN_SPEED_MPS = 5.0  # up to this, the margin takes what PX4 overshoots a square corner by
EXTRA_S = 0.6
MOST_EXTRA_M = 2.4  # any more would close a transit corridor
MOST_CUT_OFF = 0.1  # of the airspace, behind necks that the extra margin closes


def extra_margin_m(speed_mps: float) -> float:
    return min(EXTRA_S * max(speed_mps - MARGIN_SPEED_MPS, 0.0), MOST_EXTRA_M)


def airspace_for_speed(
    site: Site, home_xy: tuple[float, float], fence: Geometry | None, speed_mps: float
) -> tuple[Airspace, Geometry | None]:
    """With the fence that gives it: `fence`, drawn in by the extra margin everywhere but at home."""
    airspace, extra_m = Airspace(site, home_xy, fence), extra_margin_m(speed_mps)
    if not extra_m:
        return airspace, fence
    at_home = airspace.limit & grow(shapely.Point(home_xy), MARGIN_M + extra_m)
    fence = area_only(grow(airspace.limit, -extra_m) | at_home)
    with suppress(InputError):
        narrowed, expected = Airspace(site, home_xy, fence), grow(airspace.inner, -extra_m)
        # A ragged edge is smoothed by up to a margin, which cuts nothing off.
        if (expected - grow(narrowed.inner, MARGIN_M)).area <= MOST_CUT_OFF * expected.area:
            return narrowed, fence
    raise InputError(
        f"the field or the way to it is too narrow for {speed_mps:g} m/s: "
        f"set flight.speed_mps to {MARGIN_SPEED_MPS:g}, or take off elsewhere"
    )
