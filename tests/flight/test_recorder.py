import json
import os
import resource
import threading
import time
from contextlib import contextmanager

import numpy as np
import pytest
from pymavlink import mavutil
from pymavlink.dialects.v20 import common

from overfly.errors import InputError
from overfly.flight import writer
from overfly.flight.journal import read_plan, read_records
from overfly.flight.recorder import require_new_folder
from overfly.flight.recording import Recording
from overfly.planners.base import Situation
from overfly.sensing.camera import Pose
from overfly.sensing.observation import Observation
from support.record import UNIX_S, contents, observation, open_recorder, photograph, read_json, survey

IMAGE = photograph(Pose(0, 0, 10))
both_ways = pytest.mark.parametrize("threaded", [False, True])


def item(command, frame, *params):
    names = ("param1", "param2", "param3", "param4", "x", "y", "z")
    return {"command": command, "frame": frame, "autocontinue": 1, **dict(zip(names, params, strict=True))}


WAYPOINT = item(16, 6, 0, 0, 0, float("nan"), -339000001, -707000002, 25.0)


def numbers(folder):
    return [record.fields["n"] for record in Recording(folder).records("count")]


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def disk_full_at(size_bytes):
    """The kernel itself then takes part of a write, and refuses the rest."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@both_ways
def test_what_was_recorded_reads_back_exactly_and_in_order(tmp_path, threaded):
    points = np.random.default_rng(0).normal(size=(8, 3))
    recorder = open_recorder(tmp_path, threaded)
    recorder.plan(0.5, Situation(points[0], points[:0], 0, 600.0), points[:0])
    recorder.observation(observation(1 / 3), IMAGE)
    recorder.plan(2.0, Situation(points[0], points[1:3], 1, 1 / 7), points[3:])
    recorder.note(3.0, "status", text="Höhe\n10 m", value=np.float32("nan"))
    recorder.close()

    recording = Recording(tmp_path)
    assert (recorder.error, recording.seed, recording.mission) == (None, 3, survey()[0])
    empty, seen, plan, note = recording.records("plan", "observation", "status")
    assert read_plan(empty)[0].ahead.shape == read_plan(empty)[1].shape == (0, 3)
    assert Observation.from_bytes(seen.data).to_bytes() == observation(1 / 3).to_bytes()
    situation, route = read_plan(plan)
    assert np.array_equal(np.vstack([situation.position, situation.ahead, route]), points)
    assert (len(situation.ahead), situation.committed, situation.time_left_s) == (2, 1, 1 / 7)
    assert note.fields == {"text": "Höhe\n10 m", "value": None}


def test_pymavlink_reads_the_tlog(tmp_path):
    recorder, codec = open_recorder(tmp_path), common.MAVLink(None, 1, 1)
    for n in range(3):
        recorder.packet(UNIX_S + n / 4, bytes(codec.system_time_encode(0, n).pack(codec)))
    recorder.close()
    log = mavutil.mavlink_connection(str(tmp_path / "flight.tlog"))
    read = [(message._timestamp, message.time_boot_ms) for message in iter(log.recv_msg, None)]
    log.close()
    assert read == [(UNIX_S + n / 4, n) for n in range(3)]


@pytest.mark.parametrize("tail", [b"", bytes(512), b"\xff" * 512])
def test_a_journal_cut_at_any_byte_reads_to_its_last_whole_record(tmp_path, tail):
    recorder = open_recorder(tmp_path)
    for n in range(3):
        recorder.note(n, "count", n=n)
    recorder.close()
    path = tmp_path / "journal.bin"
    whole, ends = path.read_bytes(), [end for _, end in read_records(path)]
    for cut in range(len(whole) + 1):
        path.write_bytes(whole[:cut] + tail)
        assert [r.fields["n"] for r, _ in read_records(path)] == [n for n in range(3) if ends[n] <= cut]


def test_the_writer_thread_alone_syncs_without_being_asked(tmp_path, monkeypatch):
    recorder, syncers = open_recorder(tmp_path, threaded=True), set()
    monkeypatch.setattr(os, "fsync", lambda _: syncers.add(threading.current_thread().name))
    recorder.note(0, "count", n=1)
    recorder.observation(observation(), IMAGE)
    eventually(lambda: list(Recording(tmp_path).records("image")))
    assert (numbers(tmp_path), syncers) == ([1], {"recorder"})
    recorder.close()


@both_ways
def test_two_threads_lose_nothing(tmp_path, threaded, monkeypatch):
    monkeypatch.setattr(writer, "INLINE_BYTES", 1000)
    recorder = open_recorder(tmp_path, threaded)

    def count(first):
        for n in range(first, 2000, 2):
            recorder.note(0, "count", n=n)

    other = threading.Thread(target=count, args=(1,))
    other.start()
    count(0)
    other.join()
    recorder.close()
    assert sorted(numbers(tmp_path)) == list(range(2000))


def test_a_full_disk_sets_the_error_and_recording_goes_on_when_there_is_room(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "INLINE_BYTES", 0)
    recorder = open_recorder(tmp_path)
    with disk_full_at(500):
        for n in range(30):
            recorder.note(0, "count", n=n)
        recorder.observation(observation(), IMAGE)
        recorder.note(0, "count", n=30)
    assert "cannot write to the disk" in recorder.error
    recorder.note(0, "count", n=31)
    recorder.close()
    kept, (gap,) = numbers(tmp_path), Recording(tmp_path).records("gap")
    assert kept[:3] + kept[-2:] == [0, 1, 2, 30, 31]
    assert len(kept) + gap.fields["records"] == 33
    assert not list((tmp_path / "images").iterdir())


def test_a_stalled_disk_neither_blocks_nor_fills_memory(tmp_path, monkeypatch):
    recorder, stalled, released = open_recorder(tmp_path, True), threading.Event(), threading.Event()
    monkeypatch.setattr(writer, "BACKLOG_BYTES", 2000)
    monkeypatch.setattr(os, "fsync", lambda _: (stalled.set(), released.wait(30)))
    recorder.note(0, "count", n=0)
    assert stalled.wait(20)
    for n in range(1, 500):
        recorder.note(0, "count", n=n)
    assert "too slow" in recorder.error
    released.set()
    recorder.close()
    kept, (gap,) = numbers(tmp_path), Recording(tmp_path).records("gap")
    assert len(kept) < 60
    assert len(kept) + gap.fields["records"] == 500


def test_nothing_raises_in_flight(tmp_path):
    recorder = open_recorder(tmp_path)
    recorder.note(0, "odd", value=object())
    recorder.close()
    recorder.close()
    recorder.note(0, "count", n=1)
    assert "cannot record" in recorder.error
    assert numbers(tmp_path) == []


@both_ways
def test_the_previous_mission_is_a_plan_on_disk_when_the_call_returns(tmp_path, threaded):
    recorder = open_recorder(tmp_path, threaded)
    recorder.stored_mission([WAYPOINT, item(177, 2, 0, 3, 0, 0, 0, 0, 0), item(2000, 2, 0, 0, 1, 0, 7, 0, 0)])
    plan = read_json(tmp_path / "previous-mission.plan")
    recorder.close()
    waypoint, jump, camera = plan["mission"]["items"]
    assert (plan["fileType"], waypoint["frame"]) == ("Plan", 3)
    assert waypoint["params"] == [0, 0, 0, None, -33.9000001, -70.7000002, 25]
    assert jump["params"][0] == waypoint["doJumpId"]
    assert camera["params"][4] == 7


def test_discarding_allows_a_retry_and_keeps_every_saved_mission(tmp_path):
    open_recorder(tmp_path / "new").discard()
    assert not (tmp_path / "new").exists()
    for height_m in (25, 30):
        recorder = open_recorder(tmp_path)
        recorder.stored_mission([WAYPOINT | {"z": height_m}])
        recorder.discard()
    heights = {p.name: read_json(p)["mission"]["items"][0]["params"][6] for p in tmp_path.iterdir()}
    assert heights == {"previous-mission.plan": 25, "previous-mission-2.plan": 30}


def test_a_flight_is_never_discarded_or_overwritten(tmp_path):
    recorder = open_recorder(tmp_path)
    recorder.note(0, "takeoff")
    recorder.discard()
    before = contents(tmp_path)
    with pytest.raises(InputError, match="already holds a flight"):
        open_recorder(tmp_path)
    assert "journal.bin" in before
    assert contents(tmp_path) == before


def test_other_files_are_safe_too(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    require_new_folder(tmp_path)
    with pytest.raises(InputError, match="not a folder"):
        require_new_folder(tmp_path / "notes.txt" / "flight")
    (tmp_path / "map.tif").write_text("mine")
    with pytest.raises(InputError, match=r"map\.tif"):
        require_new_folder(tmp_path)


def test_what_cannot_be_read_is_refused_with_the_reason(tmp_path):
    with pytest.raises(InputError, match="not a flight folder"):
        Recording(tmp_path)
    open_recorder(tmp_path).close()
    header = tmp_path / "flight.json"
    for text, reason in (
        (json.dumps({"format": 2}), r"format 2.*upgrade"),
        (header.read_text()[:99], "damaged"),
    ):
        header.write_text(text)
        with pytest.raises(InputError, match=reason):
            Recording(tmp_path)
