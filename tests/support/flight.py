"""Short ways to the fault rig, for tests of whole flights."""

from overfly.autopilot.vehicle import Mode
from overfly.autopilot.wire import mavlink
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


def each_step(rig, action):
    """Unlike `rig.after`, this runs on the ground too."""
    step = rig.step
    rig.step = lambda timeout_s: (action(rig.now()), step(timeout_s))[1]


def at(rig, script):
    """Does each action once, at its time since boot."""
    each_step(rig, lambda now_s: [script.pop(at_s)() for at_s in list(script) if now_s >= at_s])


def start(rig):
    rig.select(Mode.MISSION)
    rig.command(mavlink.MAV_CMD_COMPONENT_ARM_DISARM, 1)
