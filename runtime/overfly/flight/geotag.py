"""A kept frame as a JPEG, with the EXIF tags by which photo and mapping tools place it."""

import io
import math
from datetime import datetime, timezone
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from PIL.TiffImagePlugin import IFDRational

from overfly.flight.folder import to_json
from overfly.flight.picker import Shot

_SENSOR_MM = 36  # only the ratio of focal length to width is known, so it is told as a full-frame camera's
_CENTIMETRES = 3  # as EXIF numbers its units
_QUALITY = 85
_COLOUR_QUALITY = 92  # with colour at full resolution too, since networks are trained on these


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
