"""One flight of the learning benchmark: the runtime's surveyor and planners, with no autopilot.

The aircraft follows its route on `Motion`'s timetable. The camera is the simulator's, with its noise and its
error of pose, but it takes only two frames a footprint.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import shapely
from shapely import affinity

from overfly.arrays import Floats, Picture
from overfly.flight.picker import Picker, Shot
from overfly.flight.planning import COMMITTED_S, REPLAN_S
from overfly.flight.surveyor import Surveyor
from overfly.maps.view import View
from overfly.planners.base import Situation, Survey
from overfly.planners.coverage import long_side_rad
from overfly.planners.legs import join
from overfly.sensing.camera import Pose
from overfly.sensing.posed import PosedImage
from overfly_hil.camera import USUAL, ColourCamera
from overfly_tools.bench.learning_ground import Ground

FRAMES_EACH = 2  # footprint
BLUR_PX = 0.5
GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples fill the gaps that those before have left


@dataclass(frozen=True)
class Flown:
    stored: list[PosedImage]  # as the recorder would keep them
    chosen: list[PosedImage]  # those of them to label
    true_poses: dict[str, Pose]


class Lawnmower:
    """Rows over the whole field, as close as the flight's time allows.

    As in the thesis, their direction and place change with every flight, so that they keep to new ground.
    """

    def __init__(self, task: Survey, flight: int, seed: int) -> None:
        turn, shift = np.random.default_rng(seed).random(2)
        self._task, self._planned = task, False
        quarters = flight + (turn < 0.5) + flight // 2 * GOLDEN % 1
        self._angle_rad = long_side_rad(task.field) + math.pi / 2 * quarters
        self._phase = 0.1 + 0.8 * ((shift + flight * GOLDEN) % 1)  # a row along the very edge is half wasted

    def plan(self, view: View, situation: Situation) -> Floats:
        if self._planned:
            return situation.ahead
        self._planned, count = True, 1
        while self._time_s(situation, self._route(situation, count + 1)) <= situation.time_left_s:
            count += 1
        route, phase = self._route(situation, count), self._phase
        while self._time_s(situation, route) < situation.time_left_s:  # the rest goes between those rows
            phase = (phase + GOLDEN) % 1
            longer = [np.vstack([route, more]) for more in self._routes(route[-1], count, phase)]
            route = min(longer, key=partial(self._time_s, situation))
        return route

    def _route(self, situation: Situation, count: int) -> Floats:
        return min(self._routes(situation.position, count, self._phase), key=partial(self._time_s, situation))

    def _routes(self, start: Floats, count: int, phase: float) -> Iterator[Floats]:
        """Of so many rows, from each corner."""
        task, angle = self._task, self._angle_rad
        inner = affinity.rotate(task.airspace.inner, -angle, (0, 0), use_radians=True)
        back = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
        west, south, east, north = inner.bounds
        lines = south + (np.arange(count) + phase) / count * (north - south)
        spans = [inner & shapely.LineString([(west, y), (east, y)]) for y in lines]
        rows = [np.reshape(span.bounds, (2, 2)) @ back for span in spans]
        for ordered in (rows, rows[::-1]):
            for way in (1, -1):
                level = np.vstack([row[:: way * (-1) ** index] for index, row in enumerate(ordered)])
                yield join(task.airspace, start, np.column_stack([level, np.full(len(level), task.low_m)]))

    def _time_s(self, situation: Situation, route: Floats) -> float:
        flying_s = self._task.motion.times(np.vstack([situation.position, route]))[-1]
        return float(flying_s + self._task.moves.finish(route[-1]))


def colour_camera(
    ground: Ground, pose_at: Callable[[float], Pose], rate_hz: float, seed: int
) -> ColourCamera:
    flaws = replace(USUAL, blur_deg=math.degrees(BLUR_PX / ground.camera.focal_px), delay_s=0.0)
    return ColourCamera(ground.world, ground.camera, pose_at, rate_hz=rate_hz, seed=seed, imperfections=flaws)


def fly(
    ground: Ground, surveyor: Surveyor, name: str, seed: int, images: int, *, choosy: bool, stream: bool
) -> Flown:
    """Unless it is `choosy`, the images to label are evenly spaced along the way.

    Without `stream`, frames are taken only at waypoints.
    """
    assert surveyor.candidates
    surveyor.candidates.choosy = choosy
    surveyor.begin(ground.airspace)
    step_s = ground.footprint_m / FRAMES_EACH / ground.motion.speed_mps
    poses: dict[int, Pose] = {}
    camera = colour_camera(ground, lambda time_s: poses[round(time_s / step_s)], 1 / step_s, seed)
    picker, shots = Picker(ground.camera, ground.height_m), list[Shot | None]()
    for index, (pose, at_waypoint) in enumerate(_way(ground, surveyor, step_s)):
        poses[index] = pose
        frame = camera.read(index * step_s) if stream or at_waypoint else None
        if frame and (look := surveyor.observe(frame.image, pose, index)):
            surveyor.fuse(look)
            shots.append(picker.offer(Shot(index, look.pose, frame.image, surveyor.worth(look))))
    stored = {
        shot.time_s: PosedImage(f"{name}-{shot.time_s:.0f}", shot.pose, ground.camera, _reader(shot.image))
        for shot in [*shots, picker.rest()]
        if shot
    }
    exposed = {float(round(time_s / step_s)): pose for time_s, pose in camera.exposures}
    true_poses = {image.name: exposed[index] for index, image in stored.items()}
    candidates = surveyor.candidates.ranked()[:images] if choosy else surveyor.candidates.taken
    chosen = [stored[candidate.time_s] for candidate in candidates]
    if len(chosen) > images:
        places = (np.arange(images) + np.random.default_rng(seed).random()) * len(chosen) / images
        chosen = [chosen[int(place)] for place in places]
    return Flown(list(stored.values()), chosen, true_poses)


def _reader(image: Picture) -> Callable[[], Picture]:
    return lambda: image


def _way(ground: Ground, surveyor: Surveyor, step_s: float) -> Iterator[tuple[Pose, bool]]:
    """The aircraft every `step_s`, and whether it has just passed a waypoint, until it must turn for home."""
    motion, home_xy = ground.motion, ground.airspace.home_xy
    path = np.array([[*ground.airspace.nearest(home_xy), ground.height_m]])
    budget_s = ground.flight_s - motion.takeoff_s(ground.height_m)
    planned_s, passed = -math.inf, 0
    for now_s in np.arange(0, budget_s, step_s):
        times_s = motion.times(path)
        position = np.array([np.interp(now_s, times_s, axis) for axis in path.T])
        if now_s + motion.return_s(math.dist(position[:2], home_xy), position[2]) > budget_s:
            return
        behind = int(np.searchsorted(times_s, now_s, "right"))
        east_m, north_m, _ = path[min(behind, len(path) - 1)] - path[behind - 1]
        yield Pose(*position.tolist())._replace(yaw_rad=math.atan2(east_m, north_m)), behind > passed
        passed = behind
        if now_s - planned_s >= REPLAN_S or times_s[-1] <= now_s + step_s:
            planned_s, ahead = now_s, path[behind:]
            committed = int(np.count_nonzero(times_s[behind:] <= now_s + COMMITTED_S))
            route = surveyor.plan(Situation(position, ahead, committed, budget_s - now_s))
            route = route if len(route) else ahead[:committed]
            if not len(route):
                return
            turns_here = len(ahead) and not np.array_equal(route[0], ahead[0])
            path = np.vstack([path[:behind], *([position] if turns_here else []), route])
            passed += bool(turns_here)
