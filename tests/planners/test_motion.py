import numpy as np
import pytest

from overfly.mission.geodesy import LocalFrame
from overfly.planners.motion import Motion
from support.px4_recordings import read


def test_legs_take_the_longer_of_their_level_and_vertical_times():
    times = Motion(5.0).times(np.array([[0, 0, 10], [100, 0, 10], [200, 0, 40], [300, 0, 100], [400, 0, 10]]))
    assert np.diff(times) == pytest.approx([20, 20, 22.5, 62.5], abs=0.3)


def test_sharper_corners_cost_more_and_slight_ones_nothing():
    def cost_s(turn_deg):
        turn = np.radians(turn_deg)
        route = np.array([[-100, 0, 10], [0, 0, 10], [100 * np.cos(turn), 100 * np.sin(turn), 10]])
        return Motion(5.0).times(route)[-1] - 40.4

    assert cost_s(20) == pytest.approx(0, abs=1e-6)
    assert 0 < cost_s(45) < cost_s(90) < cost_s(135) <= cost_s(180) < 5


@pytest.mark.parametrize(("number", "flown_s"), [(25, 421.0), (26, 832.0)])
def test_it_predicts_recorded_px4_flights(shared, number, flown_s):
    items = [m for m in read(shared, number).messages if m.get_type() == "MISSION_ITEM_INT"]
    frame = LocalFrame(items[0].x / 1e7, items[0].y / 1e7)
    route = np.array([[*frame.to_xy(item.x / 1e7, item.y / 1e7), item.z] for item in items])
    motion = Motion(5.0)
    assert motion.takeoff_s(10) + motion.times(route)[-1] == pytest.approx(flown_s, rel=0.05)
