"""Which frames are kept as images, and how they are written.

The journal already holds every frame as the map saw it. Images are for people and for labelling, so a frame
is kept only when the view has changed enough that ground would otherwise be in no image from about that
height.
"""

import io
import json
import math
from datetime import datetime, timezone
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from PIL.TiffImagePlugin import IFDRational

from overfly.arrays import Picture
from overfly.errors import InputError
from overfly.flight.folder import CANDIDATES, to_json
from overfly.flight.recording import Recording
from overfly.sensing.camera import Camera, Pixels, Pose
from overfly.sensing.posed import PosedImage

_SHIFT = 0.75  # of the footprint, along either of its sides
_SKEW = 0.03  # of its area: the corners that a diagonal step leaves out
_TURN_RAD = math.radians(25)
_HEIGHT_RATIO = 1.2
_WORTH_KEEPING = 0.2  # of a full change of view
_SENSOR_MM = 36  # only the ratio of focal length to width is known, so it is told as a full-frame camera's
_CENTIMETRES = 3  # as EXIF numbers its units
_QUALITY = 85
_COLOUR_QUALITY = 92  # with colour at full resolution too, since networks are trained on these


class Shot(NamedTuple):
    time_s: float
    pose: Pose  # the camera's
    image: Pixels
    worth: float | None = None  # if it is a candidate for labelling
    fov_deg: float | None = None  # across the image; the picker fills it in


class Picker:
    def __init__(self, camera: Camera, low_m: float) -> None:
        self._camera, self._low_m = camera, low_m
        self._kept: Pose | None = None
        self._farthest: Shot | None = None  # of the frames since, the one least like the last kept
        self._farthest_change = 0.0

    def offer(self, shot: Shot) -> Shot | None:
        """The frame to keep now, if any: this one, or the one at which the aircraft turned back."""
        if shot.image.size == 1:  # a point sensor's reading makes no picture
            return None
        if shot.worth is not None:
            self._farthest, self._farthest_change = shot, math.inf
            return self.rest()
        change = self._change(self._kept, shot.pose) if self._kept else math.inf
        if change > self._farthest_change:
            self._farthest, self._farthest_change = shot, change
        return self.rest() if change >= 1 or change < self._farthest_change - 0.1 else None

    def rest(self) -> Shot | None:
        """The frame that shows what has been seen since the last one kept, if that is anything much."""
        shot = self._farthest
        if shot is None or self._farthest_change < _WORTH_KEEPING:
            return None
        self._kept, self._farthest, self._farthest_change = shot.pose, None, 0.0
        return shot._replace(fov_deg=self._camera.fov_deg)

    def _change(self, old: Pose, new: Pose) -> float:
        """1 when a new image is due."""
        # Below the lowest survey height, in take-off and landing, footprints shrink to nothing.
        old_m, new_m = (max(pose.height_m, 0.85 * self._low_m) for pose in (old, new))
        width_m, length_m = self._camera.footprint_m(min(old_m, new_m))
        east_m, north_m = new.x_m - old.x_m, new.y_m - old.y_m
        sin, cos = math.sin(old.yaw_rad), math.cos(old.yaw_rad)
        across = abs(east_m * cos - north_m * sin - new_m * (new.roll_rad - old.roll_rad)) / width_m
        along = abs(east_m * sin + north_m * cos + new_m * (new.pitch_rad - old.pitch_rad)) / length_m
        return max(
            max(across, along) / _SHIFT,
            math.sqrt(across * along / _SKEW),
            abs(math.remainder(new.yaw_rad - old.yaw_rad, math.pi)) / _TURN_RAD,
            abs(math.log(new_m / old_m, _HEIGHT_RATIO)),
        )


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


class Geotag(NamedTuple):
    lat_deg: float
    lon_deg: float
    alt_amsl_m: float | None
    unix_s: float | None


def encode(shot: Shot, geotag: Geotag) -> tuple[bytes, dict[str, float]]:
    """A JPEG, and if it is grey the sensor values of its `black` and `white`. No reading shows as black."""
    image, file = shot.image, io.BytesIO()
    if image.ndim == 3:
        exif = _exif(shot, geotag, {key: round(value, 4) for key, value in shot.pose._asdict().items()})
        Image.fromarray(image).save(file, "JPEG", quality=_COLOUR_QUALITY, subsampling=0, exif=exif)
        return file.getvalue(), {}
    black, white = float(image.min()), float(image.max())
    if not math.isfinite(white - black):
        valid = np.isfinite(image)
        black, white = (float(image[valid].min()), float(image[valid].max())) if valid.any() else (0.0, 0.0)
        image = np.where(valid, image, black)
    grey = np.subtract(image, black, dtype=np.float32)
    grey *= 255 / (white - black or 1)
    grey += 0.5
    scale = {"black": black, "white": white}
    exif = _exif(shot, geotag, {**scale, "height_m": round(shot.pose.height_m, 2)})
    Image.fromarray(grey.astype(np.uint8)).save(file, "JPEG", quality=_QUALITY, exif=exif)
    return file.getvalue(), scale


def _exif(shot: Shot, geotag: Geotag, description: dict[str, float]) -> Image.Exif:
    exif, pose, details = Image.Exif(), shot.pose, _optics(shot)
    gps: dict[int, Any] = {
        GPS.GPSVersionID: bytes((2, 3, 0, 0)),
        GPS.GPSLatitudeRef: "N" if geotag.lat_deg >= 0 else "S",
        GPS.GPSLatitude: _sexagesimal(abs(geotag.lat_deg)),
        GPS.GPSLongitudeRef: "E" if geotag.lon_deg >= 0 else "W",
        GPS.GPSLongitude: _sexagesimal(abs(geotag.lon_deg)),
        GPS.GPSImgDirectionRef: "T",
        GPS.GPSImgDirection: IFDRational(round(math.degrees(pose.yaw_rad) * 100) % 36_000, 100),
    }
    if geotag.alt_amsl_m is not None:
        gps[GPS.GPSAltitudeRef] = bytes((geotag.alt_amsl_m < 0,))
        gps[GPS.GPSAltitude] = IFDRational(round(abs(geotag.alt_amsl_m) * 100), 100)
    if geotag.unix_s is not None:
        utc = datetime.fromtimestamp(geotag.unix_s, timezone.utc)
        gps[GPS.GPSDateStamp] = f"{utc:%Y:%m:%d}"
        milliseconds = utc.second * 1000 + utc.microsecond // 1000
        gps[GPS.GPSTimeStamp] = (
            IFDRational(utc.hour),
            IFDRational(utc.minute),
            IFDRational(milliseconds, 1000),
        )
        details |= {
            Base.DateTimeOriginal: f"{utc:%Y:%m:%d %H:%M:%S}",
            Base.SubsecTimeOriginal: f"{utc.microsecond // 1000:03d}",
            Base.OffsetTimeOriginal: "+00:00",
        }
    exif[IFD.Exif], exif[IFD.GPSInfo] = details, gps
    exif[Base.Make], exif[Base.Model] = "overfly", "pinhole"
    exif[Base.ImageDescription] = to_json(description).decode()
    return exif


def _optics(shot: Shot) -> dict[int, Any]:
    """No FocalLengthIn35mmFilm: OpenDroneMap would prefer it, and it holds only whole millimetres."""
    height_px, width_px = shot.image.shape[:2]
    size: dict[int, Any] = {Base.ExifImageWidth: width_px, Base.ExifImageHeight: height_px}
    if shot.fov_deg is None:
        return size
    focal_mm = _SENSOR_MM / 2 / math.tan(math.radians(shot.fov_deg) / 2)
    per_centimetre = IFDRational(10 * width_px, _SENSOR_MM)
    return size | {
        Base.FocalLength: IFDRational(round(focal_mm * 1000), 1000),
        Base.FocalPlaneXResolution: per_centimetre,
        Base.FocalPlaneYResolution: per_centimetre,
        Base.FocalPlaneResolutionUnit: _CENTIMETRES,
    }


def _sexagesimal(degrees: float) -> tuple[IFDRational, ...]:
    minutes, seconds_e5 = divmod(round(degrees * 3600e5), 6_000_000)
    return IFDRational(minutes // 60), IFDRational(minutes % 60), IFDRational(seconds_e5, 100_000)
