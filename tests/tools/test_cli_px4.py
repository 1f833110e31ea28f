"""The command line on real PX4."""

import os
import signal
from pathlib import Path

import pytest

from overfly.errors import InputError
from overfly.flight.recording import Recording
from overfly.mission.geodesy import LocalFrame
from overfly_hil.px4 import Px4Sitl, find_px4
from support.mission import FRAME, corners, square
from support.rig import (
    HOME_XY,
    assert_found_the_spot,
    command_line,
    has_mapped,
    process,
    summary_of,
    wait_until,
    write_world,
)

pytestmark = pytest.mark.px4


@pytest.fixture
def overfly(tmp_path, monkeypatch, capsys):
    try:
        find_px4()
    except InputError as error:
        pytest.skip(str(error))
    return command_line(tmp_path, monkeypatch, capsys)


@pytest.mark.parametrize(
    ("frame", "elevation_m"), [(LocalFrame(-16.5, -68.2), 4100), (LocalFrame(31.5, 35.45), -420)]
)
def test_both_autopilots_fly_the_same_survey_alike(overfly, frame, elevation_m):
    write_world(Path("world.tif"), frame)
    sections = {"field": {"boundary": corners(square(28), frame)}, "planner": "coverage"}
    sections["interest"] = {"above": 0}  # everything: one small spot's T90 hangs on a cell or two
    for name in ("px4", "builtin"):
        command = f"sim mission.yaml --world world.tif --autopilot {name} --elevation {elevation_m}"
        status, _, err = overfly(f"{command} --out {name}", **sections)
        assert status == 0, err
        assert summary_of(name)["simulation"]["rmse"] < 1
        home = next(Recording(name).records("home"))
        assert home.fields["alt_amsl_m"] == pytest.approx(elevation_m, abs=3)
    px4, builtin = summary_of("px4"), summary_of("builtin")
    assert px4.keys() == builtin.keys()
    assert px4["simulation"]["t90_s"] == pytest.approx(builtin["simulation"]["t90_s"], rel=0.1)


def test_the_shipped_policy_flies_a_whole_survey(overfly):
    status, _, err = overfly(
        "sim mission.yaml --world world.tif --autopilot px4 --planner policy --out flown"
    )
    assert status == 0, err
    assert summary_of("flown")["end_reason"] == "survey complete"
    assert_found_the_spot(Path("flown"))


def test_a_running_sitl_passes_the_check_is_flown_and_replays(overfly):
    with Px4Sitl(*FRAME.to_latlon(*HOME_XY), speed=8) as px4:
        status, out, err = overfly(f"check mission.yaml --connect {px4.url}")
        assert status == 0, err
        assert "PX4 has no fence" in out
        status, _, err = overfly(f"fly mission.yaml --connect {px4.url} --world world.tif --arm --out flown")
    assert status == 0, err
    assert summary_of("flown")["end_reason"] == "survey complete"
    assert_found_the_spot(Path("flown"))
    assert overfly("replay flown")[0] == 0
    assert Path("flown-replay/map.tif").read_bytes() == Path("flown/map.tif").read_bytes()


@pytest.mark.skipif(not Path("/proc/thread-self/children").exists(), reason="needs Linux's list of children")
@pytest.mark.parametrize(
    ("who", "status", "words"), [("overfly", 130, "interrupted"), ("px4", 1, "SITL ended")]
)
def test_when_either_is_stopped_so_is_the_other(overfly, who, status, words):
    with process("sim mission.yaml --world world.tif --autopilot px4 --out flown") as child:
        wait_until(has_mapped, child)
        px4 = int(Path(f"/proc/{child.pid}/task/{child.pid}/children").read_text())
        os.kill(px4 if who == "px4" else child.pid, signal.SIGKILL if who == "px4" else signal.SIGTERM)
        _, err = child.communicate(timeout=120)
    assert child.returncode == status
    assert words in err.splitlines()[-1]
    assert not Path(f"/proc/{px4}").exists()
    assert overfly("replay flown")[0] == 0
