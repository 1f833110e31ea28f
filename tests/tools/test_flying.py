"""The commands that fly, over a serial port and in processes of their own."""

import signal
import time
from pathlib import Path

import cv2
import numpy as np
import pytest

from overfly.autopilot import requests
from overfly.mission.geodesy import LocalFrame
from overfly_hil import bench
from support.rig import (
    Aircraft,
    assert_found_the_spot,
    command_line,
    has_mapped,
    process,
    serial_port,
    served,
    summary_of,
    wait_until,
    wired,
)
from support.segmenters import own_model

pytestmark = pytest.mark.real_time

FLY = "fly mission.yaml --world world.tif --arm --out flown --connect "
FILM = "fly mission.yaml --arm --out flown --connect "
BENCH = "hil bench --out flown --connect "
SIM = "sim mission.yaml --world world.tif "


@pytest.fixture
def overfly(tmp_path, monkeypatch, capsys):
    return command_line(tmp_path, monkeypatch, capsys)


@pytest.fixture
def film(tmp_path):
    """The sensor section for a video whose frames are all near 120."""
    writer = cv2.VideoWriter(str(tmp_path / "film.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (160, 128))
    for seed in range(50):
        writer.write(np.random.default_rng(seed).integers(110, 131, (128, 160, 3), np.uint8))
    writer.release()
    return {"fov_deg": 60, "pixels": [160, 128], "mount": "gimbal", "source": "film.avi"}


def test_a_video_flies_a_simulator_and_the_flight_replays(overfly, film):
    with wired(Aircraft(), speed=20) as url:
        status, _, err = overfly(FILM + url, sensor=film, interest={"above": 200})
    summary = summary_of("flown")
    assert status == 0, err
    assert summary["end_reason"] == "survey complete"
    assert summary["seen_m2"] > 0.95 * summary["field_m2"]
    assert summary["hotspots"] == 0
    assert overfly("replay flown")[0] == 0
    assert Path("flown-replay/map.tif").read_bytes() == Path("flown/map.tif").read_bytes()


def test_a_video_is_segmented_beside_the_link_and_replays_without_the_model(overfly, film, tmp_path):
    model = own_model(tmp_path)
    sensor = {**film, "kind": "segmentation", "model": str(model)}
    with wired(Aircraft(), speed=20) as url:
        status, _, err = overfly(FILM + url, sensor=sensor, interest={"classes": "weed", "cover_percent": 99})
    summary = summary_of("flown")
    assert status == 0, err
    assert summary["seen_m2"] > 0.9 * summary["field_m2"]
    assert "frames_dropped" in summary["counts"]
    model.unlink()
    assert overfly("replay flown")[0] == 0
    assert Path("flown-replay/map.tif").read_bytes() == Path("flown/map.tif").read_bytes()


def test_a_fast_simulator_that_is_slow_to_answer_is_waited_for(overfly):
    asked_s = []

    def busy(message):
        if message.get_type() != "PARAM_VALUE":
            return message
        asked_s.append(aircraft.time_s)
        return message if asked_s[-1] - asked_s[0] > requests.TRIES * requests.RETRY_S else None

    aircraft = Aircraft(edit=busy, params={"COM_RC_OVERRIDE": 0})
    with wired(aircraft) as url:
        _, _, err = overfly(FLY + url)
    assert asked_s[-1] - asked_s[0] > requests.TRIES * requests.RETRY_S
    assert err.endswith("overfly: moving the sticks would not take over: set COM_RC_OVERRIDE to 1\n")


def deaf_to_the_question(message):
    return None if getattr(message, "param_id", "") == "SYS_AUTOSTART" else message


@pytest.mark.parametrize("command", [FLY, FILM, BENCH])
@pytest.mark.parametrize("options", [{"simulating": False}, {"edit": deaf_to_the_question}])
def test_made_up_frames_steer_only_a_vehicle_that_says_it_simulates(
    overfly, film, monkeypatch, command, options
):
    monkeypatch.setattr(requests, "TRIES", 2)
    aircraft = Aircraft(**options)
    with wired(aircraft, speed=10) as url:
        status, _, err = overfly(command + url, sensor=film)
    assert status == 1
    assert "does not say that it is simulating" in err.splitlines()[-1]
    assert aircraft.changes() == []
    assert not Path("flown").exists()


@pytest.mark.parametrize(("command", "silence_s"), [(FLY, 4), (BENCH, 0)])
def test_the_guard_holds_again_after_a_reconnect(overfly, command, silence_s):
    """What comes back flies our own mission, so that only the guard can keep us from steering it."""
    aircraft = Aircraft()
    with serial_port() as (master, url), process(command + url) as child:
        with served(aircraft, master, url, 20):
            wait_until(has_mapped, child)
        aircraft.params["SYS_AUTOSTART"] = 4001
        aircraft.advance(aircraft.time_s + 5)
        time.sleep(silence_s)
        with served(aircraft, master, url, 60):
            back_s = aircraft.time_s + 2  # what was on the wire before the change has arrived by then
            wait_until(lambda: aircraft.time_s > back_s, child)
            before = len(aircraft.changes())
            child.communicate(timeout=120)
    assert aircraft.changes()[before:] == []
    assert aircraft.landed
    assert summary_of("flown")["end_reason"] != "survey complete"
    assert child.returncode == (command == BENCH)


def test_the_bench_flies_wherever_the_vehicle_is_and_judges_it(overfly, monkeypatch):
    monkeypatch.setattr(bench, "AREA_M2", 1500)
    monkeypatch.setitem(bench.MISSION, "sensor", {"fov_deg": 60, "pixels": [160, 128]})
    aircraft = Aircraft(LocalFrame(-2.5, -89.5))
    with wired(aircraft) as url:
        status, out, _ = overfly(BENCH + url)
    rows = [line for line in out.splitlines() if line.endswith(("pass", "FAIL"))]
    assert aircraft.landed
    assert len(rows) == 8
    assert rows[0].endswith("pass")
    assert "none" not in "".join(rows)
    assert status == ("FAIL" in out)  # which depends on this machine's load


def test_the_bench_fails_what_is_slow_or_never_happened():
    stopwatch = bench.Stopwatch()
    stopwatch.heartbeats_s = [0, 1, 3, 4]
    summary = {
        "frame_ms": {"p99": 12},
        "replan_ms": {"p99": 1500},
        "counts": {"frames": 990, "frames_dropped": 10},
        "records_lost": 0,
        "simulation": {"inspected_share": 0.95},
    }
    failed = [measure.name for measure in bench.measures(summary, stopwatch) if not measure.passed]
    assert failed == ["a replan, p99", "slowest upload", "longest between heartbeats"]


@pytest.mark.parametrize("kind", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_flight_lands_replays_and_resumes(overfly, kind):
    aircraft = Aircraft()
    with wired(aircraft, speed=20) as url, process(FLY + url) as child:
        wait_until(has_mapped, child)
        child.send_signal(kind)
        child.communicate(timeout=120)
    aircraft.advance(aircraft.time_s + 400)
    assert aircraft.landed
    if kind == signal.SIGTERM:
        assert (child.returncode, summary_of("flown")["end_reason"]) == (130, "interrupted")

    status, out, _ = overfly("replay flown --out again")
    assert status == 0
    assert ("cut off" in out) == (kind == signal.SIGKILL)
    assert summary_of("again")["seen_m2"] > 0
    if kind == signal.SIGTERM:
        return  # its folder is whole, like the one that the next test resumes

    assert overfly(SIM + "--resume flown --out next")[0] == 0
    summary = summary_of("next")
    earlier_s = summary["simulation"]["flown_s"] - summary["flight_time_s"]
    assert earlier_s == pytest.approx(summary_of("again")["flight_time_s"], abs=1)
    assert_found_the_spot(Path("next"))


def test_a_resumed_simulation_is_scored_over_both_batteries(overfly):
    everything = {"interest": {"above": 0}, "planner": "coverage"}
    assert overfly(SIM + "--budget 130 --out first", **everything)[0] == 0
    assert overfly(SIM + "--resume first --out second", **everything)[0] == 0
    first, second = summary_of("first"), summary_of("second")
    was, now = first["simulation"], second["simulation"]
    assert 0.2 < was["inspected_share"] < 0.9 < now["inspected_share"]
    assert now["flown_s"] == pytest.approx(first["flight_time_s"] + second["flight_time_s"], abs=0.02)
    assert first["flight_time_s"] < now["t90_s"] < now["flown_s"]
    at_landing = np.interp(first["flight_time_s"], *np.transpose(now["curve"]))
    assert at_landing == pytest.approx(was["inspected_share"], abs=0.001)
    assert overfly("replay second")[0] == 0
