"""Flight folders made without an autopilot: over known ground, or from a map that is simply given."""

import hashlib
import json
import math
from types import SimpleNamespace

import numpy as np
import shapely

from overfly.flight.outcome import Outcome
from overfly.flight.outputs import write_outputs
from overfly.flight.recorder import Recorder
from overfly.flight.surveyor import Surveyor
from overfly.mission.airspace import Airspace
from overfly.mission.geodesy import LocalFrame
from overfly.mission.site import make_site
from overfly.mission.spec import parse_mission
from overfly.planners.base import Situation
from overfly.sensing.camera import Camera, Pose
from overfly.sensing.observation import Observation

FRAME = LocalFrame(-33.9, -70.7)
CAMERA = Camera(80, 64, 60)
HOME_XY = (-45.0, -35.0)
TAKEOFF_S = 100.0
WARM_SPOTS = ((20, 15, 12), (-25, -10, 7))  # x, y, degrees above the rest
UNIX_S = 1_800_000_000.0  # 2027-01-15 08:00:00 UTC


def survey(bounds=(-50, -40, 50, 40), frame=FRAME, **sections):
    settings = {
        "interest": {"above": 24},
        "sensor": {"fov_deg": 60, "pixels": [80, 64]},
        "flight": {"altitude_m": [10, 40]},
    }
    mission, field = parse_mission(settings | sections), shapely.box(*bounds)
    return mission, make_site(mission, frame, field, field)


def open_recorder(folder, threaded=False, **options):
    return Recorder(folder, *survey(), seed=3, threaded=threaded, **options)


def ground(x_m, y_m):
    spots = (rise * np.exp(-((x_m - x) ** 2 + (y_m - y) ** 2) / 72) for x, y, rise in WARM_SPOTS)
    return 20 + 0.5 * np.sin(x_m / 7) * np.cos(y_m / 5) + sum(spots)


def photograph(pose):
    row, column = np.indices((CAMERA.height_px, CAMERA.width_px))
    x, y, w = np.tensordot(CAMERA.to_ground(pose), [column, row, np.ones_like(row)], 1)
    return ground(x / w, y / w).astype(np.float32)


def observation(time_s=0.0, pose=None, side=4):
    value, cover = np.full((side, side), time_s, np.float32), np.full((side, side), 255, np.uint8)
    return Observation(time_s, pose or Pose(0, 0, 10), 1, 2, value, cover, 0.1)


def fly(folder, surveyor=None, *, earlier=None, route=None, seconds=60):
    """Slides along the planner's route, or the given one, at 5 m/s, and records what a flight does."""
    mission, site = survey()
    surveyor = surveyor or Surveyor(mission, site, seed=3)
    recorder = open_recorder(folder, earlier=earlier)
    recorder.note(90.0, "utc", unix_s=UNIX_S - 10)
    recorder.note(90.0, "airspace", home_xy=HOME_XY, fence_wkb=shapely.box(-48, -38, 48, 38).wkb_hex)
    surveyor.begin(Airspace(site, HOME_XY, shapely.box(-48, -38, 48, 38)))
    recorder.note(TAKEOFF_S, "takeoff")
    position, yaw_rad = np.array([*HOME_XY, 10.0]), 0.0
    ahead = np.array(route or [], float).reshape(-1, 3)
    for step in range(5 * seconds):
        time_s = TAKEOFF_S + step / 5
        if route is None and (step % 15 == 0 or not len(ahead)):
            situation = Situation(position, ahead, min(len(ahead), 1), 300 - step / 5)
            ahead = surveyor.plan(situation)
            recorder.plan(time_s, situation, ahead)
        if not len(ahead):
            break
        leg = ahead[0] - position
        yaw_rad = math.atan2(*leg[:2]) if leg[:2].any() else yaw_rad
        length_m = np.linalg.norm(leg)
        position, ahead = (ahead[0], ahead[1:]) if length_m <= 1 else (position + leg / length_m, ahead)
        pose = Pose(*position, yaw_rad=yaw_rad)
        recorder.position(time_s, pose)
        if seen := surveyor.observe(image := photograph(pose), pose, time_s):
            surveyor.fuse(seen)
            recorder.observation(seen, image)
    recorder.note(time_s, "landed")
    recorder.close()
    assert recorder.error is None
    return write_outputs(folder, surveyor, Outcome("done", TAKEOFF_S, time_s - TAKEOFF_S, [1, 2, 3], [9.0]))


def given_map(site, mean, *, threshold=24.0, sign=1, inspected=False):
    """Stands in for a Surveyor that ended with this map. NaN is ground never seen."""
    mean = np.broadcast_to(mean, site.grid.shape).astype(np.float32)
    return SimpleNamespace(
        camera=CAMERA,
        sign=sign,
        provider=None,
        classes=None,
        labels=None,
        candidates=None,
        estimate=lambda: (mean, mean * 0 + 0.5),
        threshold=lambda: threshold,
        chance=lambda: 0.5 + 0.5 * np.tanh(sign * (mean - threshold)),
        seen_from_m=np.where(np.isnan(mean), np.inf, 30.0),
        inspected_s=np.where(np.broadcast_to(inspected, mean.shape), 5.0, np.inf),
    )


def write_flight(folder, mean, *, place=None, poses=(), texts=(), reason="done", extra=None, **options):
    """A folder whose map is `mean`, with a frame and a position for each pose, 0.2 s apart."""
    mission, site = place or survey()
    recorder = Recorder(folder, mission, site, seed=0, threaded=False)
    for step, pose in enumerate(poses):
        recorder.position(TAKEOFF_S + step / 5, pose)
        recorder.observation(observation(TAKEOFF_S + step / 5, pose), photograph(pose))
    for step, text in enumerate(texts):
        recorder.note(TAKEOFF_S + step, "status", text=text)
    recorder.close()
    outcome = Outcome(reason, TAKEOFF_S if poses else None, len(poses) / 5)
    return write_outputs(folder, given_map(site, mean, **options), outcome, extra)


def read_json(path):
    def refuse(word):
        raise AssertionError(f"{word} is not JSON")

    return json.loads(path.read_text(), parse_constant=refuse)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): hashlib.sha1(path.read_bytes()).hexdigest() for path in files}
