"""What every planner is given, and what it returns.

A route is an array [waypoint, (x, y, height)] in metres, in the local frame. It leaves out the take-off and
the way home, which the supervisor adds.
"""

from dataclasses import dataclass
from typing import Any, Protocol

from shapely import Geometry

from overfly.arrays import Floats
from overfly.maps.view import View
from overfly.mission.airspace import Airspace
from overfly.planners.free_flight import FreeFlight
from overfly.planners.motion import Motion
from overfly.planners.moves import Moves
from overfly.sensing.camera import Camera


@dataclass(frozen=True, kw_only=True)
class Task:
    """What stays the same for a whole mission. In a plain task, looks are taken only at waypoints."""

    moves: Moves
    seed: int = 0
    cost_offset: float = 0.0  # added to a move's cost where a gain is divided by it
    early: bool = True  # whether gains count for more the sooner they come, or only the final map counts
    model: Any = None  # a learned planner's, loaded on the ground


@dataclass(frozen=True, kw_only=True)
class Survey(Task):
    """A real flight, which looks all the time."""

    field: Geometry
    airspace: Airspace
    camera: Camera
    motion: Motion
    low_m: float
    high_m: float

    @classmethod
    def of(
        cls,
        field: Geometry,
        airspace: Airspace,
        camera: Camera,
        motion: Motion,
        band_m: tuple[float, float],
        seed: int = 0,
    ) -> "Survey":
        low_m, high_m = map(float, band_m)
        return cls(
            moves=FreeFlight(airspace, camera, motion, low_m, high_m),
            seed=seed,
            field=field,
            airspace=airspace,
            camera=camera,
            motion=motion,
            low_m=low_m,
            high_m=high_m,
        )


@dataclass(frozen=True)
class Situation:
    """Where the flight stands when a plan is asked for."""

    position: Floats  # (x, y, height); before take-off, the top of the take-off climb
    ahead: Floats  # what is left of the route in force, starting with the waypoint being flown to
    committed: int  # this many waypoints of `ahead` are too close to change
    time_left_s: float  # until the aircraft must be on the ground, in `Motion`'s seconds


class HandOver(Exception):
    """Raised by `plan` in flight, to leave the rest of the survey to `route`.

    The pilot is told the message, so it is at most 26 characters.
    """


class Planner(Protocol):
    def plan(self, view: View, situation: Situation) -> Floats:
        """The route from here on. It starts with the committed waypoints; an empty one ends the survey."""
