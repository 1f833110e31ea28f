"""A planner that thinks again after its end, and parameters that are set after overfly has read them."""

import math

import numpy as np
import pytest

from overfly.autopilot.wire import mavlink
from overfly.flight.recording import Recording
from overfly_hil.faults.companion import HOME, POND, Fickle
from support.flight import at, fly_safely, rig_for, start


class Resumes:
    """Flies to `end` and adds nothing there; asked `wait` more times, it goes on to `more`."""

    def __init__(self, end, more, wait=1):
        self.first, self.more, self.wait, self.ended = [end], [more], wait, 0

    def plan(self, view, situation):
        route = situation.ahead.tolist()
        if self.first:
            route, self.first = self.first, []
        elif self.ended == self.wait:
            route, self.more = route + self.more, []
        self.ended += situation.committed == len(route)
        return np.array(route)


@pytest.mark.parametrize(
    ("end", "more", "setup"),
    [
        ((70, 8, 10), (110, 8, 10), {}),
        ((70, 8, 10), (20, 20, 25), {}),
        ((114, 6, 10), (114, 70, 10), {}),
        ((75, 40, 10), (110, 70, 10), {"keep_out": POND}),
    ],
)
def test_a_route_given_after_the_end_is_flown(tmp_path, end, more, setup):
    rig = rig_for(tmp_path, planner=lambda task: Resumes(end, more), **setup)
    assert fly_safely(rig).end_reason == "survey complete"
    assert rig.miss_m(more) < 3


def test_a_route_too_late_to_undo_the_planners_own_end_is_no_fault(tmp_path):
    made = []

    def planner(task):
        made.append(Resumes((40, 22, 10), (90, 60, 10), wait=2))
        return made[-1]

    rig = rig_for(tmp_path, planner=planner, autopilot={"wind_mps": (5, 0)})
    outcome = fly_safely(rig)
    assert not made[-1].more
    assert rig.miss_m((90, 60, 10)) > 30
    assert outcome.end_reason == "survey complete"


def announce(rig, name, value):
    """Sets a parameter, and has its new value sent on overfly's link."""
    rig.autopilot.params[name] = value
    request = mavlink.MAVLink_param_request_read_message(1, 1, name.encode(), -1)
    rig.autopilot.receive(request.pack(mavlink.MAVLink(None, 1, 100)))


def test_a_distance_limit_set_on_the_ground_is_kept_to(tmp_path):
    rig = rig_for(tmp_path, planner=Fickle, budget_s=300)
    at(rig, {20: lambda: announce(rig, "GF_MAX_HOR_DIST", 128), 30: lambda: start(rig)})
    assert fly_safely(rig, arm=False).end_reason == "budget"
    assert len(list(Recording(rig.out).records("airspace"))) == 2
    assert max(math.dist(HOME, point[1:3]) for point in rig.monitor.track) < 128


@pytest.mark.parametrize(("name", "value"), [("RTL_RETURN_ALT", 80), ("RTL_LAND_DELAY", 30)])
def test_a_return_made_slower_in_flight_still_lands_within_the_budget(tmp_path, name, value):
    rig = rig_for(tmp_path, budget_s=180)
    rig.after(20, lambda: announce(rig, name, value))
    assert fly_safely(rig).end_reason == "budget"
