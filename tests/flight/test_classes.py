import json
import shutil
import threading
import time
from contextlib import closing

import cv2
import numpy as np
import pytest
import rasterio
import shapely
import yaml
from PIL import Image

from overfly.errors import InputError
from overfly.flight.recorder import Recorder
from overfly.flight.recording import Recording
from overfly.flight.resume import restore
from overfly.flight.surveyor import Surveyor
from overfly.flight.worker import Worker
from overfly.mission.airspace import Airspace
from overfly.mission.spec import load_mission, parse_mission
from overfly.planners.base import Situation
from overfly.planners.registry import PLANNERS
from overfly.sensing.camera import Camera, Pose
from overfly.sensing.capture import open_camera
from overfly.sensing.class_sensor import ClassSensor
from overfly.sensing.observation import read_look
from overfly.sensing.segmenter import Segmenter
from overfly_hil.camera import ColourCamera
from overfly_hil.crops import generate_crops
from overfly_hil.scene import Scene
from overfly_hil.scene_world import SceneWorld
from overfly_hil.simulation import simulate
from overfly_tools.cli.planning import check
from overfly_tools.replay import replay
from support.mission import site_of
from support.segmenters import CLASSES, COLOURS, colour_model, own_model, trained_model

FIELD = shapely.box(0, 0, 60, 60)
ABOVE = Pose(30, 30, 20)
SOIL = np.tile(COLOURS[0], (48, 64, 1))


def settings(model, **changes):
    return {
        "interest": {"classes": "Weed"},
        "sensor": {
            "kind": "segmentation",
            "model": str(model),
            "fov_deg": 60,
            "pixels": [64, 48],
            "rate_hz": 2,
        },
        "flight": {"altitude_m": [10, 60], "budget_s": 400},
        **changes,
    }


def surveyor_of(model, **changes):
    return Surveyor(parse_mission(settings(model, **changes)), site_of(FIELD))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return trained_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def flown(tmp_path_factory):
    """A field with a strip of crop and one patch of small weeds. The model is gone afterwards."""
    folder, rng = tmp_path_factory.mktemp("flown"), np.random.default_rng(0)
    labels = np.zeros((400, 500), np.uint8)
    labels[250:330] = 1
    labels[100:160, 300:380] = 2 * (rng.random((30, 40)) < 0.7).repeat(2, 0).repeat(2, 1)
    world, path = SceneWorld(Scene("patch", CLASSES, COLOURS[labels], labels, 0.2)), trained_model(folder)
    summary = simulate(parse_mission(settings(path)), world, folder / "flight")
    path.unlink()
    path.with_suffix(".json").unlink()
    return Recording(folder / "flight"), world, summary


def rebuilt(recording):
    surveyor = Surveyor(recording.mission, recording.site, card=recording.card)
    restore(surveyor, recording.folder)
    return surveyor


def looks_of(recording):
    return [read_look(record.data) for record in recording.records("observation")]


def test_route_scouts_no_higher_than_the_model_knows_and_inspects_the_weeds(flown):
    recording, world, summary = flown
    surveyor, weeds = rebuilt(recording), world.class_shares(recording.site.grid)[2] >= 0.2
    assert 25 < max(look.pose.height_m for look in looks_of(recording)) < 0.8 * 55.4 + 1.5
    assert np.isfinite(surveyor.inspected_s[weeds]).mean() > 0.9
    assert np.isfinite(surveyor.inspected_s).mean() < 0.4
    assert surveyor.chance()[weeds].mean() > 0.8 > 0.01 > surveyor.chance()[~weeds].mean()
    assert summary["counts"]["frames_dropped"] == 0


def test_the_map_beats_single_frames(flown, tmp_path):
    """On average: the error of pose along the patch's edge can decide any one flight."""
    mission = parse_mission(settings(trained_model(tmp_path)))
    more = [simulate(mission, flown[1], tmp_path / str(seed), seed=seed) for seed in (1, 2)]
    scores = [summary["simulation"] for summary in (flown[2], *more)]
    assert np.mean([one["miou"] - one["frame_miou"] for one in scores]) > 0


def test_a_replay_needs_no_model_and_is_exact(flown, tmp_path):
    again = replay(flown[0].folder, tmp_path / "again")
    assert again.identical_plans == again.plans > 0
    with rasterio.open(flown[0].folder / "map.tif") as old, rasterio.open(again.folder / "map.tif") as new:
        np.testing.assert_array_equal(old.read(), new.read())


def test_a_resumed_flight_starts_from_the_same_map_with_any_model_of_its_classes(flown, tmp_path):
    recording = flown[0]
    surveyor = Surveyor(parse_mission(settings(own_model(tmp_path))), recording.site)
    restore(surveyor, recording.folder)
    np.testing.assert_array_equal(surveyor.class_probabilities(), rebuilt(recording).class_probabilities())
    other = own_model(tmp_path, classes=["crop", "soil", "weed"])
    with pytest.raises(InputError, match="its classes are soil, crop, weed"):
        restore(Surveyor(parse_mission(settings(other)), recording.site), recording.folder)


def test_images_are_in_colour_with_their_pose_and_cover_what_was_seen(flown):
    recording = flown[0]
    surveyor, camera = rebuilt(recording), Camera.of(recording.mission)
    poses, shown = {look.time_s: look.pose for look in looks_of(recording)}, []
    for record in recording.records("image"):
        pose = Pose(*record.fields["pose"])
        assert pose == poses[record.time_s]
        corners = camera.to_ground(pose) @ np.array([[0, 64, 64, 0], [0, 0, 48, 48], [1, 1, 1, 1]])
        shown.append(shapely.Polygon((corners[:2] / corners[2]).T))
    with Image.open(recording.image_path(record)) as image:
        assert image.getexif().get_ifd(0x8825)
        assert np.abs(np.median(np.asarray(image), axis=(0, 1)) - COLOURS).max(axis=1).min() < 25
    seen = np.isfinite(surveyor.seen_from_m)
    assert shapely.contains_xy(shapely.union_all(shown), *recording.site.grid.centres())[seen].mean() > 0.97
    layers = surveyor.layers()
    assert (layers["training"][seen] > 0).mean() > 0.95
    assert (layers["training"] <= layers["hits"]).all()


def test_black_ground_is_ignored(model):
    surveyor, image = surveyor_of(model), SOIL.copy()
    image[:, :32] = 0
    surveyor.fuse(surveyor.observe(image, ABOVE, 0.0))
    x_m = np.broadcast_to(surveyor.site.grid.centres()[0], surveyor.site.grid.shape)
    seen = np.isfinite(surveyor.seen_from_m)
    assert 30 < x_m[seen].min() < 32
    assert surveyor.cover()[seen].max() < 0.01
    assert surveyor.observe(0 * SOIL, ABOVE, 0.0) is None


@pytest.mark.parametrize("shape", [(1, 3, "h", "w"), (1, 3, 16, 16)])
def test_a_class_lands_where_it_is_whatever_the_models_size(tmp_path, shape):
    surveyor, image = surveyor_of(own_model(tmp_path, colour_model(shape=shape))), SOIL.copy()
    image[:24, 48:] = COLOURS[2]
    surveyor.fuse(surveyor.observe(image, ABOVE._replace(yaw_rad=np.pi / 2), 0.0))
    cover, (across_m, along_m) = np.nan_to_num(surveyor.cover()), surveyor.camera.footprint_m(20)
    cover[cover < 0.01] = 0
    centre = [(cover * axis).sum() / cover.sum() for axis in surveyor.site.grid.centres()]
    assert centre == pytest.approx([30 + along_m / 4, 30 - across_m * 3 / 8], abs=0.7)


def test_a_frame_finer_than_the_model_knows_is_scaled_down_and_read_better():
    camera, pose, world = Camera(400, 320, 60), Pose(8, 8, 10), SceneWorld(generate_crops(0, 2500))
    image, grid = ColourCamera(world, camera, lambda _: None).render(pose), site_of(FIELD).grid
    truth = world.class_shares(grid)

    def error(*, for_labels):
        sensor = ClassSensor(Segmenter.load("weeds"), camera, traits=for_labels)
        look = sensor.observe(image, camera, pose, grid, 0.0)
        rows, columns = np.nonzero(look.cover == 255)
        return np.abs(look.shares[:, rows, columns] - truth[:, look.row + rows, look.column + columns]).mean()

    assert error(for_labels=False) < 0.8 * error(for_labels=True)


@pytest.mark.parametrize("planner", sorted(PLANNERS))
def test_planners_plan_on_classes(model, planner):
    surveyor = surveyor_of(model, planner=planner)
    surveyor.begin(Airspace(surveyor.site, (30, 30)))
    surveyor.fuse(surveyor.observe(np.tile(COLOURS[2], (48, 64, 1)), ABOVE, 0.0))
    route = surveyor.plan(Situation(np.array([30.0, 30, 20]), np.empty((0, 3)), 0, 300.0))
    assert not surveyor.notices  # no network has handed over
    assert 10 <= route[:, 2].min() <= route[:, 2].max() <= 0.8 * 55.5
    assert 1 < surveyor.view().uncertainty.min() < surveyor.view().uncertainty.max() < 3.001


def test_a_slow_network_gets_the_newest_frame_and_plans_do_not_queue_behind_frames(model, tmp_path):
    surveyor, entered, release = surveyor_of(model), threading.Event(), threading.Event()
    observe, mission, site = surveyor.observe, surveyor.mission, surveyor.site
    surveyor.observe = lambda *frame: (entered.set(), release.wait(), observe(*frame))[-1]
    with closing(Recorder(tmp_path, mission, site, seed=0, threaded=False, card=surveyor.card)) as recorder:
        worker = Worker(surveyor, site, recorder, threaded=True)
        assert worker.fuse(SOIL, ABOVE, 0.0)
        assert entered.wait(60)
        kept = [worker.fuse(SOIL, ABOVE, float(time_s)) for time_s in range(1, 51)]
        begun = worker.begin(50.0, (30, 30), None)
        release.set()
        begun.result(60)
        worker.close()
    assert kept.count(False) == 49
    assert [look.time_s for look in looks_of(Recording(tmp_path))] == [0, 50]


def test_a_real_camera_gives_red_green_blue(model, tmp_path):
    video = cv2.VideoWriter(str(tmp_path / "red.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 30, (64, 48))
    for _ in range(5):
        video.write(SOIL[..., ::-1].copy())
    video.release()
    sensor = parse_mission(settings(model)).sensor.model_copy(update={"source": tmp_path / "red.avi"})
    with closing(open_camera(sensor, time.monotonic)) as camera:
        frame = next(filter(None, (time.sleep(0.01) or camera.read(0.0) for _ in range(3000))))
    assert frame.image.dtype == np.uint8
    np.testing.assert_allclose(frame.image, SOIL, atol=8)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"interest": {"classes": ["weeds"]}}, "no class 'weeds'; did you mean 'weed'"),
        ({"interest": {"classes": "weed, bicycle"}}, "use one of soil, crop, weed"),
        ({"interest": {"classes": []}}, "such as .weed."),
        ({"interest": {"above": 3}}, "set interest.classes"),
        ({"interest": {"above": 3, "cover_percent": 5}}, "goes with classes"),
        ({"sensor": {"fov_deg": 60, "pixels": [64, 48]}}, "set sensor.kind: segmentation"),
        (
            {"sensor": {"fov_deg": 60, "pixels": [64, 48], "model": "weeds"}},
            "model is for kind: segmentation",
        ),
    ],
)
def test_a_wrong_mission_is_refused(model, changes, words):
    with pytest.raises(InputError, match=words):
        surveyor_of(model, **changes)


@pytest.mark.parametrize(
    ("band_m", "warning"),
    [([10, 40], None), ([10, 60], "scouts from 44 m"), ([50, 60], "fly lower"), ([2, 20], "fly higher")],
)
def test_check_holds_the_band_to_the_models_resolutions(model, tmp_path, capsys, band_m, warning):
    shutil.copytree(model.parent, tmp_path / "models")
    corners = [{"lat": 47 + north / 2e3, "lon": 8 + east / 2e3} for north, east in ((0, 0), (0, 1), (1, 1))]
    mission = settings(f"models/{model.name}", field={"boundary": corners}, flight={"altitude_m": band_m})
    (tmp_path / "mission.yaml").write_text(yaml.safe_dump(mission))
    check(tmp_path / "mission.yaml", None, None)
    printed = capsys.readouterr().out
    assert "looking for 20% or more of weed" in printed
    assert (warning in printed) if warning else ("warning" not in printed)


def test_the_shipped_model_is_named_by_a_word(tmp_path):
    (tmp_path / "mission.yaml").write_text(json.dumps(settings("weeds")))
    assert str(load_mission(tmp_path / "mission.yaml").sensor.model) == "weeds"
