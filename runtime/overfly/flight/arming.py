"""When `--arm` does not count.

A disarmed aircraft is not always a fresh start. overfly may have been restarted in the air, and the aircraft
have come down, or its autopilot have rebooted, before the two were in touch. Any sign of that is a refusal,
made before anything is uploaded, so that the stored mission is still there to stop the next run too.
"""

from collections.abc import Sequence

from overfly.autopilot.items import Item
from overfly.autopilot.link import Link

LOADING_S = 10.0  # overfly has been running for up to this long when it opens the link
CONTACT_S = 5.0  # a working link brings a heartbeat well within this
FIX = "check the aircraft, then start overfly without --arm"


def heard_objection(link: Link) -> str | None:
    """From what this run has heard of a vehicle that is now disarmed."""
    if link.system in link.once_armed:
        return f"the aircraft has been armed since overfly started: {FIX}"
    if link.reboots:
        return f"the autopilot has rebooted since overfly started: {FIX}"
    return None


def stored_objection(
    items: Sequence[Item], *, ours: bool, uptime_s: float, running_s: float, unheard_s: float
) -> str | None:
    """From the stored mission. PX4 keeps its place in it through a reboot.

    One of ours is at its first item, the speed, only until it is begun, and at its last once it is flown.
    `unheard_s` is how long this run waited for its first heartbeat: the aircraft may have landed meanwhile.
    """
    place = next((i for i, item in enumerate(items) if item.current), 0)
    if ours and 0 < place < len(items) - 1:
        return f"overfly's last flight was cut short: {FIX}, or clear the mission in a ground station"
    if place and uptime_s < running_s + LOADING_S:
        return f"the autopilot has only just booted, with a mission that has been begun: {FIX}"
    if place and unheard_s > CONTACT_S:
        return f"the aircraft was silent when overfly started, and may have been flying: {FIX}"
    return None
