import csv
import errno
import html
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import piexif
import pytest
import shapely

from overfly.flight import folder as names
from overfly.flight.exports import files
from overfly.flight.exports.listings import geo_txt, spots_csv, spots_kml
from overfly.flight.journal import Record
from overfly.flight.recorder import Recorder
from overfly.mission.geodesy import LocalFrame
from overfly.sensing.camera import Pose
from support.exports import export, in_metres, peaked, through_gdal, walled
from support.record import CAMERA, UNIX_S, observation, photograph, read_json, survey

KML = "{http://www.opengis.net/kml/2.2}"


def rows_of(text):
    return list(csv.DictReader(text.splitlines()))


def test_the_csv_and_the_kml_say_what_the_geojson_says(tmp_path):
    place = walled()
    export(tmp_path, place, peaked(place[1]))
    spots = [feature["properties"] for feature in read_json(tmp_path / "hotspots.geojson")["features"]]
    rows = rows_of((tmp_path / "hotspots.csv").read_text())
    assert len(rows) == 5
    for row, spot in zip(rows, spots, strict=True):
        assert {key: float(text) if text else None for key, text in row.items()} == pytest.approx(
            {**spot, "inspected": 0}
        )
    _, peaks, columns = through_gdal(tmp_path / "hotspots.kml", layer="Peaks")
    assert shapely.get_coordinates(peaks).tolist() == [[spot["lon"], spot["lat"]] for spot in spots]
    assert columns["Name"].tolist() == list("12345")
    outlines = through_gdal(tmp_path / "hotspots.kml", layer="Outlines")[1]
    assert shapely.area(in_metres(outlines)) == pytest.approx([spot["area_m2"] for spot in spots], rel=1e-3)


def test_no_hot_spots_give_empty_lists_and_nothing_to_fly_or_spray(tmp_path):
    assert export(tmp_path, walled(), 20)["exports"] == {names.GEO: {}, names.CSV: {}, names.KML: {}}
    assert (tmp_path / "hotspots.csv").read_text().startswith("rank,lat,lon,")
    assert rows_of((tmp_path / "hotspots.csv").read_text()) == []
    assert not list(ElementTree.parse(tmp_path / "hotspots.kml").iter(f"{KML}Placemark"))
    assert not [*tmp_path.glob("*.plan"), *tmp_path.glob("*.zip")]


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("=1+1", "'=1+1"),
        ("\t@SUM(A1)", "' @SUM(A1)"),
        ("-2", "'-2"),
        ("dock;+1\n=2", "dock;'+1 =2"),
        ('Gänse-fuß, "雑草"', 'Gänse-fuß, "雑草"'),
        ("]]><b>&amp;\x00", "]]><b>&amp; "),
    ],
)
def test_a_class_name_stays_text(name, cell):
    geometry = {"type": "Polygon", "coordinates": [np.array([[0, 0], [1, 0], [0, 1], [0, 0]])]}
    features = [{"properties": {"rank": 1, "lat": -1.5, "lon": -2.5, "class": name}, "geometry": geometry}]
    (row,) = rows_of(spots_csv(features, classes=True).decode())
    assert (row["class"], float(row["lat"])) == (cell, -1.5)
    kml, shown = ElementTree.fromstring(spots_kml(features)), cell.replace("'", "")
    assert kml.findtext(f".//{KML}Data[@name='class']/{KML}value") == shown
    balloon = kml.findtext(f".//{KML}description").split("<br>")[-1]
    assert "<" not in balloon
    assert html.unescape(balloon) == f"class: {shown}"


def test_an_export_that_fails_costs_nothing_else(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "spray_zones", lambda *_: 1 / 0)
    summary = export(tmp_path, walled(), 30)
    assert read_json(tmp_path / "summary.json") == summary
    assert "ZeroDivisionError" in summary["exports"]["spray-zones.zip"]["error"]
    assert all((tmp_path / name).exists() for name in ("map.tif", "hotspots.kml", "revisit.plan"))


def test_a_disk_that_fills_among_the_exports_keeps_the_map_and_the_summary(tmp_path, monkeypatch):
    def fsync(_):
        if (tmp_path / "hotspots.csv").exists():
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(names.os, "fsync", fsync)
    assert "No space" in export(tmp_path, walled(), 30)["exports"]["revisit.plan"]["error"]
    assert read_json(tmp_path / "summary.json")["hotspots"] == 1
    assert (tmp_path / "map.tif").exists()
    assert not list(tmp_path.rglob("*.partial"))


@pytest.mark.parametrize(("lat", "lon", "home_m"), [(47.4, 8.5, 488), (-33.9, -70.7, -60), (-17, 180, 0)])
def test_another_reader_finds_an_images_place_time_and_lens(tmp_path, lat, lon, home_m):
    frame, pose = LocalFrame(lat, lon), Pose(20, 12, 15)
    recorder = Recorder(tmp_path, *survey(frame=frame), seed=0, threaded=False)
    recorder.note(10, "utc", unix_s=UNIX_S)
    recorder.note(10, "home", alt_amsl_m=home_m)
    recorder.observation(observation(72.5, pose), photograph(pose))
    recorder.close()
    tags = piexif.load(str(tmp_path / "images" / "000001.jpg"))
    gps, lens = ({piexif.TAGS[d][k]["name"]: v for k, v in tags[d].items()} for d in ("GPS", "Exif"))

    def degrees(axis):
        size = sum(top / bottom / 60**n for n, (top, bottom) in enumerate(gps[f"GPS{axis}"]))
        return -size if gps[f"GPS{axis}Ref"] in b"SW" else size

    assert frame.to_xy(degrees("Latitude"), degrees("Longitude")) == pytest.approx((20, 12), abs=0.01)
    assert np.divide(*gps["GPSAltitude"]) * (-1) ** gps["GPSAltitudeRef"] == home_m + 15
    assert (gps["GPSDateStamp"], [a / b for a, b in gps["GPSTimeStamp"]]) == (b"2027:01:15", [8, 1, 2.5])
    assert lens["FocalPlaneResolutionUnit"] == 3  # centimetres
    focal_px = np.divide(*lens["FocalLength"]) / 10 * np.divide(*lens["FocalPlaneXResolution"])
    assert focal_px == pytest.approx(CAMERA.focal_px, rel=1e-4)


def test_gdal_is_not_loaded_until_there_is_something_to_write():
    code = "import sys, overfly.flight.outputs; print('rasterio' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"


def test_with_no_altitude_the_images_heights_share_one_datum():
    image = Record("image", 0.0, {"name": "1.jpg", "pose": Pose(0, 0, 10, ground_m=7), "alt_amsl_m": None})
    assert geo_txt(survey()[1], [image]).split()[4] == b"17.00"
