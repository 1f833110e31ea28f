import json
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from overfly.flight.surveyor import Surveyor
from overfly.mission.geodesy import LocalFrame
from overfly_hil.autopilot import BuiltinAutopilot, serve
from overfly_tools.bench.survey import targets
from overfly_tools.cli import flying
from support.mission import FRAME, corners, lon_lat, square, write_json
from support.rig import BOUNDARY, assert_found_the_spot, command_line, summary_of


@pytest.fixture
def overfly(tmp_path, monkeypatch, capsys):
    return command_line(tmp_path, monkeypatch, capsys)


def test_help_loads_nothing_heavy():
    code = "import sys; from overfly_tools.cli import run; run([]); print('numpy' in sys.modules)"
    out = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "sim " in out
    assert out.endswith("False\n")


def test_threads_sleep_while_they_wait(monkeypatch):
    monkeypatch.delenv("OMP_WAIT_POLICY", raising=False)
    code = (
        "import os, overfly_tools.cli as cli\ntry: cli.main()\nfinally: print(os.getenv('OMP_WAIT_POLICY'))"
    )
    out = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert out.endswith("PASSIVE\n")


def test_init_writes_a_mission_that_checks_and_never_overwrites(overfly, tmp_path):
    write_json(tmp_path / "Süd#1:.geojson", {"type": "Polygon", "coordinates": [lon_lat(square(50))]})
    (tmp_path / "plans").mkdir()
    assert overfly("init Süd#1:.geojson --out plans/south.yaml")[0] == 0
    status, out, _ = overfly("check plans/south.yaml")
    assert status == 0
    assert "area: 10000 m2\n" in out
    assert 9 * 100 / 5 < int(re.search(r"lawnmower: (\d+) s", out)[1]) < 340

    Path("plans/south.yaml").write_text("edited")
    assert overfly("init Süd#1:.geojson --out plans/south.yaml")[0] == 2
    assert Path("plans/south.yaml").read_text() == "edited"


def test_sim_finds_the_spot_and_keeps_earlier_flights(overfly):
    Path("flights/007").mkdir(parents=True)
    status, out, _ = overfly("sim mission.yaml --world world.tif --budget 300")
    folder = Path("flights/008")
    assert status == 0
    assert f"report: {folder / 'report.html'}" in out
    assert_found_the_spot(folder)

    before = {path: path.read_bytes() for path in folder.rglob("*.*")}
    status, _, err = overfly(f"sim mission.yaml --world world.tif --out {folder}")
    assert (status, err.count("\n")) == (2, 1)
    assert "already holds a flight" in err
    assert {path: path.read_bytes() for path in folder.rglob("*.*")} == before

    (folder / "report.html").unlink()
    assert overfly(f"report {folder}")[0] == 0
    assert (folder / "report.html").read_bytes() == before[folder / "report.html"]


def test_the_demo_beats_a_lawnmower(overfly):
    status, out, _ = overfly("demo --out demo")
    assert status == 0
    assert float(re.search(r"([\d.]+) times as fast", out)[1]) > 2
    assert Path("demo/report.html").is_file()


def test_the_weeds_demo_inspects_the_weeds_and_its_map_beats_single_frames(overfly, monkeypatch):
    monkeypatch.setattr(flying, "WEEDS_AREA_M2", 2500)
    monkeypatch.setitem(flying.WEEDS_MISSION, "flight", {"altitude_m": [10, 40], "budget_s": 200})
    status, out, _ = overfly("demo --scene weeds --out demo")
    simulation = summary_of("demo")["simulation"]
    assert status == 0
    assert "generated pictures only" in out
    assert simulation["inspected_share"] > 0.9
    assert simulation["miou"] > simulation["frame_miou"]
    assert simulation["iou"]["weed"] > 0.6
    assert Path("demo/report.html").is_file()


def fly_over_udp(overfly, autopilot):
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        url = f"udpin:127.0.0.1:{probe.getsockname()[1]}"
    with serve(autopilot, url, speed=20):
        return overfly(f"fly mission.yaml --connect {url} --world world.tif --arm --out flown")


@pytest.mark.real_time
def test_fly_over_a_real_socket(overfly):
    autopilot = BuiltinAutopilot(*FRAME.to_latlon(-20, -20))
    status, _, err = fly_over_udp(overfly, autopilot)
    assert status == 0, err
    assert autopilot.landed
    assert_found_the_spot(Path("flown"))


SIM = "sim mission.yaml --world world.tif --out out"


@pytest.mark.parametrize(
    ("command", "sections", "words"),
    [
        (SIM, {"intrest": {"above": 1}}, "did you mean 'interest'"),
        (SIM, {"field": {"boundary": corners(square(28), LocalFrame(8.5, 47.4))}}, "swapped"),
        (SIM, {"field": {"boundary": [BOUNDARY[i] for i in (0, 2, 1, 3)]}}, "crosses itself"),
        (SIM, {"field": {"boundary": corners(square(2))}}, "larger field"),
        (SIM, {"flight": {"altitude_m": [40, 10]}}, "inverted"),
        (SIM, {"flight": {"altitude_m": [10, 40], "budget_s": 20}}, "too small to take off"),
        (SIM + " --budget 20", {}, "too small to take off"),
        (SIM + " --budget nan", {}, "--budget"),
        (SIM + " --planner zigzag", {}, "use route"),
        (SIM + " --autopilot ardupilot", {}, "use builtin or px4"),
        (SIM + " --autopilot px4 --speed 0", {}, "give a speed"),
        (SIM + " --speed 4", {}, "leave out --speed"),
        (SIM + " --elevation nan", {}, "--elevation"),
        (SIM + " --resume nowhere", {}, "not a flight folder"),
        ("replay .", {}, "not a flight folder"),
        ("hil bench --connect nonsense", {}, "connection"),
        (SIM + " --seed -1", {}, "--seed"),
        (SIM + " --wrold x", {}, "overfly sim --help"),
        ("sim mission.yaml --world mission.yaml", {}, "as a raster"),
        ("sim world.tif --world mission.yaml", {}, "not UTF-8 text"),
        ("sim mission.yaml --world world.tif --out world.tif", {}, "not a folder"),
        ("check nowhere.yaml", {}, "cannot read nowhere.yaml"),
        ("check mission.yaml", {"field": {}}, "field.boundary is missing"),
        ("fly mission.yaml --connect /dev/null", {}, "sensor.source"),
        ("fly mission.yaml --connect nonsense --world world.tif", {}, "connection"),
        ("init world.tif --out new.yaml", {}, "not UTF-8 text"),
        ("report .", {}, "flight"),
        ("bench survey mission.yaml --json out.json", {}, "as a raster"),
        ("bench survey --json world.tif", {}, "would overwrite"),
    ],
)
def test_bad_input_exits_2_with_one_line_and_writes_nothing(overfly, tmp_path, command, sections, words):
    status, out, err = overfly(command, **sections)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert words in err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["mission.yaml", "world.tif"]


def test_the_benchmark_counts_a_case_that_never_finishes_against_us():
    good = {
        "speedup": 2.0,
        "map_shift_cells": 0.1,
        "within_2_sigma": 0.95,
        "replan_p99_ms": 20,
        "times_real_time": 80,
        "memory_mb": 300,
    }
    assert all(target["met"] for target in targets([good], fuse_ms=2, demo_s=10))
    results = targets([good, good, good | {"speedup": None, "within_2_sigma": 0.995}], fuse_ms=2, demo_s=10)
    assert [target["measured"] for target in results if not target["met"]] == [0, 99.5]


def test_ctrl_c_ends_a_flight_and_keeps_what_it_saw(overfly, monkeypatch):
    fuse = Surveyor.fuse

    def fuse_and_press(surveyor, look):
        if 40 <= look.time_s < 40.19:
            signal.raise_signal(signal.SIGINT)
        fuse(surveyor, look)

    monkeypatch.setattr(Surveyor, "fuse", fuse_and_press)
    status, _, err = overfly(SIM)
    summary = json.loads(Path("out/summary.json").read_text())
    assert (status, summary["end_reason"]) == (130, "interrupted")
    assert err.endswith("overfly: interrupted\n")
    assert summary["seen_m2"] > 0
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
