"""The flight loop on real PX4, over UDP, with its worker on a thread, and faults from a ground station."""

import math
import socket
import struct
import time
from contextlib import closing

import numpy as np
import pytest
import shapely

from overfly.autopilot.items import FENCE, MISSION, Item
from overfly.autopilot.transport import open_transport
from overfly.autopilot.vehicle import Mode
from overfly.autopilot.wire import Framer, mavlink
from overfly.errors import InputError
from overfly.flight import rolling
from overfly.flight.clock import BootClock
from overfly.flight.recording import Recording
from overfly_hil.faults.companion import FRAME, HOME, Companion, NoiseCamera, Setup, fixed
from overfly_hil.faults.injection import RETURN, fence_items, place
from overfly_hil.faults.rig import Killed
from overfly_hil.ground import Slope
from overfly_hil.px4 import Px4Sitl

pytestmark = pytest.mark.px4

ZIGZAG = [(x, y, 10) for i, y in enumerate(range(8, 76, 12)) for x in ((10, 70), (70, 10))[i % 2]][1:]


class Bench:
    """overfly's transport, which it listens in on, and a ground station that follows a script."""

    def __init__(self, px4, ground, folder):
        self._px4, self._ground, self._folder, self._framer = px4, ground, folder, Framer()
        self.sent, self.script, self.before_send = [], [], lambda message: None

    def fly(self, route, speed_mps=7, **setup):
        self._out = self._folder / f"flight{len(self.sent)}"
        setup = Setup(planner=fixed(route), speed_mps=speed_mps, **setup)
        companion = Companion(setup, self._out, threaded=True)
        companion.surveyor.warm_up()
        with closing(open_transport(self._px4.url)) as self._transport:
            return companion.fly(self, BootClock(), NoiseCamera(), on_progress=self._follow_script)

    def read(self, timeout_s):
        return self._transport.read(timeout_s)

    def write(self, data):
        for *_, message in self._framer.feed(data):
            self.before_send(message)
            self.sent.append(message)
        self._transport.write(data)

    def ground(self, message):
        self._ground.sendto(
            message.pack(mavlink.MAVLink(None, 255, 190)), ("127.0.0.1", self._px4.ground_port)
        )

    def select(self, mode):
        values = (1, *mode.value, 0, 0, 0, 0)
        self.ground(mavlink.MAVLink_command_long_message(0, 1, mavlink.MAV_CMD_DO_SET_MODE, 0, *values))

    def upload(self, items, kind=MISSION):
        system = self._px4.instance + 1
        self.ground(mavlink.MAVLink_mission_count_message(system, 1, len(items), kind))
        for seq, item in enumerate(items):
            self.ground(mavlink.MAVLink_mission_item_int_message(system, 1, seq, *item, kind))

    def set_integer(self, name, value):
        (bits,) = struct.unpack("<f", struct.pack("<i", value))
        self.ground(mavlink.MAVLink_param_set_message(self._px4.instance + 1, 1, name.encode(), bits, 6))

    def of_type(self, kind):
        return [message for message in self.sent if message.get_type() == kind]

    @property
    def told(self):
        return "\n".join(message.text for message in self.of_type("STATUSTEXT"))

    @property
    def track(self):
        records = Recording(self._out).records("position")
        return np.array([[record.time_s, *record.fields["pose"][:3]] for record in records])

    def miss_m(self, point):
        return np.linalg.norm(self.track[:, 1:] - point, axis=1).min()

    def _follow_script(self, progress):
        assert progress.flight_time_s < 400, "the flight does not end"
        if self.script and progress.flight_time_s > self.script[0][0]:
            _, action, *arguments = self.script.pop(0)
            action(*arguments)


def die():
    raise Killed


@pytest.fixture
def rangefinder():
    return False


@pytest.fixture
def bench(tmp_path, rangefinder):
    try:
        sitl = Px4Sitl(
            *FRAME.to_latlon(*HOME), speed=8, rangefinder=rangefinder, params={"RTL_RETURN_ALT": 10}
        )
    except InputError as error:
        pytest.skip(str(error))
    with sitl, socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as ground:
        yield Bench(sitl, ground, tmp_path)


@pytest.mark.parametrize(("rangefinder", "terrain"), [(False, None), (True, Slope(0))])
def test_a_survey_with_a_pause_keeps_its_route_and_its_speed(bench, terrain):
    bench.script = [(30, bench.select, Mode.HOLD), (36, bench.select, Mode.MISSION)]
    outcome = bench.fly(ZIGZAG, ground=terrain)

    assert outcome.end_reason == "survey complete"
    assert outcome.counts["takeovers"] == 1
    assert 3 <= outcome.counts["uploads"] <= 6
    assert "rangefinder" not in bench.told  # PX4's height drifts, which is not the ground
    flown = bench.track
    assert max(map(bench.miss_m, ZIGZAG)) < 4
    assert math.dist(flown[-1, 1:3], HOME) < 2
    speeds_mps = np.hypot(*(flown[5:, 1:3] - flown[:-5, 1:3]).T) / (flown[5:, 0] - flown[:-5, 0])
    on_last_row = (abs(flown[5:, 2] - 68) < 2) & (flown[5:, 3] < 11)
    assert speeds_mps[on_last_row].max() > 5.3  # PX4's own is 5: ours outlasted the uploads and the pause


@pytest.mark.parametrize("rangefinder", [True])
def test_by_a_rangefinder_it_flies_low_until_it_dies_and_then_climbs_over_unsounded_ground(bench):
    bench.script = [(28, die)]
    with pytest.raises(Killed):
        bench.fly([(110, 8, 10), (110, 75, 10)], speed_mps=5)
    x_m, height_m = bench.track[:, [1, 3]].T
    assert 9 < np.median(height_m[x_m > 20]) < 12
    far_corner = next(item for item in bench.of_type("MISSION_ITEM_INT")[::-1] if item.param1 > 1)
    assert far_corner.z > 7 + 0.1 * math.dist((x_m[-1], 8), (110, 75))  # 8 m, less PX4's drift


def test_restarted_in_the_air_it_knows_its_mission_and_the_time_spent(bench):
    bench.script = [(25, die)]
    with pytest.raises(Killed):
        bench.fly(ZIGZAG)
    outcome = bench.fly([(100, 70, 10)])

    assert outcome.end_reason == "survey complete"
    assert outcome.takeoff_s < -20
    assert bench.miss_m((100, 70, 10)) < 4


def test_an_edit_that_keeps_the_target_just_before_an_upload_is_not_replaced(bench):
    def edit(message):
        if message.get_type() == "MISSION_REQUEST_LIST":
            bench.before_send = lambda message: None
            ours = [
                Item(*(getattr(m, name) for name in Item._fields)) for m in bench.of_type("MISSION_ITEM_INT")
            ]
            kept = [item._replace(current=0, param1=0) for item in ours[2:7]]  # PX4 stays at its index
            bench.upload([*ours[:2], *kept, place(16, 30, 60, 12), RETURN])
            time.sleep(0.03)

    bench.script = [(5, setattr, bench, "before_send", edit)]
    assert bench.fly(ZIGZAG).counts["uploads"] == 1
    assert "not my mission" in bench.told
    assert bench.miss_m((30, 60, 12)) < 3


def test_the_pilot_is_told_when_a_fence_makes_px4_drop_the_mission(bench):
    fence = fence_items(shapely.box(-20, -20, 140, 25))
    bench.script = [(16, bench.upload, fence, FENCE), (30, bench.select, Mode.RETURN)]
    assert bench.fly(ZIGZAG).end_reason == "mission dropped"
    assert "select Return" in bench.told
    assert math.dist(bench.track[-1, 1:3], HOME) < 2


@pytest.mark.parametrize(("name", "value"), [("SIM_GPS_USED", 0), ("COM_FLT_TIME_MAX", 20)])
def test_a_failsafe_is_left_alone(bench, name, value):
    bench.script = [(14, bench.set_integer, name, value)]
    outcome = bench.fly(ZIGZAG)
    assert outcome.end_reason in ("failsafe", "position lost")
    assert outcome.counts["uploads"] == 1


def test_a_waypoint_that_px4_flies_past_is_given_up(bench, monkeypatch):
    route = [(20, 8, 10), (60, 8, 10), (90, 8.5, 10), (100, 40, 10)]
    monkeypatch.setattr(
        rolling.Rules, "_radius_m", lambda self, before, corner, after: 0.02 if corner[0] == 60 else 2.0
    )
    monkeypatch.setattr(rolling, "TIGHT_RADIUS_M", 0.02)
    outcome = bench.fly(route, speed_mps=5)
    assert (outcome.end_reason, outcome.counts["overruns"]) == ("survey complete", 1)
    assert bench.miss_m(route[-1]) < 3
