"""Firmware that gives its mission, fence and rally points no ids."""

import pytest
import shapely

from overfly.autopilot.items import FENCE, Item
from overfly.autopilot.wire import mavlink
from overfly.errors import OverflyError
from overfly_hil.autopilot import storage, telemetry
from overfly_hil.autopilot.wire import Link
from overfly_hil.faults.companion import FIELD, ROWS, Fickle
from overfly_hil.faults.injection import FAULTS, fence_items, pilots_mission, place, upload
from support.flight import fly_safely, rig_for, sent

IDS = {storage.MISSION_ACK.id: 1, storage.MISSION_COUNT.id: 1, mavlink.MAVLINK_MSG_ID_MISSION_CURRENT: 3}


@pytest.fixture(autouse=True)
def without_ids(monkeypatch):
    def send(self, layout, *values, usual=Link.send):
        ids = IDS.get(layout.id, 0)
        usual(self, layout, *values[: len(values) - ids], *[0] * ids)

    monkeypatch.setattr(Link, "send", send)
    monkeypatch.setattr(telemetry, "FIRMWARE", 1 << 24 | 15 << 16)


@pytest.mark.parametrize("link", [{}, {"loss": 0.1, "delay_s": 0.03}])
def test_it_flies_a_survey(tmp_path, link):
    rig = rig_for(tmp_path)
    rig.upload(pilots_mission(rig))
    vars(rig.quality).update(link)
    assert fly_safely(rig).end_reason == "survey complete"
    assert max(rig.miss_m(point) for point in ROWS) < 3


def last_waypoint_raised(rig):
    items = [Item(**item._asdict()) for item in rig.autopilot.mission]
    items[-2] = items[-2]._replace(z=items[-2].z + 5)
    return items


@pytest.mark.parametrize(
    "fault", [FAULTS["pilot-mission"], FAULTS["pilot-edit"], lambda rig: upload(last_waypoint_raised, rig)]
)
def test_a_pilots_upload_is_left_alone(tmp_path, fault):
    rig = rig_for(tmp_path)
    rig.after(20, lambda: fault(rig))
    assert fly_safely(rig).end_reason == "another mission"


def test_a_fence_is_kept_to(tmp_path):
    rig = rig_for(tmp_path, planner=Fickle, budget_s=200)
    fence = FIELD.buffer(10).envelope - shapely.box(112, 72, 200, 200)
    rig.upload(fence_items(fence), FENCE)
    assert fly_safely(rig).end_reason == "budget"
    assert fence.covers(shapely.LineString([point[1:3] for point in rig.monitor.track]))


def test_rally_points_are_a_refusal(tmp_path):
    rig = rig_for(tmp_path)
    rig.upload([place(mavlink.MAV_CMD_NAV_RALLY_POINT, 100, 70)], storage.RALLY)
    with pytest.raises(OverflyError, match="rally"):
        rig.fly()
    assert not sent(rig, "MISSION_COUNT")
