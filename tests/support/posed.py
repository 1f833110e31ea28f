"""Posed images cut from a made-up field, whose truth is known to the pixel, and flight folders of them."""

import cv2
import numpy as np
import shapely
from PIL import Image

from overfly.flight.folder import FORMAT, HEADER, IMAGES, JOURNAL, to_json
from overfly.flight.journal import Record
from overfly.mission.geodesy import LocalFrame
from overfly.mission.site import make_site
from overfly.mission.spec import parse_mission
from overfly.sensing.camera import Camera, Pose
from overfly.sensing.class_sensor import ClassSensor
from overfly.sensing.posed import PosedImage
from overfly.sensing.segmenter import Segmenter
from overfly_export.learning.label_set import Answer
from support.segmenters import CLASSES, COLOURS

SIDE, METRES = 128, 0.1
CAMERA, HEIGHT_M = Camera(SIDE, SIDE, 90.0), SIDE * METRES / 2
FRAME = LocalFrame(48.0, 9.0)
CORNERS = [(row, column) for row in (0, 64, 128) for column in (0, 64, 128)]


def field(seed=0, colours=COLOURS):
    """256 pixels a side: soil, large crop plants and a few small weeds, with a grain that can be matched."""
    rng, labels = np.random.default_rng(seed), np.zeros((256, 256), np.uint8)
    for kind, count, radius in ((1, 24, 12), (2, 30, 5)):
        for centre in rng.integers(0, 256, (count, 2)).tolist():
            cv2.circle(labels, centre, radius, kind, -1)
    return (colours[labels] + rng.integers(-6, 7, (256, 256, 1))).astype(np.uint8), labels


def photograph(picture, name, row, column, error_m=(0, 0)):
    """Its top left corner is that pixel of the picture, whose own lies at the origin."""
    x_m, y_m = (column + SIDE / 2) * METRES + error_m[0], -(row + SIDE / 2) * METRES + error_m[1]
    pixels = picture[row : row + SIDE, column : column + SIDE].copy()
    return PosedImage(name, Pose(x_m, y_m, HEIGHT_M), CAMERA, lambda: pixels)


def survey(seed=0, error_m=0.0, colours=COLOURS):
    """Nine images that overlap by half, and the truth of each."""
    (picture, labels), rng = field(seed, colours), np.random.default_rng(seed)
    images = [
        photograph(picture, f"{number:06d}.jpg", *corner, rng.uniform(-error_m, error_m, 2))
        for number, corner in enumerate(CORNERS)
    ]
    truths = [labels[row : row + SIDE, column : column + SIDE] for row, column in CORNERS]
    return images, {image.name: truth for image, truth in zip(images, truths, strict=True)}


def true_answers(truth, count, source="truth"):
    rng = np.random.default_rng(1)
    pixels = zip(
        rng.choice(list(truth), count).tolist(), *rng.integers(SIDE, size=(2, count)).tolist(), strict=True
    )
    return [
        Answer(name, row, column, CLASSES[truth[name][row, column]], source) for name, row, column in pixels
    ]


def write_flight(folder, images, model, frame=FRAME):
    sensor = {"kind": "segmentation", "model": model, "fov_deg": 90, "pixels": [SIDE, SIDE]}
    flight = {"altitude_m": [HEIGHT_M, 2 * HEIGHT_M]}
    mission = parse_mission({"interest": {"classes": ["weed"]}, "sensor": sensor, "flight": flight})
    ground = shapely.box(0, -25.6, 25.6, 0)
    header = {
        "format": FORMAT,
        "seed": 0,
        "mission": mission.model_dump(mode="json"),
        "site": make_site(mission, frame, ground, ground).to_json(),
        "segmenter": ClassSensor(Segmenter.load(model), CAMERA).card._asdict(),
    }
    (folder / IMAGES).mkdir(parents=True)
    (folder / HEADER).write_bytes(to_json(header))
    for image in images:
        Image.fromarray(image.read()).save(folder / IMAGES / image.name, quality=95, subsampling=0)
    records = [Record("image", 0.0, {"name": image.name, "pose": image.pose}) for image in images]
    (folder / JOURNAL).write_bytes(b"".join(record.to_bytes() for record in records))
    return folder
