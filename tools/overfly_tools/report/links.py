"""The report's list of the files beside it, and of those that could not be written."""

from pathlib import Path
from typing import Any, NamedTuple

from overfly.flight import folder as names
from overfly_tools.report.words import area, clock, counted, spot_noun

USES = {
    names.MAP: "The map, for QGIS",
    names.LAYERS: "Its other layers",
    names.COVERAGE: "What was seen and inspected",
    names.HOTSPOTS: "The ranked outlines, for QGIS",
    names.CANDIDATES: "The images to label, for QGIS",
    names.KML: "For Google Earth",
    names.CSV: "For a spreadsheet",
    names.REVISIT: "For QGroundControl",
    names.ZONES: "A sprayer's shapefile",
    names.PATH: "Where the aircraft flew",
    names.GEO: "The images' places, for OpenDroneMap. An adaptive flight may not stitch",
}


class File(NamedTuple):
    name: str
    there: bool
    text: str


def file_list(folder: Path, summary: dict[str, Any]) -> list[File]:
    files = []
    for name, use in USES.items():
        facts = summary.get("exports", {}).get(name, {})
        if "error" in facts:
            files.append(File(name, False, f"Not written: {facts['error']}"))
        elif (folder / name).is_file():
            files.append(File(name, True, use + _details(facts, summary)))
    return files


def _details(facts: dict[str, Any], summary: dict[str, Any]) -> str:
    if "zones" in facts:
        return f": {counted(facts['zones'], 'zone')}, {area(facts['area_m2'])}. Set the rate before you spray"
    if "ranks" not in facts:
        return ""
    left_out = facts["fence_zones_left_out"]
    return (
        f": visits {len(facts['ranks'])} of {counted(summary['hotspots'], spot_noun(summary))} within "
        f"{clock(facts['time_s'])}. Take off from the same place. Uploading it replaces the aircraft's fence"
        + (f" with one that lacks {counted(left_out, 'zone')}" if left_out else "")
    )
