import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio

from overfly.errors import InputError
from overfly.flight.journal import read_records
from overfly.flight.resume import restore
from overfly.flight.surveyor import Surveyor
from overfly_hil.generate import generate_world
from overfly_hil.simulation import simulate
from overfly_tools.replay import replay
from overfly_tools.report import build_report
from support.record import FRAME, WARM_SPOTS, contents, fly, read_json, survey


@pytest.fixture(scope="module")
def flown(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flights") / "first"
    fly(folder, seconds=30)
    return folder


@pytest.fixture
def flight(flown, tmp_path):
    return shutil.copytree(flown, tmp_path / "flight")


def test_a_replay_gives_the_same_plans_and_the_same_files(flight):
    before = contents(flight)
    result = replay(flight)
    assert result.identical_plans == result.plans >= 10
    assert not result.cut_off
    assert contents(flight) == before
    assert contents(result.folder) | {"summary.json": ""} == before | {"summary.json": ""}
    check = {"plans": result.plans, "identical_plans": result.plans}
    assert result.summary == read_json(flight / "summary.json") | {"replay": check}
    assert result.summary["takeoff_utc"] == "2027-01-15T08:00:00Z"


def test_what_the_flight_loop_records_is_enough(tmp_path):
    mission = survey(interest={"highest_percent": 5}, flight={"altitude_m": [10, 30], "budget_s": 150})[0]
    summary = simulate(mission, generate_world(0, 5000), tmp_path / "flight")
    result = replay(tmp_path / "flight")
    assert result.identical_plans == result.plans > 5
    assert result.summary == summary | {"replay": result.summary["replay"]}
    assert contents(result.folder)["map.tif"] == contents(tmp_path / "flight")["map.tif"]
    assert "survey" in build_report(result.folder).read_text(encoding="utf-8").split('id="messages"')[1]


def test_a_stored_flight_of_format_1_still_opens(tmp_path):
    """The sample is never made again. Planners may change, so its plans need not come out the same."""
    result = replay(Path(__file__).parent / "format-1", tmp_path)
    (spot,) = (feature["properties"] for feature in read_json(tmp_path / "hotspots.geojson")["features"])
    assert (result.frames, result.plans, result.summary["end_reason"]) == (40, 1, "done")
    assert FRAME.to_xy(spot["lat"], spot["lon"]) == pytest.approx(WARM_SPOTS[1][:2], abs=2)
    assert (tmp_path / spot["image"]).is_file()
    assert "Found 1 hot spot" in build_report(tmp_path).read_text(encoding="utf-8")


def test_a_plan_that_differs_is_counted(flight):
    records = [record for record, _ in read_records(flight / "journal.bin")]
    last = max(i for i, record in enumerate(records) if record.kind == "plan")
    records[last] = records[last]._replace(data=records[last].data + bytes(24))
    (flight / "journal.bin").write_bytes(b"".join(record.to_bytes() for record in records))
    result = replay(flight)
    assert result.identical_plans == result.plans - 1


@pytest.mark.parametrize("share", [0, 0.6])
def test_a_flight_cut_off_by_a_power_loss_replays_as_far_as_it_got(flight, share):
    for pattern in ("summary.json", "*.tif", "*.geojson", "images/geo.txt", "images/000002.jpg"):
        for path in flight.glob(pattern):
            path.unlink()
    journal = (flight / "journal.bin").read_bytes()
    (flight / "journal.bin").write_bytes(journal[: int(share * len(journal))] + bytes(4096))
    before = contents(flight)
    result = replay(flight)
    assert result.cut_off
    assert result.identical_plans == result.plans
    assert (10 < result.summary["flight_time_s"] < 29) == (result.summary["seen_m2"] > 0) == (share > 0)
    assert contents(flight) == before


def test_a_replay_never_writes_over_a_flight(flight):
    before = contents(flight)
    with pytest.raises(InputError, match="already holds a flight"):
        replay(flight, flight)
    assert contents(flight) == before


def test_a_resumed_flight_shows_both_batteries_and_replays_alone(tmp_path):
    (east, west), first, second = [spot[:2] for spot in WARM_SPOTS], tmp_path / "a", tmp_path / "b"
    before = fly(first, route=[(-45, -10, 10), (-10, -10, 10)])
    surveyor = Surveyor(*survey(), seed=3)
    summary = fly(
        second, surveyor, earlier=restore(surveyor, first), route=[(0, -35, 10), (20, 0, 10), (20, 30, 10)]
    )
    surveyor = Surveyor(*survey(), seed=3)
    fly(tmp_path / "c", surveyor, earlier=restore(surveyor, second), seconds=7)
    shutil.rmtree(first)

    assert (before["hotspots"], summary["hotspots"], summary["earlier_flights"]) == (1, 2, 1)
    for spot, xy in zip(read_json(second / "hotspots.geojson")["features"], (east, west), strict=True):
        found = spot["properties"]
        assert FRAME.to_xy(found["lat"], found["lon"]) == pytest.approx(xy, abs=2)
        assert (second / found["image"]).is_file()
    assert [p["properties"]["earlier"] for p in read_json(second / "path.geojson")["features"]] == [1, 0]

    shutil.rmtree(second)
    result = replay(tmp_path / "c")
    assert result.identical_plans == result.plans > 0
    assert result.summary["earlier_flights"] == 2
    with rasterio.open(result.folder / "map.tif") as raster:
        assert np.array_equal(raster.read(1)[::-1], surveyor.estimate()[0], equal_nan=True)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"bounds": (-50, -40, 50, 44)}, "different field"),
        ({"field": {"cell_m": 1}}, "cells of 2 m, and now 1 m"),
        ({"sensor": {"fov_deg": 65, "pixels": [80, 64]}}, "camera is different"),
        ({"sensor": {"fov_deg": 60, "pixels": [80, 64], "value": "ndvi", "bands": ["red", "nir"]}}, "value"),
    ],
)
def test_resuming_another_survey_is_refused(flown, change, reason):
    surveyor = Surveyor(*survey(**change))
    with pytest.raises(InputError, match=reason):
        restore(surveyor, flown)
    assert np.isinf(surveyor.seen_from_m).all()


def test_the_map_alone_is_the_same_and_needs_no_planner(flight):
    header = read_json(flight / "flight.json")
    header["mission"]["planner"] = "lost.py"
    (flight / "flight.json").write_text(json.dumps(header))
    result = replay(flight, map_only=True)
    assert (result.plans, result.summary["planner"]) == (0, "lost.py")
    assert contents(result.folder) | {"summary.json": ""} == contents(flight) | {"summary.json": ""}
    with pytest.raises(InputError, match="leave out --planner"):
        replay(flight, flight.parent / "other", "lost.py", map_only=True)
