"""Flies the real flight loop into faults, and has an independent monitor judge it by the safety rules."""

from pathlib import Path
from tempfile import TemporaryDirectory

from overfly.errors import InputError
from overfly.flight.loop import INTERRUPTED
from overfly_hil.faults.random_flights import random_rig
from overfly_hil.faults.scenarios import SCENARIOS
from overfly_hil.faults.verdict import Verdict, judge

__all__ = ["SCENARIOS", "Verdict", "random_flight", "run_scenario"]


def run_scenario(name: str, seed: int = 0) -> Verdict:
    if name not in SCENARIOS:
        raise InputError(f"there is no fault {name!r}: choose from {', '.join(SCENARIOS)}")
    with TemporaryDirectory(prefix="overfly-fault-") as folder:
        return SCENARIOS[name].fly(name, Path(folder), seed)


def random_flight(seed: int) -> Verdict:
    with TemporaryDirectory(prefix="overfly-fault-") as folder:
        rig, faults = random_rig(Path(folder), seed)
        end_reason = rig.run()
        if end_reason == INTERRUPTED:
            raise KeyboardInterrupt  # it was meant for the whole campaign
        return judge("random", rig, faults, end_reason, [] if rig.monitor.track else ["never took off"])
