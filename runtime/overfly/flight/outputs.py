"""The results of a flight, written once it has landed, from the map and the journal.

A replay writes them with the same code. summary.json follows the maps, so a folder that has one has them
all. The files for other tools come after it, so that not even a full disk or a crash there can cost it.
"""

import math
from array import array
from collections import defaultdict
from contextlib import closing, suppress
from datetime import datetime, timezone
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from overfly.arrays import Mask
from overfly.files import write_whole
from overfly.flight import folder as names
from overfly.flight.exports.files import write_exports
from overfly.flight.features import candidate_features, path_features
from overfly.flight.folder import disk_errors, plain, to_json
from overfly.flight.geotiff import geotiff
from overfly.flight.hotspots import INSPECTED_SHARE, find_spots, to_features
from overfly.flight.journal import Record
from overfly.flight.outcome import Outcome
from overfly.flight.recording import Recording
from overfly.flight.writer import Log
from overfly.mission.site import Site

if TYPE_CHECKING:
    from overfly.flight.surveyor import Surveyor


def write_outputs(
    folder: Path | str, surveyor: "Surveyor", outcome: Outcome, extra: dict[str, Any] | None = None
) -> dict[str, Any]:
    """Call it after the recorder is closed. Gives the summary, of which `extra` becomes part."""
    recording, result = Recording(folder), result_of(outcome, extra)
    if surveyor.provider:
        result["execution_provider"] = surveyor.provider
    # A replay can measure neither the timings nor a simulation's score again, so the journal keeps them.
    with disk_errors(recording.folder), closing(Log(recording.folder / names.JOURNAL)) as journal:
        end_s = (outcome.takeoff_s or 0.0) + outcome.flight_time_s
        journal.append(Record("result", end_s, result).to_bytes(), durable=True)
    return write_results(recording, surveyor, plain(result))


def result_of(outcome: Outcome, extra: dict[str, Any] | None = None) -> dict[str, Any]:
    """The part of the summary that does not come from the map."""
    return {
        "end_reason": outcome.end_reason,
        "takeoff_s": outcome.takeoff_s,
        "flight_time_s": round(outcome.flight_time_s, 2),
        "frame_ms": _percentiles(outcome.frame_ms),
        "replan_ms": _percentiles(outcome.replan_ms),
        "counts": outcome.counts,
        **(extra or {}),
    }


def write_results(recording: Recording, surveyor: "Surveyor", result: dict[str, Any]) -> dict[str, Any]:
    site, mission = recording.site, recording.mission
    notes: dict[str, list[Record]] = defaultdict(list)
    positions: dict[int, array[float]] = defaultdict(lambda: array("d"))  # too many to keep as records
    for record in recording.records(
        "position", "image", "takeoff", "utc", "gap", "airspace", "home", "ground"
    ):
        if record.kind == "position":
            positions[record.earlier].extend((record.time_s, *record.fields["pose"][:6]))
        else:
            notes[record.kind].append(record)
    earlier_flights = max([0, *positions, *(record.earlier for kind in notes.values() for record in kind)])
    images = notes["image"] = [record for record in notes["image"] if recording.image_path(record)]
    takeoffs = {record.earlier: record.time_s for record in notes["takeoff"]}
    if result["takeoff_s"] is not None:
        takeoffs[0] = result["takeoff_s"]
    paths = path_features(site, positions, takeoffs, result["flight_time_s"] or math.inf)
    spots = find_spots(site, surveyor)
    if surveyor.candidates:
        listing, features = names.CANDIDATES, candidate_features(site, surveyor.candidates.ranked(), images)
    else:
        listing = names.HOTSPOTS
        features = to_features(spots, site, images, surveyor.camera, mission.flight.altitude_m[0])
    seen, inspected = np.isfinite(surveyor.seen_from_m), np.isfinite(surveyor.inspected_s)
    areas: dict[str, Any] = {"field": True, "seen": seen, "inspected": inspected, "hotspots": spots.rank > 0}
    areas["hotspots_inspected"] = inspected & (spots.rank > 0)
    summary = {
        "format": names.FORMAT,
        "planner": mission.planner,
        "seed": recording.seed,
        "takeoff_utc": _utc(notes["utc"], result["takeoff_s"]),
        "distance_m": next(
            (p["properties"]["distance_m"] for p in paths if not p["properties"]["earlier"]), 0.0
        ),
        "earlier_flights": earlier_flights,
        "threshold": surveyor.threshold(),
        "interesting_side": "above" if surveyor.sign > 0 else "below",
        "hotspots": len(spots),
        "hotspots_inspected": (spots.inspected_share >= INSPECTED_SHARE).sum(),
        **{
            f"{k}_m2": round((site.inside & cells).sum() * site.grid.cell_m**2, 2)
            for k, cells in areas.items()
        },
        **_class_summary(site, surveyor, seen),
        **_labels_summary(surveyor, len(features)),
        "images": len(images),
        "records_lost": sum(record.fields["records"] for record in notes["gap"]),
        **result,
    }
    coverage = {
        "probability of being interesting": surveyor.chance(),
        "lowest height seen from (m)": np.where(seen, surveyor.seen_from_m, np.nan),
        "inspected (1) or not (0)": inspected,
    }
    files = {
        **_maps(site, surveyor),
        names.COVERAGE: geotiff(site, coverage),
        listing: to_json({"type": "FeatureCollection", "features": features}),
        names.PATH: to_json({"type": "FeatureCollection", "features": paths}),
        names.SUMMARY: to_json(summary, 1) + b"\n",
    }
    with disk_errors(recording.folder):
        (recording.folder / names.IMAGES).mkdir(exist_ok=True)
        for name, data in files.items():
            write_whole(recording.folder / name, data)
    summary["exports"] = write_exports(recording, spots, features, notes)
    with suppress(OSError):  # the one already there lacks only this key
        write_whole(recording.folder / names.SUMMARY, to_json(summary, 1) + b"\n")
    return plain(summary)


def _class_summary(site: Site, surveyor: "Surveyor", seen: Mask) -> dict[str, Any]:
    if not (classes := surveyor.classes):
        return {}
    cells = np.bincount(surveyor.estimate()[0][site.inside & seen].astype(int), minlength=len(classes))
    wanted = [] if surveyor.labels else surveyor.mission.interest.wanted(classes)
    return {
        "classes": list(classes),
        "wanted_classes": list(compress(classes, wanted)),
        "class_m2": dict(zip(classes, (cells * site.grid.cell_m**2).round(2), strict=True)),
    }


def _labels_summary(surveyor: "Surveyor", candidates: int) -> dict[str, Any]:
    if not surveyor.labels:
        return {}
    known = np.count_nonzero(surveyor.prior.cover * surveyor.site.inside) if surveyor.prior else 0
    return {
        "objective": surveyor.mission.interest.labels,
        "candidates": candidates,
        "prior_m2": round(known * surveyor.site.grid.cell_m**2, 2),
    }


def _maps(site: Site, surveyor: "Surveyor") -> dict[str, bytes]:
    first, second = surveyor.estimate()
    if not (classes := surveyor.classes):
        return {names.MAP: geotiff(site, {"estimate": first, "standard deviation": second})}
    tags = {f"CLASS_{index}": name for index, name in enumerate(classes)}
    sought = {"worth": surveyor.labels.worth()} if surveyor.labels else {"cover": surveyor.cover()}
    return {
        names.MAP: geotiff(site, {"class": first, "probability": second}, tags),
        names.LAYERS: geotiff(site, {**sought, **surveyor.layers()}),
    }


def _percentiles(milliseconds: list[float]) -> dict[str, float | None]:
    return {f"p{p}": round(np.percentile(milliseconds, p), 3) if milliseconds else None for p in (50, 99)}


def _utc(notes: list[Record], time_s: float | None) -> str | None:
    if not notes or time_s is None:
        return None
    unix_s = notes[-1].fields["unix_s"] + time_s - notes[-1].time_s
    return f"{datetime.fromtimestamp(unix_s, timezone.utc):%Y-%m-%dT%H:%M:%SZ}"
