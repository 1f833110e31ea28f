"""What companions sent to PX4, sent again to the built-in autopilot."""

import numpy as np
import pytest

from support.px4_recordings import mav, read, replay

SEEDS = range(4)


def target_times(log):
    return [time_s for time_s, _ in log.changes("POSITION_TARGET_GLOBAL_INT", "lat_int", "lon_int")]


def story(log, until_s):
    """Each change of mode, arming or failsafe once it is armed. A glimpse of one heartbeat is left out."""
    changes = log.changes("HEARTBEAT", "custom_mode", "base_mode", "system_status")
    ends = [time_s for time_s, _ in changes[1:]] + [np.inf]
    lasting = [c for c, end_s in zip(changes, ends, strict=True) if end_s - c[0] > 1.5 and 5 < c[0] < until_s]
    return [(time_s, (mode if flags & 128 else None, status)) for time_s, (mode, flags, status) in lasting]


def nearest(track, other):
    """For each row of `track`, the distance to `other` and the heading there."""
    distances = np.array([np.linalg.norm(other[:, 1:4] - row[1:4], axis=1) for row in track])
    return distances.min(axis=1), other[distances.argmin(axis=1)]


@pytest.mark.parametrize(("number", "paced_by"), [("10", None), ("21", "arrival"), ("22", "reached")])
def test_the_zigzag_takes_as_long_as_on_px4(shared, number, paced_by):
    # PX4's own time varies by 2% from run to run, as ours does from seed to seed.
    recording = read(shared, number)
    real = target_times(recording)
    ours = [target_times(replay(recording, paced_by=paced_by, seed=seed)) for seed in SEEDS]
    assert np.mean([times[9] - times[2] for times in ours]) == pytest.approx(real[9] - real[2], rel=0.05)


@pytest.mark.parametrize("number", ["25", "26"])
def test_a_survey_follows_px4s_track_in_px4s_time(shared, number):
    recording = read(shared, number)
    flown = replay(recording, extra_s=15)
    assert target_times(flown) == pytest.approx(target_times(recording), rel=0.02, abs=4)
    real = recording.track()[::5]
    distances_m, ours = nearest(real, flown.track())
    assert np.sqrt(np.mean(distances_m**2)) < 0.6
    assert distances_m.max() < 2
    assert np.percentile(np.abs(ours[:, 3] - real[:, 3]), 99) < 0.7
    assert np.percentile(np.abs((ours[:, 4] - real[:, 4] + 180) % 360 - 180), 90) < 15


def test_take_off_return_and_landing_keep_px4s_times(shared):
    recording = read(shared, "21")
    real, ours = (
        log.changes("EXTENDED_SYS_STATE", "landed_state") for log in (recording, replay(recording, extra_s=8))
    )
    assert [state for _, state in ours] == [state for _, state in real]
    assert [time_s for time_s, _ in ours] == pytest.approx([time_s for time_s, _ in real], abs=4)


@pytest.mark.parametrize(
    ("number", "until_s", "params"),
    [
        ("11", 80, {}),
        ("14", np.inf, {}),
        ("15", np.inf, {}),
        ("20", np.inf, {}),
        ("21", np.inf, {}),
        ("23", 115, {"GF_MAX_HOR_DIST": 100}),
        ("24", np.inf, {"SIM_BAT_DRAIN": 41.5, "SIM_BAT_MIN_PCT": 6}),
    ],
)
def test_modes_change_as_they_did_on_px4(shared, number, until_s, params):
    """Up to where the ground station, whose commands were not recorded, steps in."""
    recording = read(shared, number)
    until_s = min(until_s, recording.messages[-1].time_s + 4)
    real, ours = story(recording, until_s), story(replay(recording, params=params, extra_s=6), until_s)
    assert [state for _, state in ours] == [state for _, state in real]
    assert [time_s for time_s, _ in ours] == pytest.approx([time_s for time_s, _ in real], abs=4)


@pytest.mark.parametrize("number", ["11", "18", "23"])
def test_uploads_get_px4s_answers_and_ids(shared, number):
    recording = read(shared, number)
    real, ours = (
        [m.get_msgbuf()[10 : 10 + m.get_msgbuf()[1]] for m in log.of("MISSION_ACK")]
        for log in (recording, replay(recording))
    )
    assert ours == real
    assert real[0][2] == mav.MAV_MISSION_ACCEPTED
