import io
import json
import math

import numpy as np
import pytest
import shapely
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from overfly.flight.geotag import Geotag, encode
from overfly.flight.picker import Picker, Shot
from overfly.sensing.camera import Pose
from support.record import CAMERA, FRAME, UNIX_S, observation, open_recorder, photograph

STEPS = range(200)
FLIGHTS = {
    "straight": [Pose(0, n, 10) for n in STEPS],
    "sideways": [Pose(n, 0, 10) for n in STEPS],
    "crabbing": [Pose(0.7 * n, 0.7 * n, 10) for n in STEPS],
    "circling": [Pose(-15 * math.cos(n / 30), 15 * math.sin(n / 30), 10, 0, 0, n / 30) for n in STEPS],
    "turning on the spot": [Pose(0, 0, 40, 0, 0, n / 30) for n in STEPS],
    "there and back": [Pose(0, 20 - abs(n - 100) / 5, 40) for n in STEPS],
    "pitching": [Pose(0, 0, 40, 0, 0.3 * math.sin(n / 30)) for n in STEPS],
    "descending": [Pose(0, n, 70 - 0.3 * n) for n in STEPS],
}


def pick(poses):
    picker = Picker(CAMERA, 10)
    shots = [picker.offer(Shot(0, pose, np.zeros((2, 2)))) for pose in poses] + [picker.rest()]
    return [shot.pose for shot in shots if shot]


def ground_seen(poses):
    corners = np.array([[0, 0, 1], [79, 0, 1], [79, 63, 1], [0, 63, 1]]).T
    projected = (CAMERA.to_ground(pose) @ corners for pose in poses)
    return shapely.union_all([shapely.Polygon((p[:2] / p[2]).T) for p in projected])


@pytest.mark.parametrize("name", FLIGHTS)
def test_a_few_images_show_the_ground_seen_from_each_height(name):
    poses = FLIGHTS[name]
    kept = pick(poses)
    assert len(kept) < 0.4 * len(poses)
    for height_m in (15, 30, 80):
        seen = ground_seen([pose for pose in poses if pose.height_m < height_m])
        shown = ground_seen([pose for pose in kept if pose.height_m < 1.2 * height_m])
        assert (seen - shown).area <= 0.1 * seen.area


def test_hovering_and_landing_keep_one_image():
    jitter = np.random.default_rng(0).normal(0, 0.1, (200, 2))
    assert len(pick([Pose(x, y, 8.5 - n / 25) for n, (x, y) in enumerate(jitter)])) == 1


def test_an_image_gives_back_its_place_time_heading_and_readings(tmp_path):
    pose = Pose(20, 12, 15, yaw_rad=-math.pi / 2)
    recorder = open_recorder(tmp_path)
    recorder.note(10, "utc", unix_s=UNIX_S)
    recorder.note(10, "home", alt_amsl_m=-40)
    recorder.observation(observation(72.5, pose), photograph(pose))
    recorder.close()
    with Image.open(tmp_path / "images" / "000001.jpg") as image:
        exif, grey = image.getexif(), np.asarray(image)
        gps, times = exif.get_ifd(IFD.GPSInfo), exif.get_ifd(IFD.Exif)
    lat, lon = (
        np.array(gps[tag], float) @ [1, 1 / 60, 1 / 3600] for tag in (GPS.GPSLatitude, GPS.GPSLongitude)
    )
    assert (gps[GPS.GPSLatitudeRef], gps[GPS.GPSLongitudeRef]) == ("S", "W")
    assert FRAME.to_xy(-lat, -lon) == pytest.approx((20, 12), abs=0.01)
    assert (gps[GPS.GPSAltitude], gps[GPS.GPSAltitudeRef], gps[GPS.GPSImgDirection]) == (25, b"\x01", 270)
    assert (times[Base.DateTimeOriginal], times[Base.SubsecTimeOriginal]) == ("2027:01:15 08:01:02", "500")
    scale = json.loads(exif[Base.ImageDescription])
    readings = scale["black"] + grey / 255 * (scale["white"] - scale["black"])
    assert np.abs(readings - photograph(pose)).max() < 0.2


@pytest.mark.parametrize(
    ("first", "rest", "scale"), [(np.nan, 5, (5, 5)), (np.inf, np.nan, (0, 0)), (2, 2, (2, 2))]
)
@pytest.mark.filterwarnings("error")
def test_frames_with_holes_or_no_contrast_are_black(first, rest, scale):
    image = np.full((16, 16), rest, np.float32)
    image[0, 0] = first
    jpeg, found = encode(Shot(0, Pose(0, 0, 10), image), Geotag(0, 0, None, None))
    assert (found["black"], found["white"]) == scale
    assert not np.asarray(Image.open(io.BytesIO(jpeg))).any()
