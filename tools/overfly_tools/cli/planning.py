"""The commands that come before a flight: `init` and `check`."""

import itertools
import math
import os
import re
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import yaml

from overfly.errors import InputError
from overfly.mission.airspace import Airspace
from overfly.mission.boundary import read_outlines, read_zones
from overfly.mission.site import build_site, read_boundary
from overfly.mission.spec import Mission, load_mission, parse_mission
from overfly.mission.spec_field import AUTOPILOT, FieldSpec, LatLon
from overfly_tools.plugin import find_planner

if TYPE_CHECKING:
    from overfly.flight.surveyor import Surveyor
    from overfly.sensing.class_sensor import ModelCard

STAND_IN_FIELD = (tuple(LatLon(lat=lat, lon=lon) for lat, lon in ((0, 0), (0, 5e-4), (5e-4, 0))),)


def read_mission(path: Path, planner: str | None = None, budget_s: float | None = None) -> Mission:
    """With the command line's overrides. Only here, above the planners, can the planner's name be checked."""
    data = load_mission(path).model_dump()
    if planner is not None:
        data["planner"] = planner
    if budget_s is not None:
        data["flight"]["budget_s"] = budget_s
    mission = parse_mission(data, "--budget")
    find_planner(mission.planner, files=planner is not None)
    return mission


def init(boundary: Path, out: Path, name: str | None = None) -> None:
    values = {"BOUNDARY": AUTOPILOT, "LAT": "47.3977", "LON": "8.5456"}
    field, notes = "the fence on the aircraft", []
    if str(boundary) != AUTOPILOT:
        outlines = read_outlines(boundary, name, "--name")
        frame, notes = outlines.frame(), list(outlines.notes)
        relative = os.path.relpath(boundary.parent.resolve() / boundary.name, out.parent.resolve())
        values = {"BOUNDARY": _quoted(relative), "LAT": f"{frame.lat_deg:.6f}", "LON": f"{frame.lon_deg:.6f}"}
        area_m2 = outlines.in_frame(frame)[0].area
        field = f"a field of {area_m2:.0f} m2 at lat {frame.lat_deg:.5f}, lon {frame.lon_deg:.5f}"
    elif name is not None:
        raise InputError("--name picks a polygon from a file; leave it out for the autopilot's fence")
    values["# name: NAME"] = "# name: north" if name is None else f"name: {_quoted(name)}"
    template = (files(__package__) / "mission.yaml").read_text(encoding="utf-8")
    text = re.sub(f"(?:{'|'.join(values)})\\b", lambda found: values[found[0]], template)
    try:
        with out.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise InputError(f"{out} already exists; edit it, or name another file with --out") from None
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}; name another file with --out") from None
    print(f"Wrote {out} for {field}.")
    for note in notes:
        print(f"note: {note}")
    print(f"Set interest, sensor and flight.altitude_m in it, then run: overfly check {out}")


def _quoted(text: str) -> str:
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=math.inf).strip()


def check(path: Path, world: Path | None, url: str | None) -> None:
    mission = read_mission(path)
    if url is not None:
        from overfly_tools.cli.flying import with_fence_at

        mission = with_fence_at(mission, url)
    zones = read_zones(mission.field)
    notes = list(zones.notes) if zones else []
    placed = world is not None or mission.field.boundary != AUTOPILOT
    if not placed:
        # All but the place can be checked at the desk, on any field.
        mission = mission.model_copy(update={"field": FieldSpec(boundary=STAND_IN_FIELD)})
    elif isinstance(mission.field.boundary, Path):
        notes += read_boundary(mission).notes
    if world is None:
        site = build_site(mission)
    else:
        from overfly_hil.worlds import load_world, site_on

        site = site_on(mission, load_world(world))

    from overfly.flight.budget import check_budget
    from overfly.flight.sortie import likely_home_xy
    from overfly.flight.surveyor import Surveyor
    from overfly.planners.coverage import lawnmower
    from overfly_hil.reference import route_times_s
    from overfly_tools.cli.terminal import announcing_compilation, duration, provider_line

    airspace, surveyor = Airspace(site, likely_home_xy(site)), Surveyor(mission, site)
    with announcing_compilation():
        check_budget(mission, site, airspace.home_xy)
        task = surveyor.task(airspace)
        points, times_s = route_times_s(task, lawnmower(task))
    mow_s = times_s[-1] + task.motion.return_s(float(np.hypot(*(points[-1] - points[0])[:2])), task.low_m)

    grid = site.grid
    if placed:
        print(f"area: {site.field.area:.0f} m2")
        print(f"place: lat {site.frame.lat_deg:.5f}, lon {site.frame.lon_deg:.5f}")
        print(f"map: {grid.columns} x {grid.rows} cells of {grid.cell_m:g} m")
    else:
        print("area: the fence on the aircraft; add --connect to check the field, too")
    for note in notes:
        print(f"note: {note}")
    for height_m in sorted({task.low_m, task.high_m}):
        across_m, along_m = task.camera.footprint_m(height_m)
        pixel_cm = 100 * across_m / task.camera.width_px
        view = f"{across_m:.1f} x {along_m:.1f} m in view, {pixel_cm:.1f} cm a pixel"
        if task.camera.is_point:
            step_m = task.motion.speed_mps / mission.sensor.rate_hz
            view = f"a reading every {step_m:.1f} m, which inspects the {across_m:.1f} m square around it"
        print(f"from {height_m:g} m: {view}")
    if placed:
        print(f"lawnmower: {duration(mow_s)} at {task.low_m:g} m")
    print(f"budget: {duration(mission.flight.budget_s)}")
    if surveyor.card:
        print(*_model_lines(surveyor.card, mission), sep="\n")
    if surveyor.labels and placed:
        print(_prior_line(surveyor))
    if surveyor.provider:
        print(provider_line(surveyor.provider))
    if unset := unset_for_real_flight(mission):
        print(f"before a real flight, set {unset}")
    if url is not None:
        from overfly_tools.cli.aircraft import check_aircraft

        check_aircraft(surveyor, url, has_world=world is not None)


def _prior_line(surveyor: "Surveyor") -> str:
    from overfly.flight.remap import start_from_maps

    if ignored := start_from_maps(surveyor):
        return f"warning: the {ignored}"
    if not surveyor.prior:
        return "earlier flights: the model has no maps beside it, so the whole field is new to it"
    share = float((surveyor.prior.cover > 0)[surveyor.site.inside].mean())
    return f"earlier flights: the model's maps cover {share:.0%} of the field"


def _model_lines(card: "ModelCard", mission: Mission) -> list[str]:
    wanted = itertools.compress(card.classes, mission.interest.wanted(card.classes))
    share = f"{mission.interest.cover_share:.0%}"
    sought = f"{share} or more of {' and '.join(wanted)}"
    if score := mission.interest.labels:
        sought = f"images to label, by {score}, from {mission.flight.altitude_m[0]:g} m only"
    lines = [f"classes: {', '.join(card.classes)}; looking for {sought}"]
    if card.finest_m is None or card.coarsest_m is None:
        return [*lines, "model: its manifest has no confusion matrix, so it is trusted alike from any height"]
    (low_m, high_m), (least_m, most_m) = mission.flight.altitude_m, card.heights_m()
    lines.append(
        f"model: measured at {100 * card.finest_m:.1f} to {100 * card.coarsest_m:.1f} cm a pixel, "
        f"which this camera gives from {least_m:.0f} to {most_m:.0f} m"
    )
    if score:  # retraining will teach it this height
        return lines
    if low_m > most_m:
        lines.append(f"warning: {low_m:g} m is higher than the model knows; fly lower, or train it for that")
    elif high_m > most_m:
        lines.append(
            f"warning: {high_m:g} m is higher than the model knows, so it scouts from {most_m:.0f} m"
        )
    if low_m < 0.9 * least_m:
        lines.append(f"warning: {low_m:g} m is lower than the model knows; fly higher, or train it for that")
    return lines


def unset_for_real_flight(mission: Mission) -> str:
    needs = {"source": "sensor.source (such as /dev/video0)", "mount": "sensor.mount (gimbal or fixed)"}
    if mission.sensor.kind == "point":
        needs = {"source": "sensor.source (the name of its MAVLink NAMED_VALUE_FLOAT)"}
    return " and ".join(words for key, words in needs.items() if getattr(mission.sensor, key) is None)
