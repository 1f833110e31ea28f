"""Writes each file for another tool on its own, so that one that fails costs nothing else."""

from collections.abc import Callable
from typing import Any

from overfly.errors import OverflyError
from overfly.files import write_whole
from overfly.flight import folder as names
from overfly.flight.exports.listings import geo_txt, spots_csv, spots_kml
from overfly.flight.exports.revisit import revisit_plan
from overfly.flight.exports.zones import spray_zones, zipped_shapefile
from overfly.flight.hotspots import MOST_LISTED, Spots
from overfly.flight.journal import Record
from overfly.flight.recording import Recording

Made = tuple[bytes, dict[str, Any]]  # a file, and what the summary says of it


def write_exports(
    recording: Recording, spots: Spots, features: list[dict[str, Any]], notes: dict[str, list[Record]]
) -> dict[str, dict[str, Any]]:
    """By file: what it holds, or the `error` that kept it from being written.

    `notes` has the journal's "image", "airspace", "home" and "ground" records.
    """
    site, mission = recording.site, recording.mission

    def zones() -> Made:
        found = spray_zones(site, spots.rank > 0)
        area_m2 = round(sum(zone.area for zone in found), 1)
        return zipped_shapefile(site, found), {"zones": len(found), "area_m2": area_m2}

    makers: dict[str, Callable[[], Made]] = {names.GEO: lambda: (geo_txt(site, notes["image"]), {})}
    if not mission.interest.labels:
        makers[names.CSV] = lambda: (spots_csv(features, classes=spots.names is not None), {})
        makers[names.KML] = lambda: (spots_kml(features), {})
    if len(spots):  # an empty prescription or plan would only be something to load by mistake
        makers[names.ZONES] = zones
        makers[names.REVISIT] = lambda: revisit_plan(mission, site, spots.peak_xy[:MOST_LISTED], notes)

    written = {}
    for name, make in makers.items():
        try:
            data, written[name] = make()
            with names.disk_errors(recording.folder):
                write_whole(recording.folder / name, data)
        except Exception as error:
            written[name] = {"error": str(error) if isinstance(error, OverflyError) else repr(error)}
    return written
