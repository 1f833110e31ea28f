"""The simulated aircraft that a world can be flown with. They differ only in what is set down here."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, replace

from overfly.autopilot.transport import Transport, open_transport
from overfly.flight.clock import Clock
from overfly.flight.sortie import Sortie, likely_home_xy
from overfly_hil.autopilot import BuiltinAutopilot
from overfly_hil.autopilot.rangefinder import Rangefinder
from overfly_hil.ground import TrueGround, by_latlon
from overfly_hil.px4 import Px4Sitl
from overfly_hil.virtual import VirtualLink

ELEVATION_M = 488.0  # of home, above sea level: PX4's own default
PX4_SPEED = 8.0
BATTERY_BUDGETS = 2  # so that the budget ends the flight, and not the battery's reserve


@dataclass(frozen=True)
class Rig:
    transport: Transport
    clock: Clock
    arm: bool = True
    autopilot: BuiltinAutopilot | None = None  # if it runs in step with us, and tells its true pose
    check: Callable[[], None] = lambda: None  # raises if the simulator has ended
    ground: TrueGround | None = None  # if it has any but a level one


OpenRig = Callable[[Sortie], AbstractContextManager[Rig]]


def terrain_of(sortie: Sortie) -> TrueGround | None:
    return sortie.site.terrain.height_m if sortie.site.terrain else None


@contextmanager
def builtin(
    sortie: Sortie,
    elevation_m: float = ELEVATION_M,
    ground: TrueGround | None = None,
    rangefinder: Rangefinder | None = None,
    wind_mps: tuple[float, float] = (0.0, 0.0),
) -> Iterator[Rig]:
    """Over the mission's terrain, unless another `ground` is given, of which the flight is told nothing."""
    site = sortie.site
    ground = ground or terrain_of(sortie)
    autopilot = BuiltinAutopilot(
        *_home(sortie),
        elevation_m,
        seed=sortie.seed,
        ground_m=by_latlon(ground, site.frame),
        rangefinder=rangefinder,
        wind_mps=wind_mps,
    )
    link = VirtualLink(autopilot)
    yield Rig(link, link, autopilot=autopilot, ground=ground)


@contextmanager
def connected(sortie: Sortie, url: str, arm: bool) -> Iterator[Rig]:
    """A simulator that is already running, at any speed."""
    with closing(open_transport(url)) as transport:
        sortie.surveyor.warm_up()  # beside the link, it would cost minutes of a fast simulator's time
        yield Rig(transport, sortie.simulator_clock(), arm)


@contextmanager
def px4(
    sortie: Sortie, elevation_m: float = ELEVATION_M, speed: float = PX4_SPEED, rangefinder: bool = False
) -> Iterator[Rig]:
    sortie.surveyor.warm_up()  # before PX4 starts to compete for the processor
    battery_s = BATTERY_BUDGETS * sortie.mission.flight.budget_s
    with (
        Px4Sitl(
            *_home(sortie), elevation_m, speed=speed, battery_s=battery_s, rangefinder=rangefinder
        ) as sitl,
        connected(sortie, sitl.url, arm=True) as rig,
    ):
        yield replace(rig, check=sitl.check)


def _home(sortie: Sortie) -> tuple[float, float]:
    return sortie.site.frame.to_latlon(*likely_home_xy(sortie.site))
