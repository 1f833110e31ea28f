"""Hot spots: patches of seen ground that are more likely interesting than not.

They are ranked by how far they pass the threshold, summed over their area and weighted by probability. So a
broad or strong patch comes first, and the one-cell specks of a noisy field come last. Every step works on
all spots at once, since there may be thousands.

With classes, the value is the share of a cell that the wanted ones cover, and a spot is called a patch.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
import shapely
import shapely.affinity
from shapely import Geometry

from overfly.arrays import Floats, Ints
from overfly.flight.journal import Record
from overfly.mission.shapes import polygons, rings
from overfly.mission.site import Site
from overfly.sensing.camera import Camera, Pose

if TYPE_CHECKING:
    from overfly.flight.surveyor import Surveyor

MOST_LISTED = 5000
INSPECTED_SHARE = 0.9  # of a spot's area, for the spot to count as inspected


@dataclass(frozen=True)
class Spots:
    """Every array but `rank` is [spot], best first."""

    rank: Ints  # [grid], from 1; 0 where there is no spot
    area_m2: Floats
    peak: Floats
    peak_xy: Floats  # [spot, 2]
    mean: Floats
    confidence: Floats  # the mean probability of its cells
    inspected_share: Floats
    names: list[str] | None = None  # with classes: the wanted one that the patch holds most of

    def __len__(self) -> int:
        return len(self.area_m2)


def find_spots(site: Site, surveyor: "Surveyor") -> Spots:
    estimate, chance = surveyor.cover() if surveyor.classes else surveyor.estimate()[0], surveyor.chance()
    likely = site.inside & np.isfinite(surveyor.seen_from_m) & np.isfinite(estimate) & (chance >= 0.5)
    likely &= surveyor.labels is None  # a labels flight looks for none
    count, labels = cv2.connectedComponents(likely.astype(np.uint8), connectivity=8)
    label = labels[likely] - 1
    value, probability = estimate[likely].astype(float), chance[likely]

    def total(per_cell: Any) -> Floats:
        return np.bincount(label, per_cell, count - 1).astype(float)

    excess = np.maximum(surveyor.sign * (value - surveyor.threshold()), 0)
    order = np.lexsort((-total(probability), -total(probability * excess)))
    rank = np.zeros(count, np.int32)
    rank[order + 1] = np.arange(1, count)
    cells = total(None)
    peak = np.lexsort((surveyor.sign * value, label))[np.cumsum(cells).astype(int) - 1][order]
    x_m, y_m = (np.broadcast_to(axis, likely.shape)[likely][peak] for axis in site.grid.centres())
    names = None
    if surveyor.classes:
        probabilities = surveyor.class_probabilities()[:, likely]
        wanted = np.flatnonzero(surveyor.mission.interest.wanted(surveyor.classes))
        commonest = np.argmax([total(probabilities[index]) for index in wanted], axis=0)
        names = [surveyor.classes[wanted[index]] for index in commonest[order]]
    return Spots(
        rank=rank[labels],
        area_m2=cells[order] * site.grid.cell_m**2,
        peak=value[peak],
        peak_xy=np.column_stack([x_m, y_m]),
        mean=(total(value) / cells)[order],
        confidence=(total(probability) / cells)[order],
        inspected_share=(total(np.isfinite(surveyor.inspected_s[likely])) / cells)[order],
        names=names,
    )


def closest_images(
    points_xy: Floats, images: list[Record], camera: Camera, low_m: float
) -> list[tuple[Record, Floats] | None]:
    """For each point, the nearest image that has it in view, and its pixel (column, row) there."""
    ground = np.vstack([points_xy.T, np.ones(len(points_xy))])
    half_px = np.array([[camera.width_px], [camera.height_px]]) / 2
    best = np.full(len(points_xy), np.inf)
    chosen, chosen_px = np.full(len(points_xy), -1), np.zeros((len(points_xy), 2))
    for index, image in enumerate(images):
        pose = Pose(*image.fields["pose"])
        if pose.height_m <= 0:
            continue
        ray = np.linalg.solve(camera.to_ground(pose), ground)
        with np.errstate(divide="ignore", invalid="ignore"):
            pixel = ray[:2] / ray[2]
        off_centre = np.abs((pixel + 0.5) / half_px - 1).max(axis=0)
        # An image from take-off or landing shows too little, and one with the point at its edge only half.
        height_m = max(pose.height_m, 2 * low_m - pose.height_m)
        distance_m = np.sqrt((ground[0] - pose.x_m) ** 2 + (ground[1] - pose.y_m) ** 2 + height_m**2)
        distance_m[off_centre > 0.9] *= 1.3
        better = (ray[2] > 0) & (off_centre < 1) & (distance_m < best)
        best[better], chosen[better], chosen_px[better] = distance_m[better], index, pixel.T[better]
    return [(images[i], px) if i >= 0 else None for i, px in zip(chosen, chosen_px, strict=True)]


def to_features(
    spots: Spots, site: Site, images: list[Record], camera: Camera, low_m: float
) -> list[dict[str, Any]]:
    peak_xy = spots.peak_xy[:MOST_LISTED]
    outlines = _outlines(spots, site)
    features = []
    for i, found in enumerate(closest_images(peak_xy, images, camera, low_m)):
        lon_deg, lat_deg = lonlat(site, peak_xy[i : i + 1])[0]
        properties = {
            "rank": i + 1,
            **({"class": spots.names[i]} if spots.names else {}),
            "area_m2": round(spots.area_m2[i], 4),
            "peak": np.float32(spots.peak[i]),
            "mean": np.float32(spots.mean[i]),
            "confidence": round(spots.confidence[i], 3),
            "lat": lat_deg,
            "lon": lon_deg,
            "inspected": spots.inspected_share[i] >= INSPECTED_SHARE,
            "inspected_share": round(spots.inspected_share[i], 3),
            "image": found and f"images/{found[0].fields['name']}",
            "image_height_m": found and round(found[0].fields["pose"][2], 1),
            "image_column": found and round(found[1][0]),
            "image_row": found and round(found[1][1]),
        }
        parts = outlines[i + 1]
        kind, coordinates = ("Polygon", parts[0]) if len(parts) == 1 else ("MultiPolygon", parts)
        geometry = {"type": kind, "coordinates": coordinates}
        features.append({"type": "Feature", "id": i + 1, "properties": properties, "geometry": geometry})
    return features


def lonlat(site: Site, points_xy: Floats) -> Floats:
    """[n, 2] in GeoJSON's order, to a millimetre."""
    return np.column_stack(site.frame.to_latlon(points_xy[:, 0], points_xy[:, 1])[::-1]).round(8)


def on_the_globe(site: Site, shape: Geometry) -> Geometry:
    """In longitude and latitude, and cut where it crosses the antimeridian."""

    def unwrapped(points_xy: Floats) -> Floats:
        lat_deg, lon_deg = site.frame.to_latlon(points_xy[:, 0], points_xy[:, 1])
        return np.column_stack([lon_deg - 360 * np.round((lon_deg - site.frame.lon_deg) / 360), lat_deg])

    shape = shapely.transform(shape, unwrapped)
    if shape.bounds[0] >= -180 and shape.bounds[2] <= 180:
        return shape
    parts = []
    for turn_deg in (-360, 0, 360):
        side = shape & shapely.box(turn_deg - 180, -90, turn_deg + 180, 90)
        parts += polygons(shapely.affinity.translate(side, -turn_deg))
    return shapely.MultiPolygon(parts)


def polygons_of(feature: dict[str, Any]) -> list[list[Any]]:
    """A spot's polygons, each a list of rings."""
    geometry = feature["geometry"]
    return [geometry["coordinates"]] if geometry["type"] == "Polygon" else geometry["coordinates"]


def _outlines(spots: Spots, site: Site) -> dict[int, list[list[Floats]]]:
    """By rank: polygons, each a list of rings. Cells that only meet at a corner are separate polygons."""
    from rasterio.features import shapes

    grid = site.grid
    outlines: dict[int, list[list[Floats]]] = defaultdict(list)
    for polygon, rank in shapes(spots.rank, (spots.rank > 0) & (spots.rank <= MOST_LISTED), connectivity=4):
        local = []
        for index, corners in enumerate(polygon["coordinates"]):
            ring = np.array(corners)
            anticlockwise = ring[:-1, 0] @ ring[1:, 1] > ring[1:, 0] @ ring[:-1, 1]
            ring = ring if anticlockwise == (index == 0) else ring[::-1]  # RFC 7946, section 3.1.6
            local.append(ring * grid.cell_m + (grid.west_m, grid.south_m))
        parts = [[lonlat(site, ring) for ring in local]]
        if np.ptp(parts[0][0][:, 0]) > 180:
            sides = polygons(on_the_globe(site, shapely.Polygon(local[0], local[1:])))
            parts = [[ring.round(8) for ring in rings(side)] for side in sides]
        outlines[int(rank)] += parts
    return outlines
