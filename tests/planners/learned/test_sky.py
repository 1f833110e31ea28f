"""Networks in flight: the moves, their prices, the shipped models and the hand-over."""

import numpy as np
import pytest
import shapely

from overfly.flight.recording import Recording
from overfly.mission.grid import Grid
from overfly.planners.base import HandOver, Situation
from overfly.planners.coverage import Coverage
from overfly.planners.guided import Guided
from overfly.planners.learned.chores import count_boxes, relief_s
from overfly.planners.learned.sky import Chart, SkyState
from overfly.planners.policy import Policy
from overfly_hil.score import Inspection
from overfly_hil.simulation import simulate
from overfly_hil.world import DEFAULT_PLACE, World
from support.mission import mission
from support.planning import HOLED_L, SQUARE, fly, spots, task_for, view_of


def scouted(field, *centres, band_m=(10.0, 60.0)):
    task, site = task_for(field, band_m)
    hot = spots(site, *centres)
    return task, view_of(site, hot.astype(np.float32), site.inside, np.zeros_like(hot))


def test_the_estimate_of_a_full_field_is_near_the_time_to_mow_it():
    _, estimate_s = count_boxes(np.ones((60, 60), np.float32), 100.0, 1.0)
    assert 1.0 < estimate_s / (30 * 60) < 1.5  # 30 rows, two tiles wide


def test_scattered_interest_takes_longer_than_as_much_in_one_place_unless_it_is_not_worth_it():
    together, apart = np.zeros((2, 64, 64), np.float32)
    together[10:14, 10:14] = apart[4::16, 4::16] = 1
    assert count_boxes(apart, 100.0, 1.0)[1] > 3 * count_boxes(together, 100.0, 1.0)[1]
    assert count_boxes(apart, 0.01, 1.0)[1] == pytest.approx(0.16, rel=0.01)


def test_a_legs_relief_is_the_fall_in_the_estimate():
    worth = np.zeros((40, 50), np.float32)
    worth[30:36, 40:46], worth[8, 5:12] = 1, 0.5
    boxes, before_s = count_boxes(worth, 20.0, 1.0)
    foreseen_s = relief_s(worth, boxes, 1.0, np.array([[2.5, 8.5], [14.5, 8.5]]), 20.0 * 3.5)
    worth[8] = 0
    assert foreseen_s == pytest.approx(before_s - count_boxes(worth, 20.0, 1.0)[1])


@pytest.mark.parametrize("seed", range(3))
def test_any_choice_of_moves_ends_having_inspected_everything(seed):
    task, view = scouted(HOLED_L, (150, 35), (45, 140), (75, 60))
    state, random = (
        SkyState.of(Chart(task, view), view, np.array([[5, 5, 60.0]]), 1e5),
        np.random.default_rng(seed),
    )
    first = state.worth.copy(), state.tiles.copy(), state
    for _ in range(200):
        if not state.legal.any():
            break
        assert all(np.isfinite(part).all() for part in state.inputs)
        assert (state.poses[state.legal, 2] >= task.low_m).all()
        state = state.after(random.choice(np.flatnonzero(state.legal)))
    assert not state.legal.any() and state.share_left < 0.02
    assert np.array_equal(first[0], first[2].worth) and np.array_equal(first[1], first[2].tiles)


def test_no_move_is_legal_that_leaves_no_time_to_come_home():
    task, view = scouted(SQUARE, (180, 20), (20, 140))
    start = np.array([[*task.airspace.home_xy, 10.2]])
    state = SkyState.of(Chart(task, view), view, start, task.motion.return_s(0, 10) + 30)
    assert state.legal.any()
    assert (np.hypot(*(state.poses[state.legal, :2] - start[0, :2]).T) < 75).all()


@pytest.mark.parametrize("planner", [Policy, Guided])
def test_a_shipped_network_beats_the_lawnmower_round_a_hole(planner):
    task, site = task_for(HOLED_L)
    hot = spots(site, (150, 35), (200, 50), (45, 140))
    ours, mown = (fly(make(task), task, site, hot) for make in (planner, Coverage))
    assert task.airspace.allows(ours.track)
    assert Inspection.of(ours.inspected_s, hot).t90_s < 0.8 * Inspection.of(mown.inspected_s, hot).t90_s


class UntilItHandsOver(Policy):
    """In flight `route` would take the last slivers. Here the network must do the work alone."""

    def plan(self, view, situation):
        try:
            return super().plan(view, situation)
        except HandOver:
            return np.empty((0, 3))


@pytest.mark.parametrize(
    ("field", "band_m"),
    [(shapely.box(0, 0, 24, 20), (10, 60)), (shapely.box(0, 0, 400, 25), (5, 120)), (SQUARE, (20, 20))],
    ids=["tiny", "strip", "no room to climb"],
)
def test_policy_flies_shapes_that_it_never_trained_on(field, band_m):
    task, site = task_for(field, band_m)
    hot = spots(site, (15, 12), (170, 15))
    flown = fly(UntilItHandsOver(task), task, site, hot)
    assert flown.seen[site.inside].mean() > 0.95
    assert task.airspace.allows(flown.track)
    assert band_m[0] <= flown.track[:, 2].min() and flown.track[:, 2].max() <= band_m[1] + 1e-9
    assert np.isfinite(flown.inspected_s[hot]).mean() > 0.95


def test_it_hands_over_when_flying_changes_nothing_on_the_map():
    task, view = scouted(SQUARE, (100, 80))
    planner, here = Policy(task), np.array([*task.airspace.home_xy, 10.0])
    with pytest.raises(HandOver, match="policy stopped gaining"):
        for left_s in range(2000, 1800, -20):
            here = planner.plan(view, Situation(here, np.empty((0, 3)), 0, left_s))[-1]


def test_a_long_way_to_the_field_is_no_reason_to_hand_over():
    task, view = scouted(SQUARE, (100, 80))
    planner, ahead = Policy(task), np.array([[100, 80, 10.2]])
    for flown_s in range(0, 300, 20):
        here = np.array([5.0 * flown_s - 1500, 80, 10.2])
        assert np.array_equal(planner.plan(view, Situation(here, ahead, 0, 2000.0 - flown_s)), ahead)


@pytest.mark.parametrize(
    ("unseen_m", "left_m", "height_m", "goes_on"),
    [(3, 0, 10.2, False), (10, 0, 10.2, True), (0, 2, 10.2, True), (3, 0, 40.0, True)],
    ids=["a crumb unseen", "footprints unseen", "a few cells of interest", "high up"],
)
def test_it_does_not_cross_the_field_for_a_crumb(unseen_m, left_m, height_m, goes_on):
    task, site = task_for(SQUARE)
    unseen, left = (spots(site, (170, 130), radius_m=radius_m) for radius_m in (unseen_m, left_m))
    done = spots(site, (60, 60), radius_m=40)
    view = view_of(site, (done | left).astype(np.float32), site.inside & ~unseen, done)
    route = Policy(task).plan(view, Situation(np.array([20, 10, height_m]), np.empty((0, 3)), 0, 900.0))
    assert bool(len(route)) == goes_on


def test_it_keeps_the_route_in_force_and_adds_to_it():
    task, view = scouted(SQUARE, (100, 80), (40, 120))
    ahead = np.array([[30, 20, 10.2]])
    route = Policy(task).plan(view, Situation(np.array([20, 10, 10.2]), ahead, 1, 900.0))
    assert len(route) > 1 and np.array_equal(route[:1], ahead)


@pytest.mark.parametrize("planner", ["policy", "guided"])
def test_a_shipped_network_flies_a_whole_survey(tmp_path, planner):
    values = np.random.default_rng(0).random((60, 90), np.float32) / 10
    values[20:36, 30:50] += 1
    sections = {"sensor": {"fov_deg": 60, "pixels": [32, 24]}, "interest": {"above": 0.5}, "planner": planner}
    summary = simulate(
        mission(**sections), World("plot", DEFAULT_PLACE, Grid(0, 0, 1.0, 60, 90), values), tmp_path
    )
    assert summary["end_reason"] == "survey complete"
    assert summary["simulation"]["inspected_share"] > 0.95
    assert summary["execution_provider"] == "CPUExecutionProvider"
    assert not list(Recording(tmp_path).records("fault"))


def test_a_point_sensor_is_left_to_route_and_the_pilot_is_told(tmp_path):
    values = np.zeros((40, 50), np.float32)
    values[10:30, 20:40] = 1
    point = mission(sensor={"kind": "point", "rate_hz": 1}, interest={"above": 0.5}, planner="guided")
    summary = simulate(point, World("plot", DEFAULT_PLACE, Grid(0, 0, 1.0, 40, 50), values), tmp_path)
    said = [record.fields["text"] for record in Recording(tmp_path).records("status")]
    assert said.count("guided needs a camera, now on route") == 1
    assert summary["simulation"]["inspected_share"] > 0.9
