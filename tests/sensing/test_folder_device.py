import io
import json
import shutil
from contextlib import closing

import cv2
import numpy as np
import pytest
from PIL import Image

from overfly.errors import InputError
from overfly.sensing import capture
from overfly.sensing.folder_device import FolderDevice
from support.cameras import filling, next_frame, opened, through_a_folder

PICTURE = np.random.default_rng(0).integers(0, 255, (48, 64), np.uint8)


def encoded(picture, suffix=".png"):
    return cv2.imencode(suffix, picture)[1].tobytes()


def look(device):
    return device.next(lambda: True)


def test_only_the_newest_new_picture_is_read(tmp_path):
    data = encoded(PICTURE)
    for number in range(2000):
        (tmp_path / f"{number}.png").write_bytes(data)
    with closing(FolderDevice(tmp_path, "*.png")) as device:
        assert look(device) is None
        for value, name in enumerate(["z.png", "7.png", ".part.png", "other.jpg", "notes.txt"]):
            (tmp_path / name).write_bytes(encoded(np.full((48, 64), value, np.uint8)))
        assert (look(device).image == 1).all()
        assert look(device) is None


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("share", [0, 0.01, 0.6])
def test_a_half_written_file_waits_for_its_other_half(tmp_path, suffix, share):
    data, path = encoded(PICTURE, suffix), tmp_path / f"a{suffix}"
    cut = int(share * len(data))
    with closing(FolderDevice(tmp_path, "*")) as device:
        path.write_bytes(data[:cut])
        assert look(device) is None
        with path.open("ab") as file:
            file.write(data[cut:])
        assert look(device).image == pytest.approx(PICTURE.astype(int), abs=12)


@pytest.mark.parametrize("kind", ["jpeg", "png", "tiff"])
def test_the_orientation_tag_is_not_applied(tmp_path, kind):
    exif, data = Image.Exif(), io.BytesIO()
    exif[274] = 3
    Image.fromarray(np.repeat(np.uint8([0, 200]), 24 * 64).reshape(48, 64)).save(data, kind, exif=exif)
    image = through_a_folder(tmp_path, data.getvalue(), f".{kind}")
    assert (image[0, 0], image[-1, -1]) == pytest.approx((0, 200), abs=2)


def test_a_folder_that_is_made_anew_is_followed(tmp_path, monkeypatch):
    monkeypatch.setattr(capture, "REOPEN_AFTER_S", 0.01)
    with filling(tmp_path / "in", encoded(PICTURE), ".png") as folder:
        opening = opened(folder)
    with opening as camera:
        shutil.rmtree(folder)
        with filling(folder, encoded(0 * PICTURE), ".png"):
            assert next_frame(camera, lambda image: not image.any())
    assert not camera.recorded


def test_a_folder_that_nothing_fills_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(capture, "START_S", 0.1)
    (tmp_path / "old.png").write_bytes(encoded(PICTURE))
    with pytest.raises(InputError, match="start the program"):
        opened(tmp_path)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"value": "ndvi", "bands": ["red", "green", "nir"]}, (200 - 40) / 240),
        ({"value": "ndvi", "bands": ["nir", "other", "red"]}, (40 - 200) / 240),
        ({"value": "excess_green"}, (2 * 160 - 40 - 200) / 400),
        ({"value": "red"}, 40),
    ],
)
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_an_index_or_a_band_is_the_value(tmp_path, keys, expected, suffix):
    picture = np.full((48, 64, 3), (200, 160, 40), np.uint8)  # OpenCV writes these as blue, green, red
    picture[0, 0] = 0
    image = through_a_folder(tmp_path, encoded(picture, suffix), suffix, **keys)
    assert image[1:] == pytest.approx(np.full((47, 64), expected))
    assert np.isnan(image[0, 0]) == (keys["value"] != "red")


def test_users_photos(shared, tmp_path):
    expected = json.loads((shared / "user-files/expected.json").read_text())

    def read(name, **keys):
        path, facts = shared / "user-files/photos" / name, expected[f"photos/{name}"]
        keys |= {"pixels": (facts["ImageWidth"], facts["ImageHeight"]), "rate_hz": 1}
        with filling(tmp_path, path.read_bytes(), path.suffix, 0.5), opened(tmp_path, **keys) as camera:
            return next_frame(camera).image

    celsius = read("flir-duo-16bit.tif", value="celsius", kelvin_per_count=0.04)
    facts = expected["photos/flir-duo-16bit.tif"]
    assert (celsius.min(), celsius.max()) == pytest.approx(
        (facts["celsius_min"], facts["celsius_max"]), abs=0.01
    )
    with pytest.raises(InputError, match="holds no temperatures"):
        read("dji-m3t-radiometric.jpg", value="celsius")
    assert read("dji-nadir.jpg", value="green").shape == (2250, 4000)
    assert read("fixed-wing-nir-1.jpg", value="nir", bands=["nir", "green", "blue"]).shape == (2700, 3600)
