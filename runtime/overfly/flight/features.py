"""The GeoJSON features that come from the journal: the path flown, and the images offered for labelling."""

import math
from array import array
from typing import Any

import numpy as np

from overfly.arrays import Floats
from overfly.flight import folder as names
from overfly.flight.hotspots import lonlat
from overfly.flight.journal import Record
from overfly.maps.candidates import Candidate
from overfly.mission.site import Site
from overfly.sensing.camera import Pose


def path_features(
    site: Site, positions: dict[int, "array[float]"], takeoffs: dict[int, float], flown_s: float
) -> list[dict[str, Any]]:
    """One line for each flight, oldest first."""
    features = []
    for earlier in sorted(positions, reverse=True):
        track: Floats = np.array(positions[earlier]).reshape(-1, 7)  # [point, (time, *Pose)]
        track[:, 0] -= takeoffs.get(earlier, track[0, 0])
        in_the_air = (track[:, 0] >= 0) & (track[:, 0] < (math.inf if earlier else flown_s + 0.01))
        track = track[in_the_air & np.isfinite(track).all(axis=1)]
        if len(track) < 2:
            continue
        properties = {
            "earlier": earlier,
            "height_datum": "ground at home",
            "distance_m": round(np.linalg.norm(np.diff(track[:, 1:4], axis=0), axis=1).sum(), 1),
            "time_s": track[:, 0].round(2),
            "heading_deg": np.degrees(track[:, 6]).round() % 360,
        }
        coordinates = np.column_stack([lonlat(site, track[:, 1:3]), track[:, 3].round(2)])
        geometry = {"type": "LineString", "coordinates": coordinates}
        features.append({"type": "Feature", "properties": properties, "geometry": geometry})
    return features


def candidate_features(site: Site, ranked: list[Candidate], images: list[Record]) -> list[dict[str, Any]]:
    """A point for each image that is offered for labelling, the worthiest first."""
    worth = {candidate.pose: candidate.worth for candidate in ranked}
    # A resumed flight may judge otherwise than the one that took an image, which then comes last.
    offered = [(worth.get(Pose(*r.fields["pose"]), 0.0), r) for r in images if "worth" in r.fields]
    features = []
    for rank, (its_worth, record) in enumerate(sorted(offered, key=lambda pair: -pair[0]), 1):
        pose = Pose(*record.fields["pose"])
        lon_deg, lat_deg = lonlat(site, np.array([pose[:2]]))[0]
        properties = {
            "rank": rank,
            "image": f"{names.IMAGES}/{record.fields['name']}",
            "worth": float(f"{its_worth:.4g}"),
            "lat": lat_deg,
            "lon": lon_deg,
            "image_height_m": round(pose.height_m, 1),
        }
        geometry = {"type": "Point", "coordinates": [lon_deg, lat_deg]}
        features.append({"type": "Feature", "properties": properties, "geometry": geometry})
    return features
