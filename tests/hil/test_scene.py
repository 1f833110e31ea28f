import numpy as np
import pytest
from PIL import Image

from overfly.errors import InputError
from overfly.mission.grid import Grid
from overfly.mission.spec import parse_mission
from overfly.sensing.camera import Camera, Pose
from overfly.sensing.observation import ClassObservation
from overfly_hil import class_score, scene
from overfly_hil.camera import PERFECT, ColourCamera, SimulatedCamera
from overfly_hil.class_score import class_scores, commonest_class
from overfly_hil.crops import generate_crops
from overfly_hil.generate import generate_world
from overfly_hil.scene import load_scene
from overfly_hil.scene_world import SceneWorld
from overfly_hil.world import World
from overfly_hil.worlds import load_world, site_on
from support.scenes import class_mission, patchwork, write_world
from support.segmenters import CLASSES, COLOURS, own_model

IMAGE, LABELS = patchwork()
LABELS[0, :5] = 255


def palette(labels):
    picture = Image.fromarray(labels)
    picture.putpalette(np.random.default_rng(0).integers(256, size=768).tolist())
    return picture


@pytest.mark.parametrize(
    "mask",
    [
        LABELS,
        palette(LABELS),
        LABELS.astype(np.uint16),
        np.where(LABELS == 255, 65535, LABELS.astype(int)).astype(np.uint16),
        Image.fromarray(LABELS).convert("RGBA"),
        Image.fromarray(LABELS).convert("LA"),
    ],
    ids=["grey", "palette", "16-bit", "16-bit white", "rgba", "grey and alpha"],
)
def test_masks_and_descriptions_as_users_save_them(tmp_path, mask):
    text = '\ufeffclasses: [soil, crop, weed]\r\nmetres_per_pixel: "0.2"\r\ncredit: someone\r\n'
    loaded = load_scene(write_world(tmp_path / "north", IMAGE, mask, text))
    assert (loaded.name, loaded.classes, loaded.metres_per_pixel) == ("north", CLASSES, 0.2)
    assert np.array_equal(loaded.labels, LABELS) and np.array_equal(loaded.image, IMAGE)


@pytest.mark.parametrize(
    ("mask", "text", "message"),
    [
        (LABELS[:100], None, r"labels\.png is 300×100 pixels, but image\.png is 300×200"),
        (LABELS, "classes: [soil, crop]", r"labels\.png holds the value 2"),
        (LABELS.astype(np.uint16) + 256, None, r"labels\.png holds the value 511"),
        (IMAGE, None, r"labels\.png is in colours"),
        (LABELS | 255, None, r"labels\.png labels no pixel"),
        (LABELS, "name: north", r"world\.yaml: classes"),
        (LABELS, "classes: [a, b, A]", "named twice"),
        (LABELS, "classes: [a, b, c]\nmetres_per_pixel: 0", "metres_per_pixel"),
        (LABELS, "classes: [a, b", "not YAML"),
    ],
)
def test_a_bad_world_is_refused_by_name(tmp_path, mask, text, message):
    with pytest.raises(InputError, match=message):
        load_scene(write_world(tmp_path, IMAGE, mask, text))


def test_a_picture_that_is_too_large_or_cut_short_is_refused(tmp_path, monkeypatch):
    picture = write_world(tmp_path, IMAGE, LABELS) / "image.png"
    picture.write_bytes(picture.read_bytes()[:200])
    with pytest.raises(InputError, match=r"image\.png: it is damaged"):
        load_scene(tmp_path)
    monkeypatch.setattr(scene, "MOST_PIXELS", 1000)
    with pytest.raises(InputError, match=r"image\.png has over"):
        load_scene(tmp_path)


def test_a_real_scene_has_its_stated_shares_and_the_default_scale(shared):
    loaded = load_scene(shared / "segmentation" / "dubai-3")
    assert loaded.metres_per_pixel == 0.15
    assert np.mean(loaded.labels == loaded.classes.index("water")) == pytest.approx(0.3659, abs=1e-4)


def test_only_black_and_unlabelled_ground_is_not_field(tmp_path):
    image, labels = patchwork()
    image[:50], labels[:100] = 0, 255
    image[150:, :50] = 0
    site = site_on(class_mission(own_model(tmp_path)), load_world(write_world(tmp_path, image, labels)))
    assert site.field.bounds == pytest.approx((-30, -20, 30, 10))
    assert site.field.area == pytest.approx(1800)


def test_a_world_must_suit_the_sensor_and_the_model(tmp_path):
    world = load_world(write_world(tmp_path, IMAGE, LABELS, "classes: [Weed, soil, rock]"))
    assert world.indices(("soil", "weed")) == [1, 0]
    mission = class_mission(own_model(tmp_path))
    with pytest.raises(InputError, match="lacks: crop"):
        site_on(mission, world)
    with pytest.raises(InputError, match="give a world folder"):
        site_on(mission, generate_world(0, 2000))
    sensor = {"fov_deg": 60, "pixels": [80, 64]}
    scalar = parse_mission({"interest": {"above": 1}, "sensor": sensor, "flight": {"altitude_m": [10, 40]}})
    with pytest.raises(InputError, match="is a colour scene"):
        site_on(scalar, world)


def test_class_shares_are_by_area_with_row_0_south(tmp_path):
    shares = load_world(write_world(tmp_path, *patchwork())).class_shares(Grid(-30, -20, 20, 2, 4))
    assert shares[:, 0, 2] == pytest.approx([0.8, 0, 0.2])
    assert shares[:, 1, 0] == pytest.approx([0.2, 0.8, 0])
    assert np.isnan(shares[:, :, 3]).all()


@pytest.mark.parametrize("pose", [Pose(12, -6, 10, 0.1, -0.1, 2.0), Pose(5, -2, 25)])
def test_the_colour_camera_sees_what_the_scalar_one_does(tmp_path, pose):
    world, optics = load_world(write_world(tmp_path, *patchwork())), Camera(96, 64, 60)
    blue = World("blue", world.frame, world.pixels, world.scene.image[::-1, :, 2].astype(np.float32))
    colour, scalar = (
        ColourCamera(world, optics, lambda _: pose),
        SimulatedCamera(blue, optics, lambda _: pose),
    )
    assert np.ptp(scalar.render(pose)) > 150
    assert np.abs(colour.render(pose)[..., 2] - scalar.render(pose)).max() < 4


def test_colour_frames_vary_mildly_in_exposure_and_noise(tmp_path):
    world, optics, pose = (
        load_world(write_world(tmp_path, *patchwork())),
        Camera(96, 64, 60),
        Pose(-15, -10, 8),
    )
    assert (
        ColourCamera(world, optics, lambda _: pose, imperfections=PERFECT).read(0).image == COLOURS[0]
    ).all()
    camera = ColourCamera(world, optics, lambda _: pose)
    red = np.array([camera.read(time_s).image[..., 0] for time_s in range(100)])
    assert red.dtype == np.uint8
    assert red.mean(axis=(1, 2)).std() / 200 == pytest.approx(0.03, rel=0.25)
    assert red[0].std() == pytest.approx(0.05 * world.scene.image.std(axis=(0, 1)).mean(), rel=0.15)


def test_generated_crops_repeat_and_hold_their_weeds_in_patches():
    crops = generate_crops(1, 4800)
    assert np.array_equal(crops.image, generate_crops(1, 4800).image)
    assert not np.array_equal(crops.labels, generate_crops(2, 4800).labels)
    weeds = SceneWorld(crops).class_shares(Grid(-40, -30, 2, 30, 40))[2]
    assert 0.02 < np.mean(weeds > 0.2) < 0.05
    assert 0.7 < weeds[weeds > 0.2].sum() / weeds.sum() < 0.99
    soil, crop, weed = (crops.image[crops.labels == kind].mean(axis=0) for kind in range(3))
    assert soil[0] > soil[1] and crop[1] > crop[0] and weed[0] > 1.5 * crop[0]


def test_iou_by_hand():
    counts = class_score.confusion_counts(np.uint8([0, 0, 0, 1, 255]), np.uint8([0, 0, 1, 1, 1]), 3)
    assert counts.tolist() == [[2, 1, 0], [0, 1, 0], [0, 0, 0]]
    assert class_score.iou(counts) == pytest.approx([2 / 3, 1 / 2, np.nan], nan_ok=True)
    assert class_score.miou(counts) == pytest.approx(7 / 12)


def test_frames_share_a_cells_vote_and_the_closest_is_judged_alone():
    def look(height_m, said, cover=(255, 255, 255, 0)):
        means = np.eye(5, dtype=np.float32)[:, None, said]
        return ClassObservation.of(0, Pose(0, 0, height_m), 0, 0, means, np.uint8([cover]), np.eye(3))

    truth = commonest_class(np.eye(4)[:, None, [3, 0, 1, 3]], [3, 0, 2])
    assert truth.tolist() == [[0, 1, 3, 0]]
    looks = [look(30, [0, 0, 1, 0]), look(10, [0, 1, 0, 0]), look(5, [2, 2, 2, 2], (9, 9, 9, 9))]
    scores = class_scores(np.array([[0, 1, 1, 2.0]]), looks, truth, truth >= 0, CLASSES, 2)
    assert scores["scored_m2"] == 12
    assert scores["iou"] == {"soil": 1, "crop": 0.5, "weed": None}
    assert scores["frame_iou"] == {"soil": 0.5, "crop": pytest.approx(1 / 3), "weed": None}
    assert (scores["miou"], scores["closest_frame_miou"]) == (0.75, 0.75)
