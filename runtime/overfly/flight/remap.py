"""The map that a labels flight starts from (thesis, section 6.1.2), kept beside the model that made it.

Retraining changes every score, so the stored images go through the new model, on the ground. The result is
one GeoTIFF for each site in MODEL.maps/, which any later flight resamples to its own grid.
"""

import warnings
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import rasterio
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.vrt import WarpedVRT

from overfly.arrays import Floats
from overfly.errors import InputError
from overfly.files import write_whole
from overfly.flight.folder import disk_errors
from overfly.flight.geotiff import geotiff, north_up
from overfly.flight.images import candidate_images, stored_images
from overfly.flight.recording import Recording
from overfly.flight.surveyor import Surveyor
from overfly.maps.labels import SCORES
from overfly.mission.geodesy import distance_m
from overfly.mission.spec import Interest
from overfly.models.segmenter import model_file
from overfly.sensing.camera import Pose
from overfly.sensing.posed import PosedImage

FORMAT = "1"
FARTHEST_M = 100_000.0  # from much further off, one projection has no place for the other
# The pilot is told these, in at most 50 characters.
ELSEWHERE = "model's maps are of other ground: ignored"
STALE = "model's maps are another model's: ignored"


def maps_folder(model: Path) -> Path:
    return model_file(model).with_suffix(".maps")


def remap(
    flights: Sequence[Path | str], model: Path | str, trained: Sequence[Collection[str]] | None = None
) -> list[Path]:
    """Write the model's maps, and give their files.

    `trained` names, for each flight, the images that the model learnt from: by default, its candidates.
    """
    model = Path(model)
    if trained is None:
        trained = [{image.name for image in candidate_images(flight)} for flight in flights]
    sites: dict[object, list[tuple[Recording, Collection[str]]]] = defaultdict(list)
    for recording, names in zip(map(Recording, flights), trained, strict=True):
        sites[recording.site.frame, recording.site.grid].append((recording, names))
    maps = [_site_map(visits, model) for visits in sites.values()]
    folder = maps_folder(model)
    paths = [folder / f"site-{number}.tif" for number in range(1, len(maps) + 1)]
    with disk_errors(folder):
        folder.mkdir(exist_ok=True)
        for path, data in zip(paths, maps, strict=True):
            write_whole(path, data)
        for old in set(folder.glob("site-*.tif")) - set(paths):
            old.unlink()
    return paths


def _site_map(visits: list[tuple[Recording, Collection[str]]], model: Path) -> bytes:
    images: dict[Pose, PosedImage] = {}  # by pose, since a resumed flight holds the earlier one's images too
    trained = set()
    for recording, names in visits:
        for image in stored_images(recording.folder):
            unique = images.setdefault(image.pose, replace(image, name=str(len(images))))
            if image.name in names:
                trained.add(unique.name)
    mission, site = visits[-1][0].mission, visits[-1][0].site
    sensor = mission.sensor.model_copy(update={"kind": "segmentation", "model": model})
    changes = {"interest": Interest(labels="entropy"), "sensor": sensor, "planner": "coverage"}
    surveyor = Surveyor(mission.model_copy(update=changes), site)
    bands = surveyor.map_images(images.values(), trained)
    return geotiff(site, dict(zip(_band_names(surveyor), bands, strict=True)), _tags(surveyor))


def start_from_maps(surveyor: Surveyor) -> str | None:
    """Give a labels flight's surveyor its model's maps. If they had to be ignored, the answer says why."""
    model = surveyor.mission.sensor.model
    paths = sorted(maps_folder(model).glob("site-*.tif")) if model and surveyor.labels else []
    if not paths:
        return None
    maps = [bands for path in paths if (bands := _read(path, surveyor)) is not None]
    if not maps:
        return STALE
    bands = maps[0]
    for other in maps[1:]:
        training = np.nansum([bands[-1], other[-1]], axis=0)
        bands = np.where(np.isnan(bands), other, bands)
        bands[-1] = training
    if np.isnan(bands[0][surveyor.site.inside]).all():
        return ELSEWHERE
    surveyor.start_from_bands(bands)
    return None


def _read(path: Path, surveyor: Surveyor) -> Floats | None:
    """On the surveyor's grid. None if another model made it."""
    site = surveyor.site
    damaged = InputError(f"{path} is damaged; copy it again, or delete it to fly without what it knew")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            raster = rasterio.open(path, driver="GTiff")
        with raster:
            tags = raster.tags()
            if not _tags(surveyor).keys() <= tags.keys() or raster.crs is None:
                raise damaged
            if tags["FORMAT"] != FORMAT:
                raise InputError(f"{path} is from a newer overfly; upgrade, or delete it to fly without it")
            if not _tags(surveyor).items() <= tags.items():
                return None
            if raster.descriptions != _band_names(surveyor):
                raise damaged
            if distance_m(site.frame, *raster.lnglat()[::-1]) > FARTHEST_M:
                return np.full((raster.count, *site.grid.shape), np.nan, np.float32)
            size = {"height": site.grid.rows, "width": site.grid.columns}
            with WarpedVRT(raster, crs=site.frame.crs, transform=north_up(site.grid), **size) as warped:
                bands: Floats = warped.read(out_dtype="float32")[:, ::-1]
    except RasterioError:
        raise damaged from None
    if np.isinf(bands).any() or (bands < 0).any():
        raise damaged
    return bands


def _band_names(surveyor: Surveyor) -> tuple[str, ...]:
    return (*(f"share of {name}" for name in surveyor.classes or ()), *SCORES, "kind", "training")


def _tags(surveyor: Surveyor) -> dict[str, str]:
    assert surveyor.card
    return {"FORMAT": FORMAT, "MODEL_SHA256": surveyor.card.sha256 or "unknown"}
