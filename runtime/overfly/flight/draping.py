"""Lays a path whose heights are above the ground over that ground, as straight legs above home.

PX4 flies a straight line in space from one waypoint to the next, slowing down where it cannot climb or sink
fast enough. So an even slope needs no extra waypoint, and a ridge or a valley needs one or two. They go where
the line is furthest out, the nearest first. Whatever is still too low when they run out is raised.
"""

import heapq
import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from overfly.arrays import Floats
from overfly.flight.budget import Point
from overfly.flight.clearance import extra_margin_m
from overfly.flight.ground import Ground

SAMPLE_M = 2.0
MOST_SAMPLES = 200  # on one leg; a longer one is sampled more widely, and then looks further to each side
MOST_VIAS, MOST_SOUNDED_VIAS = 16, 6  # a mission by the rangefinder is soon replaced, and must be quick
APART_M, APART_S = 8.0, 2.0  # between a via and its neighbours: PX4 slows down for shorter legs
NEAR_M = 30.0  # a via this far on counts for half, since that leg will be uploaded again
SAG_SHARE = 0.03  # of the lowest altitude: how far a leg may dip under it
OFF_SHARE, OFF_M = 0.05, 0.3  # how far a leg may be from its height otherwise
ASIDE_M = 4.0  # for the corners that PX4 cuts, and for GPS
ASIDE_SHARE = 0.9  # of the lowest altitude, over ground that far aside
SAFE_SAG_M = 0.1
REGAIN = 0.15  # the gradient at which a height that is too low or too high is made good
STEEP_M = 3.0  # the ends of a shorter leg are raised together, or it would become a dive
LEAST_RETURN_M = 8.0

_AROUND = np.array([(0, 0), *((math.cos(i * math.tau / 8), math.sin(i * math.tau / 8)) for i in range(8))]).T


class Draped(NamedTuple):
    point: Point  # above home
    above_m: float  # the height above the ground that it stands for
    via: bool = False  # it is not one of the points that were given


class _Leg(NamedTuple):
    """Arrays by sample. Heights are above home, but for `above_m`."""

    xy_m: Floats  # [2, sample]
    along_m: Floats
    above_m: Floats
    wanted_m: Floats
    floor_m: Floats


class Draper:
    def __init__(self, ground: Ground, band_m: tuple[float, float], speed_mps: float) -> None:
        self._ground, self._band_m = ground, band_m
        self._apart_m = max(APART_M, APART_S * speed_mps)
        self._aside_m = ASIDE_M + extra_margin_m(speed_mps)

    def drape(self, start: Draped, points: Sequence[Point], lead_m: float) -> list[Draped]:
        """What comes after `start`. No via lies within `lead_m` of it: the upload would come too late."""
        legs = self._legs([(*start.point[:2], start.above_m), *points])
        legs[0] = self._from(start.point[2], legs[0])
        chosen = self._choose(legs, start.point[2], lead_m)
        places = [(legs[0], 0), *((leg, i) for leg, kept in zip(legs, chosen, strict=True) for i in kept[1:])]
        heights_m = [start.point[2], *(float(leg.wanted_m[i]) for leg, i in places[1:])]
        spans = [(leg, a, b) for leg, kept in zip(legs, chosen, strict=True) for a, b in pairwise(kept)]
        lifts_m, ceiling_m = self._lifts_m(spans, heights_m), self._ground.ceiling_m
        draped = []
        for (leg, i), height_m, lift_m in zip(places[1:], heights_m[1:], lifts_m[1:], strict=True):
            point = float(leg.xy_m[0, i]), float(leg.xy_m[1, i]), min(height_m + lift_m, ceiling_m)
            draped.append(Draped(point, float(leg.above_m[i]), via=i < len(leg.along_m) - 1))
        return draped

    def return_from(self, last: Point, home_xy: tuple[float, float], return_m: float) -> Point | None:
        """Where PX4's return, which is level, can begin if it cannot at `last`: on the way, and higher up."""
        (leg,) = self._legs([last, (*home_xy, last[2])])
        ahead_m = np.maximum.accumulate(leg.floor_m[::-1])[::-1]
        # Near home PX4 climbs less, within a cone.
        clear = np.maximum(leg.wanted_m, np.minimum(return_m, leg.along_m[-1] - leg.along_m)) >= ahead_m
        if clear[0]:
            return None
        far_enough = leg.along_m >= min(LEAST_RETURN_M, leg.along_m[-1])
        x_m, y_m = leg.xy_m[:, np.argmax(clear & far_enough)].tolist()
        return x_m, y_m, last[2]

    def _legs(self, points: Sequence[Point]) -> list[_Leg]:
        lengths_m = [math.dist(a[:2], b[:2]) for a, b in pairwise(points)]
        counts = [min(math.ceil(length_m / SAMPLE_M), MOST_SAMPLES) or 1 for length_m in lengths_m]
        shares = [np.arange(count + 1) / count for count in counts]
        ends = np.array(points)[:, :, None]
        samples = np.hstack(
            [a + (b - a) * share for (a, b), share in zip(pairwise(ends), shares, strict=True)]
        )
        aside_m = max(self._aside_m, *(m / count / 2 for m, count in zip(lengths_m, counts, strict=True)))
        around_m = self._ground.height_m(*(samples[:2, None] + aside_m * _AROUND[:, :, None]))
        low_m = self._band_m[0]
        above_m = np.maximum(samples[2], low_m)
        floor_m = np.maximum(
            around_m[0] + (1 - SAG_SHARE) * low_m, around_m.max(axis=0) + ASIDE_SHARE * low_m
        )
        wanted_m = np.maximum(around_m[0] + above_m, floor_m + SAG_SHARE * low_m)
        safe_m = self._ground.safe_m(*samples[:2])
        floor_m, wanted_m = np.maximum(floor_m, safe_m - SAFE_SAG_M), np.maximum(wanted_m, safe_m)
        legs, first = [], 0
        for share, length_m in zip(shares, lengths_m, strict=True):
            part, first = slice(first, first + len(share)), first + len(share)
            legs.append(
                _Leg(samples[:2, part], share * length_m, above_m[part], wanted_m[part], floor_m[part])
            )
        return legs

    def _from(self, height_m: float, leg: _Leg) -> _Leg:
        """The first leg begins where the aircraft is, which may be too low or too high."""
        regained_m = REGAIN * leg.along_m
        short_m = np.maximum(leg.floor_m[0] - height_m - regained_m, 0.0)
        over_m = np.maximum(height_m - leg.wanted_m[0] - regained_m, 0.0)
        over_m[-1] = 0.0
        return leg._replace(floor_m=leg.floor_m - short_m, wanted_m=leg.wanted_m + over_m)

    def _choose(self, legs: list[_Leg], start_m: float, lead_m: float) -> list[list[int]]:
        """For each leg, the samples that become waypoints, its ends among them."""
        chosen = [[0, len(leg.along_m) - 1] for leg in legs]
        before_m = np.cumsum([0.0, *(leg.along_m[-1] for leg in legs)])
        worst: list[tuple[float, int, int, int, int]] = []

        def consider(number: int, a: int, b: int) -> None:
            leg, part = legs[number], slice(a, b + 1)
            along_m, wanted_m = leg.along_m[part], leg.wanted_m[part]
            nearest_m = max(along_m[0] + self._apart_m, lead_m - before_m[number])
            if nearest_m > along_m[-1] - self._apart_m:
                return
            ends_m = wanted_m[0] if number or a else start_m, wanted_m[-1]
            off_m = np.interp(along_m, along_m[[0, -1]], ends_m) - wanted_m
            room_m = np.maximum(OFF_SHARE * leg.above_m[part], OFF_M)
            over_m = np.minimum(room_m, self._band_m[1] - leg.above_m[part] + OFF_M)
            under_m = np.minimum(room_m, np.maximum(wanted_m - leg.floor_m[part], 0.05))
            out = np.maximum(off_m / over_m, -off_m / under_m)
            out[(along_m < nearest_m) | (along_m > along_m[-1] - self._apart_m)] = 0.0
            if out[at := int(out.argmax())] > 1:
                urgency = out[at] / (1 + (before_m[number] + along_m[0]) / NEAR_M)
                heapq.heappush(worst, (-urgency, number, a, a + at, b))

        for number, (a, b) in enumerate(chosen):
            consider(number, a, b)
        for _ in range(MOST_SOUNDED_VIAS if self._ground.guessed else MOST_VIAS):
            if not worst:
                break
            _, number, a, via, b = heapq.heappop(worst)
            chosen[number].append(via)
            consider(number, a, via)
            consider(number, via, b)
        return [sorted(kept) for kept in chosen]

    def _lifts_m(self, spans: list[tuple[_Leg, int, int]], heights_m: list[float]) -> list[float]:
        """For each waypoint, so that no line between two is under the floor. The start cannot be raised."""
        lifts_m = [0.0] * len(heights_m)
        lengths_m = [float(leg.along_m[b] - leg.along_m[a]) for leg, a, b in spans]
        for i, (leg, a, b) in enumerate(spans):
            shares = np.arange(b - a + 1) / (b - a)
            short_m = leg.floor_m[a : b + 1] - (heights_m[i] + shares * (heights_m[i + 1] - heights_m[i]))
            if i == 0:
                short_m /= np.maximum(shares, min(self._apart_m / max(lengths_m[0], 1e-6), 1.0))
            lifts_m[i + 1] = max(float(short_m.max()), 0.0)
            lifts_m[i] = max(lifts_m[i], lifts_m[i + 1])
        for i in (*range(1, len(spans)), *range(len(spans) - 1, 0, -1)):
            if lengths_m[i] < STEEP_M:
                lifts_m[i] = lifts_m[i + 1] = max(lifts_m[i], lifts_m[i + 1])
        return lifts_m
