"""Short ways to the fault rig, for tests of whole flights."""

from overfly_hil.faults.companion import Setup, fixed
from overfly_hil.faults.rig import Rig


def small_mission(**flight):
    return Setup(**flight).mission


def rig_for(folder, route=None, **setup):
    return Rig(folder, Setup(**setup) if route is None else Setup(planner=fixed(route), **setup))


def sent(rig, kind):
    return [(time_s, message) for time_s, message in rig.sent if message.get_type() == kind]


def commands(rig):
    return {message.command for _, message in sent(rig, "COMMAND_LONG")}


def fly_safely(rig, **options):
    outcome = rig.fly(**options)
    assert rig.monitor.finish() == []
    return outcome
