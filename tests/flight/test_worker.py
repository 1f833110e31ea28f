import threading
from contextlib import closing

import numpy as np

from overfly.flight import worker as workers
from overfly.flight.recorder import Recorder
from overfly.flight.surveyor import Surveyor
from overfly.flight.worker import Timings, Worker
from overfly.planners.base import Situation
from overfly.sensing.camera import Pose
from overfly_hil.faults.companion import FIELD, HOME
from support.flight import small_mission
from support.mission import site_of


def test_a_planner_that_hangs_costs_frames_but_never_blocks_the_caller(tmp_path):
    entered, release = threading.Event(), threading.Event()

    class Hanging:
        def __init__(self, task):
            pass

        def plan(self, view, situation):
            entered.set()
            release.wait()
            return []

    mission, site = small_mission(), site_of(FIELD)
    image = np.random.default_rng(0).random((24, 32), np.float32)
    with closing(Recorder(tmp_path / "out", mission, site, seed=0, threaded=False)) as recorder:
        worker = Worker(Surveyor(mission, site, planner=Hanging), site, recorder, threaded=True)
        worker.begin(0.0, HOME, None)
        plan = worker.plan(0.0, Situation(np.array([*HOME, 10]), np.empty((0, 3)), 0, 600.0))
        assert entered.wait(60)
        taken = [worker.fuse(image, Pose(50, 40, 10), float(i)) for i in range(100)]
        assert not plan.done()
        release.set()
        assert plan.result(60).shape == (0, 3)
        worker.begin(1.0, HOME, None).result(120)
        worker.close()
    assert sum(taken) == worker.counts["frames"] == workers.BACKLOG


def test_timings_stay_few_and_even():
    timings = Timings(most=100)
    for i in range(10_000):
        timings.add(i / 1000)
    assert 50 <= len(timings.kept_ms) < 100
    assert abs(np.median(timings.kept_ms) - 5000) < 150
