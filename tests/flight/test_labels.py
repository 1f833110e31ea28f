"""Flights that collect training images. The model knows three colours, and is unsure of a fourth."""

import json
import shutil
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import rasterio
import shapely
import yaml

from overfly.errors import InputError
from overfly.flight.images import candidate_images
from overfly.flight.journal import read_plan
from overfly.flight.recording import Recording
from overfly.flight.remap import ELSEWHERE, STALE, maps_folder, remap, start_from_maps
from overfly.flight.resume import restore
from overfly.flight.surveyor import Surveyor
from overfly.mission.airspace import Airspace
from overfly.mission.geodesy import LocalFrame
from overfly.mission.spec import parse_mission
from overfly.planners.base import Situation
from overfly.sensing.camera import Pose
from overfly.sensing.posed import PosedImage
from overfly_hil.scene import Scene
from overfly_hil.scene_world import SceneWorld
from overfly_hil.simulation import simulate
from overfly_tools.cli.planning import check
from overfly_tools.replay import replay
from overfly_tools.report import build_report
from support.mission import site_of
from support.segmenters import CLASSES, COLOURS, own_model, trained_model

FIELD = shapely.box(0, 0, 120, 120)
PUZZLE, RIDDLE = (np.uint8(COLOURS[pair].mean(axis=0).round()) for pair in ([0, 1], [0, 2]))
PLANNERS = ["local", "frontier", "walk", "random", "cmaes", "mcts", "route", "coverage"]


def settings(model, labels=True, band_m=(10, 10), **changes):
    sensor = {"kind": "segmentation", "model": str(model), "fov_deg": 60, "pixels": [64, 48], "rate_hz": 2}
    flight = {"altitude_m": band_m, "budget_s": 130}
    return {"interest": {"labels": labels}, "sensor": sensor, "flight": flight, **changes}


def surveyor_of(model, site=None, **changes):
    return Surveyor(parse_mission(settings(model, **changes)), site or site_of(FIELD))


def picture(colour):
    return np.tile(colour, (48, 64, 1))


def shown(surveyor, colour, x_m, y_m, height_m=10):
    look = surveyor.observe(picture(colour), Pose(x_m, y_m, height_m), 0.0)
    surveyor.fuse(look)
    return surveyor.worth(look) is not None


def stored(surveyor, name, colour, x_m, y_m):
    return PosedImage(name, Pose(x_m, y_m, 10), surveyor.camera, lambda: picture(colour))


def at(surveyor, layer, x_m, y_m):
    grid = surveyor.site.grid
    return layer[int((y_m - grid.south_m) / grid.cell_m), int((x_m - grid.west_m) / grid.cell_m)]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return trained_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def world():
    labels = np.zeros((250, 300), np.uint8)
    labels[:80], labels[130:200, 60:160] = 1, 2
    image = COLOURS[labels]
    image[130:200, 60:160] = RIDDLE
    return SceneWorld(Scene("patch", CLASSES, image, labels, 0.2))


@pytest.fixture(scope="module")
def loop(tmp_path_factory, world):
    """A flight, its maps, and a second flight from them, whose model is then gone."""
    folder = tmp_path_factory.mktemp("loop")
    model = trained_model(folder)
    mission = parse_mission(settings(model, planner="frontier"))
    first = simulate(mission, world, folder / "first")
    remap([folder / "first"], model)
    second = simulate(mission, world, folder / "second")
    (folder / "kept").mkdir()
    for path in (model, model.with_suffix(".json"), maps_folder(model)):
        shutil.move(path, folder / "kept")
    return folder, folder / "kept" / model.name, first, second


@pytest.mark.parametrize(
    ("typed", "meant"), [(True, "entropy"), ("True", "entropy"), ("Novelty", "novelty"), ("uncertainty",) * 2]
)
def test_the_objective_is_named_by_a_word(typed, meant):
    assert parse_mission(settings("weeds", typed)).interest.labels == meant


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"labels": "entrpy"}, "did you mean 'entropy'"),
        ({"labels": False}, "give exactly one"),
        ({"interest": {"labels": True, "classes": "weed"}}, "give exactly one"),
        ({"sensor": {"fov_deg": 60, "pixels": [64, 48]}}, "interest.labels needs a sensor that sees classes"),
        ({"labels": "novelty"}, "novelty needs a model that knows what it was trained on"),
    ],
)
def test_a_wrong_mission_is_refused(tmp_path, changes, words):
    with pytest.raises(InputError, match=words):
        surveyor_of(own_model(tmp_path), **changes)


def test_doubtful_ground_is_worth_more_than_unseen_and_that_more_than_plain(model):
    surveyor = surveyor_of(model)
    surveyor.recall([stored(surveyor, "a", PUZZLE, 20, 20), stored(surveyor, "b", COLOURS[0], 60, 20)])
    view = surveyor.view()
    doubtful, unseen, plain = (at(surveyor, view.chance, *xy) for xy in ((20, 20), (100, 100), (60, 20)))
    assert 1 >= doubtful > unseen > plain > 0
    assert view.seen.any()
    assert not view.inspected.any()


def test_training_images_discount_their_ground_and_its_like_elsewhere(model):
    places = {"a": (PUZZLE, 20, 20), "like": (PUZZLE, 60, 20), "unlike": (RIDDLE, 100, 20)}
    worths = []
    for trained in (set(), {"a"}):
        surveyor = surveyor_of(model)
        surveyor.recall([stored(surveyor, name, *place) for name, place in places.items()], trained)
        worths.append([at(surveyor, surveyor.labels.worth(), *place[1:]) for place in places.values()])
    own, like, unlike = np.divide(worths[1], worths[0])
    assert own == pytest.approx(like / 4, rel=0.02)
    assert like < 0.5 * unlike
    assert at(surveyor, surveyor.layers()["training"], 20, 20) == 1


def test_a_candidate_is_low_mostly_in_the_field_and_of_new_ground(model):
    surveyor = surveyor_of(model)
    assert not shown(surveyor, PUZZLE, 60, 60, height_m=20)
    assert not shown(surveyor, PUZZLE, 0, 0)
    assert shown(surveyor, PUZZLE, 20, 20)
    assert not shown(surveyor, PUZZLE, 25, 20)
    assert not shown(surveyor, COLOURS[0], 40, 20)
    assert shown(surveyor, RIDDLE, 80, 20)
    assert at(surveyor, surveyor.layers()["hits"], 28, 20) == 1
    assert at(surveyor, surveyor.layers()["training"], 28, 20) == 0


def test_even_ground_is_not_collected_fifty_times_and_the_odd_image_ranks_high(model):
    surveyor = surveyor_of(model)
    taken = [shown(surveyor, PUZZLE, x_m, y_m) for x_m in range(10, 100, 13) for y_m in range(10, 115, 13)]
    assert len(taken) > 50
    assert 2 <= sum(taken) <= 12
    assert shown(surveyor, RIDDLE, 112, 60)
    assert 112 in [candidate.pose.x_m for candidate in surveyor.candidates.ranked()[:2]]


@pytest.mark.parametrize("planner", ["local", "frontier", "cmaes", "mcts"])
@pytest.mark.parametrize("way", [-1, 1])
def test_planners_head_for_the_doubtful_side(model, planner, way):
    surveyor = surveyor_of(model, planner=planner)
    colours = {x_m: PUZZLE if (x_m - 60) * way > 0 else COLOURS[0] for x_m in range(35, 90, 10)}
    surveyor.recall(
        stored(surveyor, "", c, x_m, y_m) for x_m, c in colours.items() for y_m in range(4, 120, 8)
    )
    surveyor.begin(Airspace(surveyor.site, (60, 60)))
    route = surveyor.plan(Situation(np.array([60.0, 60, 10]), np.empty((0, 3)), 0, 300.0))
    assert ((route[:, 0] - 60) * way > 0).all()


@pytest.mark.parametrize("planner", PLANNERS)
def test_every_planner_collects_images_from_the_lowest_altitude(model, world, tmp_path, planner):
    band_m = (10, 10 + 20 * (PLANNERS.index(planner) % 2))
    summary = simulate(parse_mission(settings(model, band_m=band_m, planner=planner)), world, tmp_path)
    images = candidate_images(tmp_path)
    assert 0 < len(images) == summary["candidates"] < summary["images"]
    assert "plans_rejected" not in summary["counts"]
    assert all(8.5 <= image.pose.height_m <= 11 for image in images)
    assert all((read_plan(record)[1][:, 2] < 11).all() for record in Recording(tmp_path).records("plan"))
    corners = np.array([[0, 64, 64, 0], [0, 0, 48, 48], [1, 1, 1, 1]])
    ground = (image.camera.to_ground(image.pose) @ corners for image in images)
    for one, other in combinations([shapely.Polygon((xy[:2] / xy[2]).T) for xy in ground], 2):
        assert (one & other).area < 0.2 * one.area


def test_the_outputs_rank_the_candidates_and_say_what_comes_next(loop):
    folder, _, summary, _ = loop
    features = json.loads((folder / "first/candidates.geojson").read_text())["features"]
    listed, images = [feature["properties"] for feature in features], candidate_images(folder / "first")
    assert [entry["image"] for entry in listed] == [f"images/{image.name}" for image in images]
    assert np.diff([entry["worth"] for entry in listed]).max() <= 0
    assert np.abs(np.median(images[0].read(), axis=(0, 1)) - RIDDLE).max() < 12
    assert "t90_s" not in summary["simulation"]
    assert not (folder / "first/hotspots.geojson").exists()
    page = build_report(folder / "first").read_text()
    assert f"Took {len(images)} images worth labelling" in page
    assert f"overfly label {folder / 'first'}" in page
    assert "Lawnmower" not in page


def test_the_next_flight_starts_from_the_maps_and_replays_without_them(loop, tmp_path):
    folder, _, first, second = loop
    assert first["prior_m2"] == 0
    assert second["prior_m2"] == pytest.approx(first["inspected_m2"], rel=0.1)
    again = replay(folder / "second", tmp_path)
    assert again.identical_plans == again.plans > 0
    for name in ("layers.tif", "candidates.geojson"):
        assert (tmp_path / name).read_bytes() == (folder / "second" / name).read_bytes()


def test_a_resumed_flight_keeps_what_the_earlier_one_started_from(loop):
    recording = Recording(loop[0] / "second")
    surveyor = Surveyor(recording.mission, recording.site, card=recording.card)
    restore(surveyor, recording.folder)
    with rasterio.open(recording.folder / "layers.tif") as raster:
        np.testing.assert_array_equal(raster.read(1)[::-1], surveyor.labels.worth())


def test_maps_land_on_the_same_ground_in_another_frame(loop):
    folder, model, _, _ = loop
    old = Recording(folder / "first").site.frame
    site = replace(site_of(shapely.box(-150, -150, 150, 150)), frame=LocalFrame(*old.to_latlon(40.0, -25.0)))
    surveyor = surveyor_of(model, site)
    assert start_from_maps(surveyor) is None
    images, training = candidate_images(folder / "first"), surveyor.layers()["training"]
    assert all(at(surveyor, training, image.pose.x_m - 40, image.pose.y_m + 25) == 1 for image in images)


@pytest.mark.parametrize("frame", [LocalFrame(-33.0, -170.0), LocalFrame(1.0, 98.0)])
def test_far_away_maps_are_ignored(loop, frame):
    surveyor = surveyor_of(loop[1], replace(site_of(FIELD), frame=frame))
    assert start_from_maps(surveyor) == ELSEWHERE
    assert surveyor.prior is None


def test_another_models_maps_are_ignored_and_check_says_so(loop, tmp_path, capsys):
    model = own_model(tmp_path)
    shutil.copytree(maps_folder(loop[1]), maps_folder(model))
    corners = [{"lat": 47 + north / 2e3, "lon": 8 + east / 2e3} for north, east in ((0, 0), (0, 1), (1, 1))]
    mission = settings(model, band_m=[10, 40], field={"boundary": corners})
    (tmp_path / "mission.yaml").write_text(yaml.safe_dump(mission))
    check(tmp_path / "mission.yaml", None, None)
    printed = capsys.readouterr().out
    assert "images to label, by entropy, from 10 m only" in printed
    assert STALE in printed


@pytest.mark.parametrize("kept", [0, 0.02, 0.5, 0.9])
def test_a_damaged_map_is_refused_before_anything_is_written(loop, world, tmp_path, kept):
    model = shutil.copytree(loop[1].parent, tmp_path / "model") / loop[1].name
    path = maps_folder(model) / "site-1.tif"
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=r"site-1\.tif is damaged"):
        simulate(parse_mission(settings(model)), world, tmp_path / "flight")
    assert not (tmp_path / "flight").exists()
