"""The flight loop on real PX4, over UDP, with its worker on a thread."""

import math
import socket
from contextlib import closing

import numpy as np
import pytest

from overfly.autopilot.transport import open_transport
from overfly.autopilot.vehicle import Mode
from overfly.autopilot.wire import mavlink
from overfly.errors import InputError
from overfly.flight.clock import BootClock
from overfly.flight.loop import Flight
from overfly.flight.recorder import Recorder
from overfly.flight.recording import Recording
from overfly.flight.surveyor import Surveyor
from overfly_hil.px4 import Px4Sitl
from support.flight import FIELD, HOME, Killed, NoiseCamera, fixed, small_mission
from support.mission import FRAME, site_of

pytestmark = pytest.mark.px4

SPEED_MPS = 7
ZIGZAG = [(x, y, 10) for i, y in enumerate(range(8, 76, 12)) for x in ((10, 70), (70, 10))[i % 2]][1:]


@pytest.fixture
def px4():
    try:
        sitl = Px4Sitl(*FRAME.to_latlon(*HOME), speed=8)
    except InputError as error:
        pytest.skip(str(error))
    with sitl:
        yield sitl


def fly(px4, out, route, on_progress=None):
    mission, site = small_mission(speed_mps=SPEED_MPS), site_of(FIELD)
    surveyor = Surveyor(mission, site, planner=fixed(route))
    surveyor.warm_up()
    recorder = Recorder(out, mission, site, seed=0, threaded=True)
    with closing(recorder), closing(open_transport(px4.url)) as transport:
        parts = {"transport": transport, "clock": BootClock(), "camera": NoiseCamera()}
        options = {"arm": True, "synthetic": True, "threaded": True, "on_progress": on_progress}
        return Flight(mission, site, surveyor, recorder, **parts, **options).run()


def track(out):
    return np.array(
        [[record.time_s, *record.fields["pose"][:3]] for record in Recording(out).records("position")]
    )


def test_a_survey_with_a_pause_keeps_its_route_and_its_speed(px4, tmp_path):
    script = [(30, Mode.HOLD), (36, Mode.MISSION)]

    def pilot(progress):
        if script and progress.flight_time_s > script[0][0]:
            values = (1, *script.pop(0)[1].value, 0, 0, 0, 0)
            command = mavlink.MAVLink_command_long_message(0, 1, mavlink.MAV_CMD_DO_SET_MODE, 0, *values)
            ground.sendto(command.pack(mavlink.MAVLink(None, 255, 190)), ("127.0.0.1", px4.ground_port))

    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as ground:
        outcome = fly(px4, tmp_path / "out", ZIGZAG, pilot)

    assert outcome.end_reason == "survey complete"
    assert outcome.counts["takeovers"] == 1
    assert 3 <= outcome.counts["uploads"] <= 6
    flown = track(tmp_path / "out")
    assert all(np.linalg.norm(flown[:, 1:] - point, axis=1).min() < 4 for point in ZIGZAG)
    assert math.dist(flown[-1, 1:3], HOME) < 2
    speeds_mps = np.hypot(*(flown[5:, 1:3] - flown[:-5, 1:3]).T) / (flown[5:, 0] - flown[:-5, 0])
    on_last_row = (abs(flown[5:, 2] - 68) < 2) & (flown[5:, 3] < 11)
    assert speeds_mps[on_last_row].max() > 5.3  # PX4's own is 5: ours outlasted the uploads and the pause


def test_restarted_in_the_air_it_knows_its_mission_and_the_time_spent(px4, tmp_path):
    def die(progress):
        if progress.flight_time_s > 25:
            raise Killed

    with pytest.raises(Killed):
        fly(px4, tmp_path / "first", ZIGZAG, die)
    outcome = fly(px4, tmp_path / "second", [(100, 70, 10)])

    assert outcome.end_reason == "survey complete"
    assert outcome.takeoff_s < -20
    assert np.linalg.norm(track(tmp_path / "second")[:, 1:] - (100, 70, 10), axis=1).min() < 4
