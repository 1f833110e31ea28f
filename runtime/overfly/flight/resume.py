"""Carrying on with the next battery: the earlier frames are fused again, so no map state is stored."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from overfly.errors import InputError
from overfly.flight.recording import Recording
from overfly.flight.surveyor import Surveyor
from overfly.mission.site import Site
from overfly.mission.spec import Mission
from overfly.mission.spec_sensor import Exposure, Sensor
from overfly.sensing.observation import ClassObservation, read_look

_READINGS = ("value", "bands", "kelvin_per_count", "celsius_at_zero")


def with_earlier_exposure(sensor: Sensor, earlier: Recording | None) -> Sensor:
    """Metered anew, the same ground would give other values than those that the map already holds."""
    if earlier is None or sensor.kind != "scalar":
        return sensor
    fixed: dict[str, Any] = next((record.fields["exposure"] for record in earlier.records("camera")), {})
    if gains := fixed.get("colour_gains"):
        fixed["colour_gains"] = tuple(gains)
    fixed |= sensor.exposure.model_dump(exclude_none=True) if sensor.exposure else {}
    # Not validated, since the camera may have metered what a mission could not ask for.
    return sensor.model_copy(update={"exposure": Exposure.model_construct(**fixed)}) if fixed else sensor


def with_earlier_terrain(site: Site, folder: Path | str) -> Site:
    """A mission that names no terrain keeps that of the flight which it resumes."""
    if site.terrain:
        return site
    earlier = Recording(folder).site
    return replace(site, terrain=earlier.terrain) if earlier.terrain and earlier.frame == site.frame else site


def restore(surveyor: Surveyor, folder: Path | str) -> Recording:
    """Fuse all that the flight in `folder` knew into a new surveyor. Writes nothing.

    Pass the result to the next flight's `Recorder` as `earlier`, so that its folder replays on its own.
    """
    recording = Recording(folder)
    if difference := _difference(recording, surveyor):
        raise InputError(
            f"cannot resume {folder}: {difference}; use that flight's mission, or leave out --resume"
        )
    if surveyor.labels and not surveyor.prior:
        for record in recording.records("prior"):
            surveyor.start_from(ClassObservation.from_bytes(record.data))
    for record in recording.records("observation"):
        surveyor.fuse(read_look(record.data))
    return recording


def _difference(recording: Recording, surveyor: Surveyor) -> str | None:
    """What is interesting, the heights, the budget, the planner and the model may all change."""
    then, now, was = recording.site, surveyor.site, recording.mission.sensor
    if then.frame != now.frame or not shapely.equals(then.field, now.field):
        return "it surveyed a different field"
    if then.grid != now.grid or not np.array_equal(then.inside, now.inside):
        return f"its grid is different (cells of {then.grid.cell_m:g} m, and now {now.grid.cell_m:g} m)"
    if (old := _camera(recording.mission)) != (new := _camera(surveyor.mission)):
        return f"its camera is different ({old}, and now {new})"
    if keys := [key for key in _READINGS if getattr(was, key) != getattr(surveyor.mission.sensor, key)]:
        return f"its sensor.{keys[0]} is different, so the readings cannot share a map"
    if recording.card and surveyor.classes and recording.card.classes != surveyor.classes:
        return f"its classes are {', '.join(recording.card.classes)}, and now {', '.join(surveyor.classes)}"
    return None


def _camera(mission: Mission) -> str:
    sensor = mission.sensor
    if sensor.kind == "point" or sensor.pixels is None:
        return sensor.kind
    return f"{sensor.kind}, {sensor.pixels[0]}×{sensor.pixels[1]}, {sensor.fov_deg:g}°"
