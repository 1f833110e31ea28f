"""Whole flights over uneven ground, judged from the true one. The monitor holds them to 80% clearance."""

import random
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import shapely
from pymavlink import mavutil

from overfly.autopilot.items import Fence
from overfly.errors import OverflyError
from overfly.flight.exports.revisit import revisit_plan
from overfly.flight.preflight import NEEDED, Facts, Level, findings
from overfly.flight.recording import Recording
from overfly.flight.sortie import Sortie
from overfly_hil import rigs
from overfly_hil.autopilot.rangefinder import Rangefinder
from overfly_hil.faults.companion import Setup
from overfly_hil.generate import generate_world
from overfly_hil.ground import Ridge, Slope
from overfly_hil.simulation import simulate
from overfly_tools.replay import replay
from support.exports import route_of
from support.flight import sent
from support.mission import mission
from support.terrain import rig_over, write_dem

UP, RIDGE = Slope(0.1), Ridge(0.1, 60)


def fly(rig, end_reason="survey complete"):
    assert rig.run() == end_reason
    assert rig.monitor.finish() == []
    assert rig.monitor.clearance_m >= 8
    return np.array(rig.monitor.track)


def test_a_ridge_takes_a_few_more_waypoints_and_is_flown_at_the_height_that_inspects(tmp_path):
    rig = rig_over(tmp_path, RIDGE, terrain=True)
    track = fly(rig)
    heights_m = track[track[:, 1] > 30, 3]
    assert 9 < heights_m.min() < heights_m.max() < 11
    assert max(message.count for _, message in sent(rig, "MISSION_COUNT")) <= 9


def test_killed_behind_a_ridge_it_clears_the_crest_before_a_return_that_would_not(tmp_path):
    rig = rig_over(
        tmp_path, Ridge(0.1, 50), terrain=True, route=[(110, 8, 10)], params={"RTL_RETURN_ALT": 9.5}
    )
    rig.after(30, rig.kill)
    fly(rig, "killed")


def test_restarted_below_home_it_knows_its_mission(tmp_path):
    rig = rig_over(tmp_path, Slope(-0.2), terrain=True)
    rig.after(30, lambda: rig.kill(restart_after_s=1))
    fly(rig)
    assert min(item.z for _, item in sent(rig, "MISSION_ITEM_INT")) < -9
    assert rig.monitor.told.count("overfly: surveying") == 2


def test_a_rangefinder_alone_keeps_the_clearance_through_a_valley(tmp_path):
    fly(rig_over(tmp_path, Ridge(-0.1, 60)))


@pytest.mark.parametrize(
    ("ground", "killed_s"),
    [(UP, 0.1), (Slope(0, 0.1), 25)],
    ids=["at take-off", "along a contour"],
)
def test_killed_before_the_rangefinder_has_met_a_slope_it_still_clears_it(tmp_path, ground, killed_s):
    rig = rig_over(tmp_path, ground, route=[(110, 8, 10), (110, 75, 10)], params={"RTL_RETURN_ALT": 10})
    rig.after(killed_s, rig.kill)
    fly(rig, "killed")


def test_a_rangefinder_that_loses_the_ground_well_within_its_reach_is_not_taken_to_be_too_high(tmp_path):
    rig = rig_over(
        tmp_path,
        lambda x, y: 0.1 * np.maximum(x - 60, 0),
        route=[(30, 8, 12), (110, 8, 12)],
        spoil=lambda range_m: 40.0 if rig.time_s > 20 else range_m,
    )
    fly(rig)
    assert "overfly: no reading from the rangefinder" in rig.monitor.told


def test_a_mission_stops_short_of_where_unsounded_ground_could_lift_it_through_the_fence(tmp_path):
    rig = rig_over(tmp_path, UP, params={"GF_MAX_VER_DIST": 16}, band_m=(10, 14))
    rig.after(0.1, rig.kill)
    assert 50 < fly(rig, "killed")[:, 1].max() < 80


def test_over_level_ground_a_rangefinder_costs_no_time_and_one_for_landing_changes_nothing(tmp_path):
    flown = [rig_over(tmp_path / "without", None, terrain=True)]
    flown += [rig_over(tmp_path / str(reach_m), None, reach_m=reach_m) for reach_m in (12, 40)]
    without, landing, _ = (
        [item.z for _, item in sent(rig, "MISSION_ITEM_INT")] for rig in flown if rig.run()
    )
    assert landing == without
    assert flown[2].monitor.flight_s < 1.03 * flown[0].monitor.flight_s
    track = np.array(flown[2].monitor.track)
    assert np.mean(track[track[:, 1] > 30, 3] < 11) > 0.8


@pytest.mark.parametrize(
    ("spoil", "end_reason", "told"),
    [
        (
            lambda range_m, draw: draw.uniform(1, 39) if draw.random() < 0.1 else range_m,
            "survey complete",
            "",
        ),
        (lambda range_m, draw: range_m + 15, "survey complete", ""),
        (lambda range_m, draw: 30.0, "survey complete", "no reading from the rangefinder"),
        (lambda range_m, draw: draw.gauss(4, 0.05), "rangefinder blocked", "going home"),
    ],
)
def test_a_faulty_rangefinder_never_brings_it_down(tmp_path, spoil, end_reason, told):
    draw = random.Random(0)
    rig = rig_over(tmp_path, UP, spoil=lambda range_m: spoil(range_m, draw) if rig.time_s > 22 else range_m)
    fly(rig, end_reason)
    assert told in "".join(rig.monitor.told)


def test_with_a_dead_rangefinder_it_goes_home_before_unseen_ground_lifts_it_far(tmp_path):
    rig = rig_over(tmp_path, None, band_m=(10, 14), spoil=lambda range_m: 0.0)
    rig.run()
    assert "overfly: going home: rangefinder silent" in rig.monitor.told
    assert np.array(rig.monitor.track)[:, 1].max() < 90


def test_a_high_pass_just_under_the_fence_is_flown_by_rangefinder_without_a_warning(tmp_path):
    route = [(100, 8, 40), (100, 70, 40), (10, 70, 10), (10, 30, 10)]
    rig = rig_over(tmp_path, None, route=route, params={"GF_MAX_VER_DIST": 41}, reach_m=25)
    fly(rig)
    assert rig.miss_m(route[-1]) < 4
    assert "no reading" not in "".join(rig.monitor.told)


def test_it_does_not_follow_a_ditch(tmp_path):
    def bank(x, y):
        return 0.1 * np.clip(x - 8, 0, 20)

    rig = rig_over(tmp_path, lambda x, y: bank(x, y) - 4.0 * (abs(x - 80) < 4))
    track = fly(rig)
    over_it = track[abs(track[:, 1] - 80) < 3.5, 3]
    assert 13.5 < over_it.min() < over_it.max() < 15.5


def test_it_turns_back_before_the_ground_lifts_it_through_the_fence(tmp_path):
    rig = rig_over(
        tmp_path, UP, route=[(110, 8, 10), (110, 70, 10)], params={"GF_MAX_VER_DIST": 18}, band_m=(10, 15)
    )
    fly(rig, "ground too high for the fence")


def listed(ground, home_xy=(8, 8), parameters=(), **facts):
    setup = Setup(ground=ground)
    known = dict.fromkeys(NEEDED, 0) | {"COM_LOW_BAT_ACT": 3, "COM_RC_OVERRIDE": 1, "RTL_RETURN_ALT": 30}
    fence = Fence((shapely.box(-400, -400, 400, 400),))
    good = Facts(
        12, 2, (1, 18, 0), known | dict(parameters), home_xy, fence, False, 95, True, False, False, True, 5e3
    )
    found = findings(replace(good, **facts), setup.mission, setup.site)
    return [(one.level, one.text) for one in found if one.text != "in order"]


@pytest.mark.parametrize(
    ("ground", "changes", "level", "words"),
    [
        (None, {}, Level.OK, "assumes flat ground"),
        (None, {"rangefinder_m": 25}, Level.OK, "clears unseen slopes of up to 10%"),
        (
            None,
            {"rangefinder_m": 12},
            Level.OK,
            "assumes flat ground, level with home, since the rangefinder",
        ),
        (UP, {}, Level.OK, "field.terrain, from -1 to +11 m"),
        (UP, {"home_xy": (-200, 0)}, Level.REFUSAL, "does not cover home"),
        (UP, {"parameters": {"GF_MAX_VER_DIST": 45}}, Level.REFUSAL, "GF_MAX_VER_DIST to 57"),
        (Ridge(0.6, 60), {}, Level.REFUSAL, "hit the ground: set RTL_RETURN_ALT to 41"),
        (Ridge(0.45, 60), {}, Level.WARNING, "m over the ground"),
        (None, {"gimbal_averted": True}, Level.WARNING, "gimbal is not looking down"),
    ],
)
def test_the_preflight_list_says_what_it_knows_of_the_ground(ground, changes, level, words):
    found = listed(ground, **changes)
    assert max(found, key=lambda one: one[0].value)[0] is level
    assert any(words in text for _, text in found)


def test_a_long_flight_with_a_large_camera_needs_more_disk():
    setup = Setup(budget_s=3000)
    large = setup.mission.sensor.model_copy(update={"pixels": (4000, 3000)})
    facts = Facts(12, 2, (1, 18, 0), {}, (8, 8), Fence(), False, 95, True, False, False, True, 500)
    small, big = (
        next(one for one in findings(facts, flown, setup.site) if one.topic == "disk")
        for flown in (setup.mission, setup.mission.model_copy(update={"sensor": large}))
    )
    assert (small.level, big.level) == (Level.OK, Level.REFUSAL)


def test_a_simulated_survey_of_a_slope_maps_it_in_place_and_replays_without_the_file(tmp_path):
    world, ground = generate_world(1, 3000), Slope(0.2, -0.1)
    dem = write_dem(tmp_path / "dem.tif", lambda x, y: 90 + ground(x, y), world.frame.crs, frame=world.frame)
    flown = mission(field={"terrain": dem}, flight={"altitude_m": [10, 40], "budget_s": 130})
    scores = simulate(flown, world, tmp_path / "flight")["simulation"]
    assert scores["clearance_m"] > 8
    assert np.hypot(*scores["map_shift_m"]) < 0.6
    dem.unlink()
    again = replay(tmp_path / "flight")
    assert again.identical_plans == again.plans > 0
    recording = Recording(tmp_path / "flight")
    home_xy = recording.site.home_xy
    resumed = Sortie(
        mission(), replace(recording.site, terrain=None), tmp_path / "next", resume=recording.folder
    )
    assert np.array_equal(resumed.site.terrain.heights_m, recording.site.terrain.heights_m)
    for image in recording.records("image"):
        x_m, y_m, height_m = image.fields["pose"][:3]
        above_home_m = height_m + ground(x_m, y_m) - ground(*home_xy)
        assert image.fields["alt_amsl_m"] == pytest.approx(488 + above_home_m, abs=0.1)


def test_ground_that_is_said_to_be_flat_is_flown_level_with_a_rangefinder_too(tmp_path):
    flat = mission(field={"terrain": " Flat"}, flight={"altitude_m": [10, 10], "budget_s": 110})
    rig = partial(rigs.builtin, rangefinder=Rangefinder(reach_m=25))
    simulate(flat, generate_world(1, 6000), tmp_path / "flight", rig=rig)
    recording = Recording(tmp_path / "flight")
    assert recording.mission.field.terrain == "flat"
    tlog = mavutil.mavlink_connection(str(recording.folder / "flight.tlog"))
    items = iter(lambda: tlog.recv_match(type="MISSION_ITEM_INT"), None)
    heights_m = [item.z for item in items if item.x]
    tlog.close()
    assert heights_m == pytest.approx([10] * max(len(heights_m), 1), abs=0.3)


def test_the_revisit_plan_clears_the_ground_that_only_the_rangefinder_knew_of(tmp_path):
    rig = rig_over(tmp_path, UP)
    fly(rig)
    notes = {kind: list(Recording(rig.out).records(kind)) for kind in ("airspace", "home", "ground")}
    peaks_xy = np.array([(110.0, 20.0)])
    plan, _ = revisit_plan(rig.setup.mission, rig.setup.site, peaks_xy, notes)
    (tmp_path / "revisit.plan").write_bytes(plan)
    assert route_of(tmp_path)[:, 2] == pytest.approx(10 + UP(110, 20) - UP(8, 8), abs=1)
    with pytest.raises(OverflyError, match=r"give field\.terrain"):
        revisit_plan(Setup(band_m=(10, 15)).mission, rig.setup.site, peaks_xy, notes)
