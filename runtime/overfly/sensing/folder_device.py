"""A folder that another program fills with pictures.

The kernel says when a file has been closed after writing, or moved in. So the folder is never listed: what it
held before is of no account, however much that is, and a file that is still being written is not looked at.
"""

import io
import time
import warnings
from collections.abc import Callable
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
from inotify_simple import INotify, flags
from PIL import Image

from overfly.sensing.camera import Pixels
from overfly.sensing.device import Grab, Lost

TIFFS = (".tif", ".tiff")
SUFFIXES = (".jpg", ".jpeg", ".png", *TIFFS)
MOST_BYTES = 200_000_000
WAIT_MS = 200


class FolderDevice:
    recorded, period_s, exposure = False, 0.0, None

    def __init__(self, folder: Path, pattern: str) -> None:
        self._folder, self._pattern = folder, pattern.lower()
        self._looked_s = time.monotonic()
        self._watch = INotify()
        try:
            self._watch.add_watch(folder, flags.CLOSE_WRITE | flags.MOVED_TO | flags.MOVE_SELF)
        except OSError:
            self.close()
            raise

    def next(self, wanted: Callable[[], bool]) -> Grab | None:
        before_s, events = self._looked_s, self._watch.read(WAIT_MS)
        self._looked_s = time.monotonic()
        if any(event.mask & (flags.IGNORED | flags.MOVE_SELF) for event in events):
            raise Lost  # the folder is gone, and another may take its place
        names = [event.name for event in events if self._is_picture(event.name.lower())]
        for name in reversed(names if wanted() else []):
            path = self._folder / name
            try:
                status = path.stat()
                # Some writers set the modification time from the camera's own clock. None can set this one.
                written_s = max(before_s, time.monotonic() - max(0.0, time.time() - status.st_ctime))
                if status.st_size > MOST_BYTES:
                    continue
                image = decode(path.read_bytes(), tiff=path.suffix.lower() in TIFFS)
                if path.stat().st_ctime_ns == status.st_ctime_ns:  # or it was written to meanwhile
                    return Grab(image, time.monotonic() - written_s)
            except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
                continue  # half written or gone again; the writer's next close brings it back
        return None

    def _is_picture(self, name: str) -> bool:
        return name.endswith(SUFFIXES) and not name.startswith(".") and fnmatch(name, self._pattern)

    def close(self) -> None:
        self._watch.close()


def decode(data: bytes, *, tiff: bool) -> Pixels:
    """The pixels as the sensor has them, whichever way up the file says to show them. Raises if cut short.

    OpenCV fills in what a JPEG lacks, and both it and Pillow turn a TIFF by its orientation tag.
    """
    if tiff:
        from rasterio.errors import NotGeoreferencedWarning
        from rasterio.io import MemoryFile

        warnings.filterwarnings("ignore", category=NotGeoreferencedWarning, module="rasterio")
        if not data:
            raise ValueError("empty")  # which MemoryFile would open for writing
        with MemoryFile(data) as memory, memory.open(driver="GTiff") as raster:
            if raster.width * raster.height * raster.count > MOST_BYTES:
                raise ValueError("too large")
            return raster.read(1) if raster.count == 1 else np.moveaxis(raster.read(), 0, -1)
    with Image.open(io.BytesIO(data), formats=("JPEG", "PNG")) as picture:
        if picture.mode.startswith("I"):
            return np.asarray(picture).astype(np.uint16)
        return np.asarray(picture if picture.mode in ("L", "RGB") else picture.convert("RGB"))
