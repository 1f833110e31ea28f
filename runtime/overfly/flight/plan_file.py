"""QGroundControl's plan file, as far as overfly writes one."""

from collections.abc import Sequence
from typing import Any

from overfly.autopilot.wire import mavlink
from overfly.flight.folder import to_json


def simple_item(frame: int, command: int, params: list[Any], **more: Any) -> dict[str, Any]:
    item = {"type": "SimpleItem", "frame": frame, "command": command, "autoContinue": True}
    return {**item, "params": params, **more}


def plan_file(
    items: list[dict[str, Any]], home: Sequence[float], fence: dict[str, Any] | None = None, **settings: Any
) -> bytes:
    """`home` is (latitude, longitude, height above sea level). `settings` are more keys of the mission."""
    mission = {
        "version": 2,
        "firmwareType": mavlink.MAV_AUTOPILOT_PX4,
        "vehicleType": mavlink.MAV_TYPE_QUADROTOR,
        **settings,
        "plannedHomePosition": home,
        "items": [{"doJumpId": number, **item} for number, item in enumerate(items, 1)],
    }
    plan = {
        "fileType": "Plan",
        "version": 1,
        "groundStation": "overfly",
        "mission": mission,
        "geoFence": fence or {"version": 2, "circles": [], "polygons": []},
        "rallyPoints": {"version": 2, "points": []},
    }
    return to_json(plan, 2)
