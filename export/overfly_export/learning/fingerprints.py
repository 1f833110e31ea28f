"""Which picture a label is of. Every flight numbers its images from the start, so a name does not say.

A fingerprint is of a JPEG's compressed pixels alone, so it outlasts a geotagger that rewrites the metadata,
and a resumed flight shares those of the images that it carries over.
"""

import hashlib
import re
from pathlib import Path

_START_OF_SCAN = b"\xff\xda"  # which compressed pixels never hold


def fingerprint(image: Path) -> str | None:
    """None if the image is not there."""
    if not image.is_file():
        return None
    return hashlib.sha256(image.read_bytes().rpartition(_START_OF_SCAN)[2]).hexdigest()[:8]


def marked(name: str, mark: str | None) -> str:
    """An image's name outside its flight: 000012_id3fa9c107.jpg."""
    return f"{Path(name).stem}_id{mark}{Path(name).suffix}" if mark else name


def mark_in(name: str) -> str | None:
    """The fingerprint in a marked name, whatever a tool has added around it."""
    found = re.search(r"(?<![^\W_])id([0-9a-f]{8})(?![^\W_])", name.casefold())
    return found[1] if found else None
