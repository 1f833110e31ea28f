import csv
import io
import json
import math
import shutil
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
import rasterio
from PIL import Image

from overfly.errors import InputError, OverflyError
from overfly.sensing.camera import Pose
from overfly_hil.simulation import simulate
from overfly_hil.worlds import load_world
from overfly_tools.replay import replay
from overfly_tools.report import build_report, words
from support.record import contents, ground, read_json, survey, write_flight
from support.scenes import class_mission, patchwork, write_world
from support.segmenters import own_model

HOSTILE = "</script><img src=x onerror=alert(1)>{{7*7}}\"'&" + "W" * 90
SIMULATION = {
    "world": "meadow",
    "interesting_m2": 400,
    "t90_s": 15.0,
    "inspected_share": 1.0,
    "curve": [[0, 0], [15, 0.9], [20, 1]],
    "within_2_sigma": 0.95,
    "rmse": 0.1,
    "lawnmower": {"t90_s": 75.0, "curve": [[0, 0], [75, 0.9], [90, 1]]},
    "speedup": 5.0,
}
X_M, Y_M = survey()[1].grid.centres()
EASTWARDS = [Pose(n - 50, 15, max(10, 40 - n / 2), yaw_rad=math.pi / 2) for n in range(101)]


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a report away from its folder and offline. Any error, dialog or request fails the test."""
    page, faults = browser.new_page(offline=True), []
    copy = tmp_path / "alone.html"
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: (faults.append(dialog), dialog.dismiss()))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda r: r.url == copy.as_uri() or r.url.startswith("data:") or faults.append(r.url))

    def open_report(folder, width=1280):
        shutil.copyfile(build_report(folder), copy)
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(copy.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    yield open_report
    page.close()
    assert faults == []


@pytest.fixture(scope="module")
def flight(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flight")
    mean = np.where(Y_M < -30, np.nan, ground(X_M, Y_M))
    options = {"inspected": X_M > 0, "texts": ["Taking off"], "extra": {"simulation": SIMULATION}}
    write_flight(folder, mean, poses=EASTWARDS, **options)
    return folder


def on_screen(page, x_m, y_m):
    script = "([x, y]) => new DOMPoint(x, -y).matrixTransform(document.getElementById('map').getScreenCTM())"
    point = page.evaluate(f"xy => ({script})(xy).toJSON()", [x_m, y_m])
    return point["x"], point["y"]


def colours_at(page, *points_m):
    screen = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    return [screen.getpixel(tuple(map(round, on_screen(page, *xy)))) for xy in points_m]


def test_the_result_comes_first_and_the_spots_have_their_images(visit, flight):
    page = visit(flight)
    assert page.inner_text("h1").startswith("Found 2 hot spots")
    assert "after 0:15; a lawnmower needs 1:15" in page.inner_text(".verdict")
    assert page.inner_text(".lead dd") == "5.0×"
    assert page.locator("#race polyline").count() == 2
    assert page.locator(".tag").all_inner_texts() == ["Inspected", "Not inspected"]
    assert page.evaluate("document.querySelector('#spot-1 img').naturalWidth") == 80
    assert "Taking off" in page.inner_text("#messages")


def test_the_layers_lie_north_up_under_a_true_scale(visit, flight):
    page = visit(flight)
    page.uncheck("[data-shows=path]")
    page.uncheck("[data-shows=spots]")
    hot, cool = colours_at(page, (21, 15), (21, -15))
    assert sum(hot) < 300 < 600 < sum(cool)
    page.click(".tabs >> text=Not inspected")
    legend = page.locator(".legends [data-layer]:visible span").evaluate_all(
        "keys => Object.fromEntries(keys.map(key => [key.innerText, key.firstChild.style.backgroundColor]))"
    )
    shown = [f"rgb{colour}" for colour in colours_at(page, (21, 15), (-25, -11), (-25, 25), (-25, -35))]
    assert shown == [
        legend[k] for k in ("Inspected", "Hot spot, not inspected", "Seen from higher", "Never seen")
    ]
    for _ in range(2):
        metres = float(page.inner_text("#scale").split()[0])
        span_px = on_screen(page, metres, 0)[0] - on_screen(page, 0, 0)[0]
        assert page.locator("#scale").bounding_box()["width"] == pytest.approx(span_px, abs=1)
        page.click("#spot-1 .locate")


def test_the_slider_and_the_play_button_move_the_aircraft(visit, flight):
    page = visit(flight)
    assert page.inner_text("#readout") == "0:20 · 10 m"
    assert page.locator("#trail path:not([d=''])").count() == 16
    page.fill("#time", "4")
    assert page.inner_text("#readout") == "0:04 · 30 m"
    assert page.locator("#trail path:not([d=''])").count() == 6
    box = page.locator("#aircraft").bounding_box()
    centre = (box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    assert centre == pytest.approx(on_screen(page, -30, 15), abs=1)
    page.click("#play")
    page.wait_for_function("document.getElementById('time').value > 4.2")
    page.click("text=Pause")
    assert page.inner_text("#play") == "Play"


def test_names_and_messages_stay_text_even_on_a_phone(visit, tmp_path):
    folder, extra = tmp_path / "<b>north & <i>", {"simulation": SIMULATION | {"world": HOSTILE}}
    write_flight(folder, ground(X_M, Y_M), poses=EASTWARDS, texts=[HOSTILE], reason=HOSTILE, extra=extra)
    page = visit(folder, width=360)
    assert page.inner_text("body").count(HOSTILE) == 3
    assert page.title().startswith(folder.name)


@pytest.mark.parametrize(("value", "headline"), [(20, "No hot spots found"), (np.nan, "Nothing was mapped")])
def test_a_flight_with_no_spots_or_no_frames(visit, tmp_path, value, headline):
    nothing = {"interesting_m2": 0, "t90_s": None, "speedup": None, "within_2_sigma": None, "curve": []}
    write_flight(tmp_path, value, threshold=24 + 0 * value, extra={"simulation": SIMULATION | nothing})
    page = visit(tmp_path)
    assert page.inner_text("h1") == headline
    assert not {"nan", "None", "NaN", "inf"} & set(page.inner_text("header, #map-panel").split())


def test_a_busy_flight_is_bounded_and_says_what_is_left_out(visit, tmp_path):
    mean = np.full((100, 100), 20.0)
    mean[::2, ::2] = 30
    write_flight(tmp_path, mean, place=survey((-100, -100, 100, 100)), texts=[f"n{n}" for n in range(500)])
    page = visit(tmp_path)
    assert page.locator(".card").count() == 24
    assert "2,476 more" in page.inner_text("#more")
    assert all(text in page.inner_text("#messages") for text in ("n0", "300 messages left out", "n499"))
    assert (tmp_path / "report.html").stat().st_size < 1e6


def test_what_is_missing_is_named(tmp_path, monkeypatch):
    write_flight(tmp_path, 20)
    (tmp_path / "map.tif").write_bytes(b"II*\0")
    with pytest.raises(InputError, match=r"map\.tif.*overfly replay"):
        build_report(tmp_path)
    monkeypatch.setitem(sys.modules, "jinja2", None)
    with pytest.raises(OverflyError, match="ground"):
        build_report(tmp_path)
    assert not (tmp_path / "report.html").exists()


def test_the_words_never_flatter():
    assert [words.percent(share) for share in (0, 0.001, 0.5, 0.999, 1)] == ["0%", "1%", "50%", "99%", "100%"]
    short = SIMULATION | {"t90_s": None, "inspected_share": 0.4}
    assert words.verdict(short).startswith("It inspected 40%")
    half_seen = {"hotspots": 0, "hotspots_inspected": 0, "seen_m2": 50, "field_m2": 100}
    assert words.headline(half_seen) == "No hot spots found in the 50% of the field seen"
    one_spot = half_seen | {"hotspots": 1, "hotspots_inspected": 1}
    assert words.headline(one_spot) == "Found 1 hot spot in the 50% of the field seen and inspected it"


@pytest.fixture(scope="module")
def class_flight(tmp_path_factory):
    """The world numbers its classes in another order than the model, and the weeds have an awkward name."""
    folder = tmp_path_factory.mktemp("classes")
    image, labels = patchwork()
    text = json.dumps({"classes": [HOSTILE, "Crop", "soil"], "metres_per_pixel": 0.2})
    world = load_world(write_world(folder / "world", image, 2 - labels, text))
    mission = class_mission(own_model(folder, classes=["soil", "crop", HOSTILE]), HOSTILE)
    simulate(mission, world, folder / "flight")
    return folder / "flight"


def test_a_class_flight_maps_and_scores_by_name(class_flight):
    summary = read_json(class_flight / "summary.json")
    simulation = summary["simulation"]
    assert simulation["interesting_m2"] == 80 and simulation["t90_s"] < summary["flight_time_s"]
    assert min(simulation["iou"].values()) > 0.75 and 0.75 < simulation["frame_miou"] <= 1
    assert summary["class_m2"] == pytest.approx({"soil": 1360, "crop": 960, HOSTILE: 80}, rel=0.2)
    with rasterio.open(class_flight / "map.tif") as raster:
        assert [raster.tags()[f"CLASS_{index}"] for index in range(3)] == ["soil", "crop", HOSTILE]
        index, probability = np.array(list(raster.sample([(-10, -10), (0, 15), (17, -10)]))).T
    assert index.tolist() == [0, 1, 2] and (probability > 0.7).all()
    with rasterio.open(class_flight / "layers.tif") as raster:
        cover, _, _, hits, _ = next(raster.sample([(17, -10)]))
        assert raster.descriptions[:4] == ("cover", "uncertainty", "novelty", "hits")
    assert cover > 0.9 and hits > 1
    (patch,) = (feature["properties"] for feature in read_json(class_flight / "hotspots.geojson")["features"])
    assert patch["class"] == HOSTILE and patch["area_m2"] == pytest.approx(90, abs=25)
    with Image.open(class_flight / patch["image"]) as image:
        assert image.getpixel((patch["image_column"], patch["image_row"]))[2] > 150


def test_a_class_flight_replays_to_the_same_files(class_flight, tmp_path):
    again = replay(class_flight, tmp_path / "flight")
    assert again.identical_plans == again.plans > 0
    build_report(class_flight), build_report(again.folder)
    assert contents(again.folder) | {"summary.json": ""} == contents(class_flight) | {"summary.json": ""}


def test_a_class_name_stays_text_in_the_lists_for_other_tools(class_flight):
    (row,) = csv.DictReader((class_flight / "hotspots.csv").read_text().splitlines())
    assert row["class"] == HOSTILE
    assert ElementTree.parse(class_flight / "hotspots.kml").findtext(".//*[@name='class']/*") == HOSTILE


def test_the_class_map_matches_its_legend_and_names_stay_text(visit, class_flight):
    assert visit(class_flight, width=360).inner_text("h1").startswith(f"Found 1 patch of {HOSTILE}")
    page = visit(class_flight)
    page.uncheck("[data-shows=path]")
    page.uncheck("[data-shows=spots]")
    legend = page.locator(".legends [data-layer]:visible span").evaluate_all(
        "keys => Object.fromEntries(keys.map(key => [key.innerText, key.firstChild.style.backgroundColor]))"
    )
    page.locator("#viewport").scroll_into_view_if_needed()
    shown = [f"rgb{colour}" for colour in colours_at(page, (-10, -10), (0, 15), (17, -10))]
    assert shown == [legend[name] for name in ("soil", "crop", HOSTILE)]
    assert page.inner_text("#spot-1 .class") == HOSTILE
    assert (
        page.inner_text("#miou dd") == f"{read_json(class_flight / 'summary.json')['simulation']['miou']:.2f}"
    )
    assert page.inner_text("#dropped").startswith("0 frames")
    assert page.locator(".tabs span").all_inner_texts() == [
        "Classes",
        "Cover",
        "Uncertainty",
        "Not inspected",
    ]
