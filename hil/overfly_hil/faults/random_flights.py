"""A flight drawn from a seed: its field, home, band, speed, wind, budget, battery, planner and faults."""

import math
import random
from dataclasses import replace
from functools import partial
from pathlib import Path

import shapely
from shapely import Geometry, affinity

from overfly.errors import InputError
from overfly.flight.clearance import MARGIN_SPEED_MPS, airspace_for_speed
from overfly.flight.ground import USEFUL_REACH
from overfly_hil.autopilot.rangefinder import Rangefinder
from overfly_hil.faults.companion import Fickle, MakePlanner, Setup
from overfly_hil.faults.injection import FAULTS
from overfly_hil.faults.rig import Rig
from overfly_hil.ground import Ridge

CLEAR_M = 4.0  # between home and any keep-out
SLOPE = 0.1
SLOPED_FROM = 10**9  # seeds from here on fly over a slope, a ridge or a valley
SOUNDED_FROM = 2 * 10**9  # and from here on, with a rangefinder for a terrain file, and overfly is killed
PLANNERS: tuple[str | MakePlanner, ...] = ("route", "coverage", Fickle)


def random_rig(folder: Path, seed: int) -> tuple[Rig, list[str]]:
    """The rig with its faults scheduled, and those faults in words."""
    draw = random.Random(seed)
    setup = _setup(draw, seed)
    setup = _sloped(draw, setup) if seed >= SLOPED_FROM else setup
    rig = Rig(folder, _sounded(draw, setup) if seed >= SOUNDED_FROM else setup)
    latest_s = rig.setup.budget_s - 45
    faults = sorted(
        (draw.uniform(1, latest_s), name) for name in draw.sample(list(FAULTS), draw.randint(0, 3))
    )
    if seed >= SOUNDED_FROM:
        faults = sorted([*faults, (latest_s * draw.random() ** 2, "killed")])  # most often early
    for at_s, name in faults:
        rig.after(at_s, partial(FAULTS[name], rig))
    return rig, [f"{name} at {at_s:.0f} s" for at_s, name in faults]


def _setup(draw: random.Random, seed: int) -> Setup:
    count, size_m = draw.randint(5, 11), draw.uniform(40, 80)
    boundary = shapely.Polygon(
        [
            _polar(size_m * draw.uniform(0.4, 1), (i + draw.uniform(-0.3, 0.3)) * math.tau / count)
            for i in range(count)
        ]
    )
    keep_out = shapely.union_all(
        [shapely.Polygon(), *(_hole(draw, size_m) for _ in range(draw.randint(0, 2)))]
    )
    while True:
        home_xy = _polar(size_m * draw.uniform(0, 1.1), draw.uniform(0, math.tau))
        if not keep_out.dwithin(shapely.Point(home_xy), CLEAR_M):
            break
    low_m = draw.uniform(8, 16)
    autopilot = {
        "wind_mps": _polar(draw.uniform(0, 6), draw.uniform(0, math.tau)),
        "battery_s": draw.choice([None, draw.uniform(190, 400)]),
        "params": {"RTL_RETURN_ALT": draw.uniform(10, 30)},
    }
    band_m = (low_m, low_m + draw.uniform(2, 25))
    speed_mps, budget_s = draw.uniform(3, 12), draw.uniform(110, 180)
    setup = Setup(
        boundary, keep_out, home_xy, band_m, speed_mps, budget_s, draw.choice(PLANNERS), autopilot, seed
    )
    try:
        airspace_for_speed(setup.site, home_xy, None, speed_mps)
    except InputError:
        return replace(setup, speed_mps=MARGIN_SPEED_MPS)  # as the refusal tells the pilot to
    return setup


def _sloped(draw: random.Random, setup: Setup) -> Setup:
    """With that ground as its terrain. A crest outside the field leaves an even slope."""
    ground = Ridge(draw.choice([SLOPE, -SLOPE]), draw.uniform(-90, 90), draw.uniform(0, math.tau))
    return replace(setup, ground=ground, budget_s=setup.budget_s + 15)


def _sounded(draw: random.Random, setup: Setup) -> Setup:
    rangefinder = Rangefinder(reach_m=setup.band_m[0] * draw.uniform(USEFUL_REACH, 4))
    return replace(setup, terrain=False, autopilot={**setup.autopilot, "rangefinder": rangefinder})


def _hole(draw: random.Random, size_m: float) -> Geometry:
    box = shapely.box(0, 0, draw.uniform(3, size_m / 3), draw.uniform(3, size_m / 3))
    centre = _polar(size_m * draw.uniform(0, 0.6), draw.uniform(0, math.tau))
    return affinity.translate(affinity.rotate(box, draw.uniform(0, 90)), *centre)


def _polar(length: float, angle_rad: float) -> tuple[float, float]:
    return length * math.cos(angle_rad), length * math.sin(angle_rad)
