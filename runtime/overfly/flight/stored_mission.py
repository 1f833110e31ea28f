"""The mission found on the autopilot, as a QGroundControl plan that the pilot can open and upload again."""

import itertools
from pathlib import Path
from typing import Any

from overfly.files import write_whole
from overfly.flight.plan_file import plan_file, simple_item

# A plan file names the frames of MISSION_ITEM, not their _INT twins.
_GLOBAL_FRAMES = {0: 0, 3: 3, 10: 10, 5: 0, 6: 3, 11: 10}
_DO_JUMP = 177


def save_plan(folder: Path, items: list[dict[str, Any]], home: tuple[float, float, float]) -> None:
    """`items` have MISSION_ITEM_INT's fields; `home` is (latitude, longitude, height above sea level)."""
    plan = plan_file([_as_planned(item) for item in items], home)
    names = (f"previous-mission{f'-{n}' if n > 1 else ''}.plan" for n in itertools.count(1))
    write_whole(next(folder / name for name in names if not (folder / name).exists()), plan)


def _as_planned(item: dict[str, Any]) -> dict[str, Any]:
    params = [item[name] for name in ("param1", "param2", "param3", "param4", "x", "y", "z")]
    if item["frame"] in _GLOBAL_FRAMES:
        params[4:6] = params[4] / 1e7, params[5] / 1e7
    if item["command"] == _DO_JUMP:
        params[0] += 1  # a plan jumps to a doJumpId, and those count from 1
    frame = _GLOBAL_FRAMES.get(item["frame"], item["frame"])
    return simple_item(frame, item["command"], params, autoContinue=bool(item.get("autocontinue", 1)))
