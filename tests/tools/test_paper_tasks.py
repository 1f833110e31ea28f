import json

import numpy as np
import pytest
import yaml
from PIL import Image

from overfly.errors import OverflyError
from overfly_hil.tasks import ch4, ch5, fields
from overfly_tools.bench import catnipp
from overfly_tools.bench.campaign import interval
from overfly_tools.bench.trial import fly
from overfly_tools.bench.worlds import label_field, raster_field


def following(waypoints):
    class Follower:
        def __init__(self, task):
            self.left = list(waypoints)

        def plan(self, view, situation):
            return np.array([self.left.pop(0)] if self.left else [])

    return Follower


@pytest.mark.parametrize("planner", ["greedy", "mcts", "random", "coverage_step12"])
def test_the_authors_waypoints_and_readings_give_their_results(shared, planner):
    truths = np.load(shared / "reference/ch4_fields.npz")["split"]
    missions = json.loads((shared / "reference/ch4_reference_missions.json").read_text())["missions"]
    for theirs in missions[planner][:10]:
        trial, readings = ch4.Ch4(truth=truths[theirs["field"]]), iter(theirs["measurements"])
        trial.read = lambda pose, readings=readings: np.array(next(readings))
        ours = fly(trial, following(theirs["waypoints"]))
        for key in ("trace", "rmse", "flight_s", "waypoints"):
            np.testing.assert_allclose(ours[key], theirs[key], atol=2e-6)
        charged = trial.totals(ours | {"cpu_s": theirs["cpu_s"]})
        assert charged["trace_at_150s_with_cpu"] == pytest.approx(theirs["trace_at_150s_with_cpu"], abs=1e-3)


def test_the_camera_and_the_reward_are_the_authors(shared):
    theirs = np.load(shared / "reference/kalman_reference.npz")
    trial, errors = ch4.Ch4(truth=theirs["ground_truth"]), []
    for step, pose in enumerate(theirs["poses"]):
        usual = np.mean([trial.read(pose) for _ in range(100)], axis=0)
        errors += list((theirs[f"z_{step}"] - usual) / theirs["noise_var"][step])
        trial.map.update(ch4.camera(pose), theirs[f"z_{step}"])
    assert 0.75 < np.std(errors) < 1.25
    np.testing.assert_allclose(trial.map.covariance, theirs["final_cov"], atol=1e-9)
    cost = ch4.flight_s(pose, theirs["actions"]) + trial.task.cost_offset
    rewards = trial.view().outlook.gains(theirs["actions"]) / cost
    np.testing.assert_allclose(rewards, theirs["final_action_rewards"], atol=1e-8)


def test_split_fields_have_the_authors_sizes_and_values():
    made = np.array([fields.split(np.random.default_rng(seed), 15) for seed in range(300)])
    assert set((made >= 0.4).sum(axis=(1, 2))) == set(range(60, 166, 15))
    assert made.max(axis=(1, 2)).min() >= 0.65 and made.min(axis=(1, 2)).max() <= 0.35


def test_bumps_make_the_published_fields(shared):
    theirs = np.load(shared / "reference/catnipp_benchmark.npz")
    for centres, spreads, field in zip(theirs["centres"], theirs["s"], theirs["fields"], strict=True):
        used = np.isfinite(centres[:, 0])
        np.testing.assert_allclose(fields.bump_field(centres[used], spreads[used], 30), field.T, atol=1e-12)


@pytest.mark.parametrize("planner", ["greedy", "coverage", "random"])
@pytest.mark.parametrize("budget", catnipp.BUDGETS)
def test_a_catnipp_path_ends_in_the_far_corner_within_its_budget(planner, budget):
    path = np.array([(0, 0, 1), *fly(catnipp.Catnipp(1, budget), planner)["waypoints"]])
    assert path[-1].tolist() == [1, 1, 1]
    assert np.linalg.norm(np.diff(path, axis=0), axis=1).max() <= 0.2
    assert len(path) - 1 <= 5 * budget
    assert planner == "coverage" or len(path) >= 5 * budget


def test_the_last_of_thirty_steps_is_not_lost_to_rounding():
    poses = catnipp.lattice().poses
    there = [
        *poses[np.arange(1, 23)],
        *poses[[120 * n + min(22 + 2 * n, 29) for n in range(1, 8)]],
        poses[-1],
    ]
    assert fly(catnipp.Catnipp(budget=6), following(there))["waypoints"] == np.array(there).tolist()


def test_a_planner_that_stops_early_is_taken_to_the_end():
    record = fly(catnipp.Catnipp(), following([]))
    assert (len(record["waypoints"]), record["waypoints"][-1]) == (8, [1, 1, 1])


@pytest.mark.parametrize(
    ("trial", "waypoints", "words"),
    [
        (ch4.Ch4, [(6, 6, 11)], "not one of"),
        (ch4.Ch4, [(6, 6, np.nan)], "not one of"),
        (ch4.Ch4, [(6, 6)], "shape"),
        (ch4.Ch4, [(58, 58, 8), (2, 2, 8)] * 2, "budget left"),
        (catnipp.Catnipp, [(1, 1, 1)], "not one of"),
        (catnipp.Catnipp, [(1 / 29, 0, 1), (0, 0, 1)] * 20, "budget left"),
    ],
)
def test_a_planner_cannot_break_the_rules(trial, waypoints, words):
    with pytest.raises(OverflyError, match=words):
        fly(trial(), following(waypoints))


def test_chapter_5_scores_a_gaussian_process_as_a_batch_solution_does():
    trial = ch5.Continuous(3, varying=True)
    record = fly(trial, "greedy")
    read, cells = np.array(record["waypoints"]), trial.lattice.poses[trial.interest.ravel()]

    def kernel(a, b):
        scaled = 3**0.5 * np.linalg.norm(a[:, None] - b, axis=-1) / trial.length
        return (1 + scaled) * np.exp(-scaled)

    cross = kernel(read, cells)
    variance = 1 - (cross * np.linalg.solve(kernel(read, read) + ch5.NOISE**2 * np.eye(100), cross)).sum(0)
    points = len(cells) * 64**2 / ch5.SIDE**2
    assert record["final_uncertainty"] == pytest.approx(np.log(points * variance.mean()) / np.log(points))
    assert record["flight_s"] == [1] * 100
    assert record["information_integral"] == pytest.approx(1 - np.mean(record["uncertainty"]), abs=0.002)


def test_chapter_5_scores_classes_over_the_interesting_ground():
    trial = ch5.Discrete(3)
    record = fly(trial, "greedy")
    recall = np.mean(trial.map.probability.argmax(axis=0)[trial.truth.cells == 2] == 2)
    assert 0.3 < recall < 1
    assert (record["final_miou"], record["final_f1"]) == pytest.approx((recall, 2 * recall / (1 + recall)))
    assert fly(ch5.Discrete(3), following([]))["information_integral"] == pytest.approx(0)


def test_varying_missions_share_the_static_field_and_start():
    static, varying = ch5.Continuous(5), ch5.Continuous(5, varying=True)
    assert np.array_equal(static.truth, varying.truth) and np.array_equal(static.start, varying.start)
    assert (static.threshold, static.length) == (0.4, 0.35) != (varying.threshold, varying.length)


def test_a_label_folder_is_cropped_to_its_labelled_square_with_north_up(tmp_path):
    labels = np.full((100, 300), 255, np.uint8)
    labels[:50, 100:200], labels[50:, 100:200] = 2, 0
    labels[20, 150] = 255
    Image.fromarray(labels).save(tmp_path / "labels.png")
    (tmp_path / "world.yaml").write_text(yaml.dump({"classes": ["soil", "crop", "weed"]}), "utf-8-sig")
    field = label_field(tmp_path, 20, [])
    assert (field.cells[:10] == 0).all() and (field.cells[10:] == 2).all()
    assert (field.classes, field.interesting) == (3, (2,))
    assert label_field(tmp_path, 20, ["soil"]).interesting == (0,)


def test_real_data_can_be_mapped(shared):
    heat = raster_field(shared / "fields/thermal-palms-broad.tif", ch5.SIDE)
    town = label_field(shared / "segmentation/dubai-3", ch5.SIDE, [])
    for trial in (ch5.Continuous(truth=heat), ch5.Discrete(truth=town)):
        assert 0 < fly(trial, "coverage")["final_uncertainty"] < 0.9


@pytest.mark.parametrize(("count", "t"), [(2, 12.7062), (10, 2.2622), (40, 2.0227), (1001, 1.9623)])
def test_intervals_are_students(count, t):
    values = np.random.default_rng(0).random(count)
    assert interval(values)["ci95"] == pytest.approx(t * values.std(ddof=1) / count**0.5, rel=1e-4)
