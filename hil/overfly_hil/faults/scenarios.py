"""Each fault once, at a moment drawn from the seed, with the outcome that it must have."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import shapely

from overfly.autopilot.items import FENCE
from overfly.autopilot.vehicle import Mode
from overfly.autopilot.wire import mavlink
from overfly_hil.autopilot.rangefinder import Rangefinder
from overfly_hil.faults import injection, live, process
from overfly_hil.faults.companion import FRAME, POND, Setup, fixed
from overfly_hil.faults.injection import FAULTS, Fault
from overfly_hil.faults.rig import Rig
from overfly_hil.faults.verdict import Verdict, judge
from overfly_hil.ground import Ridge, Slope, TrueGround

MISS_M = 4.0
COMPLETE = "survey complete"
ZIGZAG = [(x, y, 10) for i, y in enumerate(range(8, 76, 12)) for x in ((10, 40), (40, 10))[i % 2]][1:]
BEHIND_POND = [(20, 70, 10), (80, 70, 10), *[(x, y, 10) for x in (80, 90, 100, 110) for y in (60, 40, 50)]]
STOCK = Setup(planner=fixed(ZIGZAG), budget_s=260)


@dataclass(frozen=True)
class Scenario:
    fault: Fault
    end_reason: str
    told: str = ""  # among what the pilot hears
    visits: Sequence[Sequence[float]] = ()
    setup: Setup = field(default=STOCK)
    between_s: tuple[float, float] = (14.0, 24.0)
    live: bool = False  # with overfly in a process of its own, behind a pty

    def fly(self, name: str, folder: Path, seed: int) -> Verdict:
        setup = replace(self.setup, seed=seed)
        rig = live.LiveRig(folder, setup, name) if self.live else Rig(folder, setup)
        at_s = random.Random(seed).uniform(*self.between_s)
        rig.after(at_s, partial(self.fault, rig))
        end_reason = rig.run()
        surprises = [f"missed {point}" for point in self.visits if rig.miss_m(point) > MISS_M]
        if end_reason != self.end_reason:
            surprises.append(f"should have ended with: {self.end_reason}")
        if self.told not in "\n".join(rig.monitor.told):
            surprises.append(f"should have said: {self.told}")
        if rig.monitor.flight_s > setup.budget_s:
            surprises.append("should have been down within the budget")
        return judge(name, rig, [f"{name} at {at_s:.0f} s"], end_reason, surprises)


def _carried_behind_the_pond(rig: Rig) -> None:
    rig.select(Mode.HOLD)
    lat_e7, lon_e7 = (round(degrees * 1e7) for degrees in FRAME.to_latlon(12, 38))
    goto = (mavlink.MAV_CMD_DO_REPOSITION, 0, 0, -1, 1, 0, float("nan"), lat_e7, lon_e7, 498)
    rig.ground(mavlink.MAVLink_command_int_message(1, 1, 0, *goto))
    rig.after(28, partial(injection.hand_back, rig))


def _fence_cuts_the_mission(rig: Rig) -> None:
    injection.set_fence(shapely.box(-20, -20, 140, 25), rig)


def _fence_put_back(rig: Rig) -> None:
    _fence_cuts_the_mission(rig)
    rig.after(3, partial(rig.upload, injection.fence_items(shapely.box(-20, -20, 140, 100)), FENCE))
    rig.after(3, partial(rig.monitor.fenced, shapely.box(-20, -20, 140, 100)))
    rig.after(5, partial(injection.hand_back, rig))


def _swapped_for_a_real_aircraft(rig: Rig) -> None:
    injection.link_drops(10, rig)
    rig.after(5, partial(rig.autopilot.params.__setitem__, "SYS_AUTOSTART", 4001))


def _restarted_under_another_mission(rig: Rig) -> None:
    injection.upload(injection.pilots_mission, rig)
    rig.kill(restart_after_s=0.0)


def _each(prefix: str, end_reason: str, told: str = "") -> dict[str, Scenario]:
    visits = ZIGZAG if end_reason == COMPLETE else ()
    names = [name for name in FAULTS if name.startswith(prefix)]
    return {name: Scenario(FAULTS[name], end_reason, told, visits) for name in names}


def _live(fault: Callable[[Any], object], end_reason: str, told: str = "") -> Scenario:
    visits = process.ROUTE if end_reason == COMPLETE else ()
    return Scenario(fault, end_reason, told, visits, process.SETUP, (12.0, 15.0), live=True)


def _sloped() -> dict[str, Scenario]:
    """Slopes of 10%, by each means of knowing them. PX4's own return is too low to be relied on."""
    grounds: dict[str, TrueGround] = {
        "up": Slope(0.1),
        "down": Slope(-0.1),
        "across": Slope(0, 0.1),
        "ridge": Ridge(0.1, 50),
    }
    route, low_return = fixed([(110, 8, 10), (110, 30, 10), (70, 30, 10)]), {"RTL_RETURN_ALT": 12}
    scenarios = {}
    for means, rangefinder in (("file", None), ("rangefinder", Rangefinder())):
        autopilot = {"params": low_return, "rangefinder": rangefinder}
        setups = {
            name: Setup(planner=route, autopilot=autopilot, ground=ground, terrain=not rangefinder)
            for name, ground in grounds.items()
        }
        for name, setup in setups.items():
            scenarios[f"slope-{means}-{name}"] = Scenario(lambda rig: None, COMPLETE, setup=setup)
        killed = Scenario(FAULTS["killed"], "killed", setup=setups["ridge"], between_s=(18, 45))
        scenarios[f"slope-{means}-killed"] = killed
    scenarios["slope-rangefinder-killed-early"] = replace(killed, setup=setups["up"], between_s=(0.1, 12))
    return scenarios


_POND_ROUTE = [(110, 8, 10), (110, 38, 10), (110, 70, 10)]

# A later entry replaces an earlier one of the same name.
SCENARIOS: dict[str, Scenario] = {
    **_each("pilot", COMPLETE, "paused: pilot took over"),
    **_each("pilot-mission", "another mission", "not my mission"),
    **_each("pilot-edit", "another mission", "not my mission"),
    "pilot-flies-home": Scenario(lambda rig: rig.select(Mode.RETURN), "pilot took over"),
    "pilot-hands-back-behind-keep-out": Scenario(
        _carried_behind_the_pond,
        COMPLETE,
        visits=[(12, 38, 10), _POND_ROUTE[-1]],
        setup=Setup(keep_out=POND, planner=fixed(_POND_ROUTE)),
        between_s=(37, 39),
    ),
    **_each("failsafe", "failsafe", "paused: failsafe"),
    **_each("failsafe-fence", COMPLETE, "paused: failsafe"),
    **_each("failsafe-gps-recovers", COMPLETE, "paused"),
    "fence-moved": Scenario(
        partial(injection.set_fence, shapely.box(-20, -20, 140, 55)),
        COMPLETE,
        "fence or home changed",
        setup=Setup(planner="coverage"),
        between_s=(14, 16),
    ),
    "fence-drops-mission": Scenario(_fence_cuts_the_mission, "mission dropped", "select Return"),
    "fence-put-back": Scenario(_fence_put_back, COMPLETE, "select Return", ZIGZAG),
    **_each("autopilot-reboot", "autopilot rebooted"),
    **_each("home-shifts", COMPLETE),
    **_each("link", COMPLETE),
    **_each("link-lost", "link lost"),
    "link-back-to-real-aircraft": Scenario(_swapped_for_a_real_aircraft, "link lost"),
    **_each("killed", "killed"),
    "killed-behind-keep-out": Scenario(
        FAULTS["killed"],
        "killed",
        setup=Setup(keep_out=POND, planner=fixed(BEHIND_POND), budget_s=180),
        between_s=(30, 70),
    ),
    "restarted": Scenario(FAULTS["restarted"], "budget", setup=Setup(budget_s=180), between_s=(40, 60)),
    "restarted-under-another-mission": Scenario(
        _restarted_under_another_mission, "another mission", "not my mission"
    ),
    **_each("frozen", COMPLETE),
    **_each("camera", "camera failed", "going home: camera failed"),
    **_each("planner", "planner failed", "planner failed"),
    **_sloped(),
    "pty-unplugged": _live(live.unplug, COMPLETE),
    "sigkill": _live(live.sigkill, "killed"),
    "sigstop": _live(live.sigstop, COMPLETE),
    "disk-fills": _live(live.fill_disk, "cannot record", "going home: cannot record"),
    "planner-hangs": _live(live.signal_fault, "no route in time", "planner is slow"),
    "camera-stalls": _live(live.signal_fault, "camera failed", "going home: camera failed"),
    "wall-clock-jumps": _live(live.signal_fault, COMPLETE),
    "kernel-cache-spoilt": _live(lambda rig: None, COMPLETE),
}
