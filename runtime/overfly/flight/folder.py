"""The names in a flight folder, and the rules that keep what is in it from being lost or half written."""

import json
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from overfly.errors import InputError, OverflyError

FORMAT = 1

HEADER = "flight.json"
JOURNAL = "journal.bin"
TLOG = "flight.tlog"
IMAGES = "images"
MAP = "map.tif"
COVERAGE = "coverage.tif"
LAYERS = "layers.tif"
HOTSPOTS = "hotspots.geojson"
CANDIDATES = "candidates.geojson"
PATH = "path.geojson"
SUMMARY = "summary.json"
REPORT = "report.html"
GEO = f"{IMAGES}/geo.txt"
CSV = "hotspots.csv"
KML = "hotspots.kml"
REVISIT = "revisit.plan"
ZONES = "spray-zones.zip"
RESERVED = (
    *(HEADER, JOURNAL, TLOG, IMAGES, MAP, COVERAGE, LAYERS, HOTSPOTS, CANDIDATES, PATH, SUMMARY, REPORT),
    *(CSV, KML, REVISIT, ZONES),
)


def require_new_folder(path: Path | str) -> None:
    """Refuse a place where a flight cannot be recorded without overwriting something. Writes nothing."""
    folder = Path(path)
    nearest = next(p for p in (folder.absolute(), *folder.absolute().parents) if os.path.lexists(p))
    if not nearest.is_dir():
        raise InputError(f"{nearest} is not a folder: choose another folder with --out")
    taken = [name for name in RESERVED if os.path.lexists(folder / name)]
    if taken:
        what = "a flight" if HEADER in taken else f"{taken[0]}, which a flight would overwrite"
        raise InputError(f"{folder} already holds {what}: choose a new folder with --out")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"{nearest} is not writable: choose another folder with --out")


@contextmanager
def disk_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OverflyError(
            f"cannot write to {folder} ({error.strerror or error}): free some space or use another disk"
        ) from error


def to_json(value: Any, indent: int | None = None) -> bytes:
    """Strict JSON: NaN and the infinities, which most readers refuse, become null."""
    separators = None if indent else (",", ":")
    return json.dumps(plain(value), indent=indent, separators=separators, allow_nan=False).encode()


def plain(value: Any) -> Any:
    """`value` in JSON's own types."""
    if isinstance(value, np.ndarray) and value.dtype.kind == "f" and np.isfinite(value).all():
        return value.tolist()  # a long path is not copied twice
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value
