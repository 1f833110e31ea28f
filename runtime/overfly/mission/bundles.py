"""Drawings that come as several files: a KMZ, or a shapefile, zipped or not. Nothing is unpacked to disk.

Shapefiles are read by pyshp rather than GDAL, which is heavy for the aircraft to load.
"""

import codecs
import io
import struct
import warnings
import zipfile
import zlib
from pathlib import PurePosixPath

from overfly.errors import InputError
from overfly.mission.drawing import Drawing, Feature, plain, transformer_from
from overfly.mission.geojson import add_geojson
from overfly.mission.sections import LARGEST_FILE_BYTES, read_bytes

MOST_MEMBERS = 1000
SHAPEFILE_PARTS = (".shp", ".dbf", ".prj", ".cpg")
_LANGUAGE_BYTE = 29  # of a .dbf's header


def read_zip(drawing: Drawing) -> None:
    files = _unzip(drawing)
    drawn = [name for name in files if name.suffix in (".kml", ".shp")]
    if not drawn:
        raise InputError(
            f"{drawing.path} holds no .shp or .kml file; zip the shapefile's own files, all together"
        )
    for name in drawn:
        if name.suffix == ".kml":
            from overfly.mission.kml import add_kml

            add_kml(drawing, files[name])
        else:
            parts = {suffix: files.get(name.with_suffix(suffix), b"") for suffix in SHAPEFILE_PARTS}
            _add_shapefile(drawing, parts)


def read_shapefile(drawing: Drawing) -> None:
    path = drawing.path
    parts = dict.fromkeys(SHAPEFILE_PARTS, b"") | {".shp": read_bytes(path)}
    for beside in path.parent.iterdir():
        if beside.stem.lower() == path.stem.lower() and beside.suffix.lower() in SHAPEFILE_PARTS[1:]:
            parts[beside.suffix.lower()] = read_bytes(beside)
    _add_shapefile(drawing, parts)


def _unzip(drawing: Drawing) -> dict[PurePosixPath, bytes]:
    """The members that may be of use, under their names in lower case."""
    path = drawing.path
    try:
        with zipfile.ZipFile(io.BytesIO(read_bytes(path))) as archive:
            if len(archive.infolist()) > MOST_MEMBERS:
                raise InputError(
                    f"{path} holds more than the limit of {MOST_MEMBERS:,} files; zip the field on its own"
                )
            named = {
                PurePosixPath(info.filename.lower().replace("\\", "/")): info for info in archive.infolist()
            }
            # macOS adds a "._" twin of each file, which holds only its own bookkeeping.
            wanted = {
                name: info
                for name, info in named.items()
                if name.suffix in (".kml", *SHAPEFILE_PARTS) and not name.name.startswith("._")
            }
            if sum(info.file_size for info in wanted.values()) > LARGEST_FILE_BYTES:
                raise InputError(
                    f"{path} unpacks to more than the limit of {LARGEST_FILE_BYTES / 1e6:g} MB; "
                    "export the field on its own"
                )
            if any(info.flag_bits & 1 for info in wanted.values()):
                raise InputError(f"{path} is locked with a password; zip it again without one")
            # Only this method unpacks no further than it is asked to, should the stated size be wrong.
            if any(
                info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
                for info in wanted.values()
            ):
                raise InputError(f"{path} is packed by an unusual method; zip it again with Deflate")
            return {name: archive.open(info).read(info.file_size) for name, info in wanted.items()}
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError):
        raise InputError(f"{path} is not a whole zip file; copy or export it again") from None


def _add_shapefile(drawing: Drawing, parts: dict[str, bytes]) -> None:
    import shapefile

    path, shp, dbf = drawing.path, parts[".shp"], parts[".dbf"]
    crs = parts[".prj"].decode("utf-8-sig", "replace").strip()
    to_degrees = transformer_from(crs, path) if crs else None
    try:
        # A file that is cut short between two shapes would read without complaint.
        if 2 * int.from_bytes(shp[24:28], "big") > len(shp):
            raise ValueError
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            shapefile.VERBOSE = False
            reader = shapefile.Reader(
                shp=io.BytesIO(shp),
                dbf=io.BytesIO(dbf) if dbf else None,
                encoding=_encoding(parts, drawing),
                encodingErrors="replace",
            )
            if not crs:
                _assume_degrees(drawing, max(map(abs, reader.bbox)))
            for index, shape in enumerate(reader.iterShapes()):
                record = reader.record(index) if dbf else None
                if shape.shapeType == shapefile.NULL or (dbf and record is None):  # deleted
                    continue
                if shape.shapeType == shapefile.MULTIPATCH:
                    raise InputError(f"{path} holds 3D bodies; export their footprints as polygons")
                feature = Feature.of(record.as_dict() if record else {}, to_degrees)
                add_geojson(drawing, shape.__geo_interface__, feature)
    except (shapefile.ShapefileException, shapefile.RingSamplingError, struct.error, LookupError, ValueError):
        raise InputError(f"{path} is a damaged shapefile; copy or export it again") from None


def _assume_degrees(drawing: Drawing, largest: float) -> None:
    if not largest <= 360:
        raise InputError(
            f"{drawing.path} has no .prj file, and is not in degrees; put the .prj beside the .shp"
        )
    drawing.notes.append("the shapefile has no .prj file, so it is taken to be in WGS 84 degrees")


def _encoding(parts: dict[str, bytes], drawing: Drawing) -> str:
    """Of the attributes. ArcGIS states it as "1252", "ANSI 1252" or "88591", or only marks it as Windows'."""
    stated = parts[".cpg"].decode("utf-8-sig", "replace").strip().upper().removeprefix("ANSI ")
    if not stated:
        return "cp1252" if any(parts[".dbf"][_LANGUAGE_BYTE : _LANGUAGE_BYTE + 1]) else "utf-8"
    name = f"iso8859-{stated[4:].lstrip('-')}" if stated.startswith("8859") else stated
    try:
        return codecs.lookup(f"cp{name}" if name.isdecimal() else name).name
    except (LookupError, ValueError):
        drawing.notes.append(f"the encoding {plain(stated)!r} is not known, so names are read as UTF-8")
        return "utf-8"
