"""A flight's stored images, each with its pose, for labelling, retraining and remapping."""

import json
import math
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from overfly.arrays import Picture
from overfly.errors import InputError
from overfly.flight.folder import CANDIDATES
from overfly.flight.recording import Recording
from overfly.sensing.camera import Camera, Pose
from overfly.sensing.posed import PosedImage


def stored_images(folder: Path | str) -> list[PosedImage]:
    """Every image of a flight that is still there, oldest first."""
    recording = Recording(folder)
    camera = Camera.of(recording.mission)
    return [
        PosedImage(path.name, Pose(*record.fields["pose"]), camera, partial(_read, path))
        for record in recording.records("image")
        if (path := recording.image_path(record))
    ]


def candidate_images(folder: Path | str) -> list[PosedImage]:
    """Those that a labels flight offers for labelling, the worthiest first. Other flights offer none."""
    records = Recording(folder).records("image")
    worth = {record.fields["name"]: record.fields["worth"] for record in records if "worth" in record.fields}
    if not worth:
        return []
    offered = [image for image in stored_images(folder) if image.name in worth]
    path, ranks = Path(folder) / CANDIDATES, {}
    if path.exists():  # a flight that was cut off has only the worth that each had when it was taken
        try:
            features = json.loads(path.read_text(encoding="utf-8-sig"))["features"]
            ranks = {Path(f["properties"]["image"]).name: rank for rank, f in enumerate(features)}
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(f"{path} is damaged: copy it from the aircraft again, or delete it") from None
    return sorted(offered, key=lambda image: (ranks.get(image.name, math.inf), -worth[image.name]))


def _read(path: Path) -> Picture:
    try:
        with Image.open(path) as image:
            return np.array(image.convert("RGB"))
    except OSError:
        raise InputError(f"{path} is damaged: copy it from the aircraft again, or delete it") from None
