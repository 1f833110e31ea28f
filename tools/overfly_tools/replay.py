"""Rebuilds a flight's outputs from its recording, and checks that the planner decides as it did in the air.

The journal holds the calls that the flight made to its Surveyor, in order, so a replay makes them again. It
only reads the original: the recording is copied to a new folder, and the outputs are written there.
"""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from overfly.errors import InputError
from overfly.flight.folder import HEADER, IMAGES, JOURNAL, TLOG, disk_errors, require_new_folder
from overfly.flight.journal import read_plan
from overfly.flight.outcome import Outcome
from overfly.flight.outputs import result_of, write_results
from overfly.flight.recording import Recording
from overfly.flight.surveyor import Surveyor
from overfly.mission.airspace import Airspace
from overfly.planners.registry import LEARNED
from overfly.sensing.observation import ClassObservation, read_look
from overfly_tools.plugin import find_planner

CUT_OFF = "the recording was cut off"


@dataclass(frozen=True)
class Replay:
    folder: Path
    summary: dict[str, Any]
    frames: int
    plans: int
    identical_plans: int
    cut_off: bool  # the flight never wrote its result


def replay(
    folder: Path | str,
    out: Path | str | None = None,
    planner: str | None = None,
    model: Path | None = None,
    *,
    map_only: bool = False,
) -> Replay:
    """`out` must be new. By default it lies beside `folder`, with "-replay" after its name.

    `planner` is the .py file, if one flew. `model` stands in for the one that the mission named.
    With `map_only`, no plan is made again, and so neither is needed.
    """
    recording = Recording(folder)
    original = recording.folder.resolve()
    out = Path(out or f"{original}-replay")
    require_new_folder(out)
    if out.resolve().is_relative_to(original / IMAGES):
        raise InputError(f"{out} is among the flight's images: choose another folder with --out")

    if map_only and (planner or model):
        raise InputError("--map-only makes no plans; leave out --planner and --model")
    changes = {"planner": "coverage"} if map_only else {"model": model or recording.mission.model}
    mission = recording.mission.model_copy(update=changes)
    make = find_planner(planner or mission.planner, files=planner is not None)
    if not model and mission.planner in LEARNED and mission.model and not mission.model.exists():
        raise InputError(f"the flight's model is no longer at {mission.model}; name it with --model")
    surveyor = Surveyor(mission, recording.site, seed=recording.seed, planner=make, card=recording.card)
    frames, identical = _run(recording, surveyor, map_only)
    result = _result(recording)
    with disk_errors(out):
        _copy(recording, out)
    check = {"plans": len(identical), "identical_plans": sum(identical)}
    summary = write_results(Recording(out), surveyor, {**result, "replay": check})
    return Replay(out, summary, frames, len(identical), sum(identical), result["end_reason"] == CUT_OFF)


def _run(recording: Recording, surveyor: Surveyor, map_only: bool) -> tuple[int, list[bool]]:
    """The number of frames, and whether each plan came out as recorded."""
    frames, identical, begun = 0, [], False
    for record in recording.records("prior", "observation", *(() if map_only else ("airspace", "plan"))):
        if record.kind == "prior":
            surveyor.start_from(ClassObservation.from_bytes(record.data))
        elif record.kind == "observation":
            surveyor.fuse(read_look(record.data))
            frames += 1
        elif record.kind == "airspace":
            home_xy, fence = tuple(record.fields["home_xy"]), shapely.from_wkb(record.fields["fence_wkb"])
            surveyor.begin(Airspace(recording.site, home_xy, fence))
            begun = True
        else:
            situation, route = read_plan(record)
            # A full disk can lose the airspace, and the map is still worth having.
            identical.append(begun and np.array_equal(surveyor.plan(situation), route, equal_nan=True))
    return frames, identical


def _result(recording: Recording) -> dict[str, Any]:
    """The one that the flight wrote, or else as much of it as the journal shows."""
    last = {r.kind: r for r in recording.records("result", "takeoff", "landed", "position") if not r.earlier}
    if "result" in last:
        return last["result"].fields
    if "takeoff" not in last:
        return result_of(Outcome(CUT_OFF, None, 0.0))
    start, end = last["takeoff"], last.get("landed") or last.get("position") or last["takeoff"]
    return result_of(Outcome(CUT_OFF, start.time_s, max(end.time_s - start.time_s, 0.0)))


def _copy(recording: Recording, out: Path) -> None:
    (out / IMAGES).mkdir(parents=True)
    images = filter(None, map(recording.image_path, recording.records("image")))
    for source in (*images, *(recording.folder / name for name in (TLOG, JOURNAL, HEADER))):
        if source.is_file():
            shutil.copyfile(source, out / source.relative_to(recording.folder))
    os.truncate(out / JOURNAL, recording.whole_bytes())
