"""A folder of flights: numbered and not dated, since a board with no clock battery has the wrong date."""

import json
from pathlib import Path

from overfly.errors import InputError
from overfly.flight.folder import HEADER, IMAGES, JOURNAL, SUMMARY, TLOG
from overfly.flight.journal import read_records
from overfly.flight.recording import Recording

AIRBORNE = ("takeoff", "observation", "position")  # positions are recorded from arming on
TORN_BYTES = 8192  # what a power cut may leave after the last whole record, on the ground


def last_folder(flights: Path) -> Path | None:
    numbered = (entry for entry in flights.glob("*") if entry.name.isdecimal())
    return max(numbered, key=lambda entry: int(entry.name), default=None)


def next_folder(flights: Path) -> Path:
    last = last_folder(flights)
    return flights / f"{int(last.name) + 1 if last else 1:03d}"


def clear_unflown(folder: Path) -> None:
    """Do what a recorder does when nothing flew, for one whose power was cut while it stood ready.

    A folder with any sign of a flight, or with anything else in it, is left alone.
    """
    files = [folder / name for name in (JOURNAL, TLOG, HEADER)]
    if folder.is_symlink() or not (folder / JOURNAL).is_file():
        return
    whole_bytes, carried = 0, set()
    for record, whole_bytes in read_records(folder / JOURNAL):  # noqa: B007
        if record.kind in AIRBORNE and not record.earlier:
            return
        if record.kind == "image" and record.earlier:
            carried.add(folder / IMAGES / Path(record.fields["name"]).name)
    copies = _copies(folder, carried)
    if (folder / JOURNAL).stat().st_size - whole_bytes > TORN_BYTES or copies is None:
        return
    if set(folder.rglob("*")) <= {*files, folder / IMAGES, *copies}:
        for path in (*copies, *files):
            path.unlink(missing_ok=True)
        for path in (folder / IMAGES, folder):
            if path.exists():
                path.rmdir()


def _copies(folder: Path, carried: set[Path]) -> set[Path] | None:
    """The images that it took over from the flight before, unless that flight no longer has them."""
    before = folder.with_name(f"{int(folder.name) - 1:03d}") / IMAGES
    return carried if all((before / path.name).exists() for path in carried) else None


def unfinished_at(folder: Path) -> float | None:
    """When, in the autopilot's Unix time, that flight last flew, if it left its survey unfinished."""
    try:
        summary = json.loads((folder / SUMMARY).read_bytes()) if (folder / SUMMARY).exists() else {}
        if summary.get("end_reason") == "survey complete":
            return None
        offset_s, last_s, mapped = None, None, False
        for record in Recording(folder).records("utc", *AIRBORNE):
            mapped |= record.kind == "observation"
            if record.kind == "utc":
                offset_s = record.fields["unix_s"] - record.time_s
            elif not record.earlier:
                last_s = record.time_s
    except (InputError, OSError, ValueError):
        return None
    return last_s + offset_s if mapped and last_s is not None and offset_s is not None else None
