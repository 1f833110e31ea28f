import subprocess
import sys

import pytest

from support.segmenters import trained_model

# A fresh process, since kernels stay loaded. It prints those that a flight needed and the rehearsal had not.
FLIGHT = """
import gc, sys, tempfile
from numba.core.dispatcher import Dispatcher
from overfly.flight.surveyor import Surveyor
from overfly.mission.spec import parse_mission
from overfly_hil.generate import generate_world
from overfly_hil.simulation import simulate

def loaded():
    kernels = [k for k in gc.get_objects() if type(k).__base__ is Dispatcher]
    return {(k.__name__, s) for k in kernels if k.__module__.startswith("overfly.") for s in k.signatures}

rehearse, ready = Surveyor.warm_up, set()
Surveyor.warm_up = lambda self: (rehearse(self), ready.update(loaded()))
mission = parse_mission({
    "interest": {"highest_percent": 5},
    "sensor": {"fov_deg": 60, "pixels": [64, 48]},
    "flight": {"altitude_m": [10, int(sys.argv[1])], "budget_s": 240},
    "planner": sys.argv[3],
})
world = generate_world(1, 10_000)
if sys.argv[4:]:
    from overfly_hil.crops import generate_crops
    from overfly_hil.scene_world import SceneWorld
    sensor = {**mission.sensor.model_dump(), "kind": "segmentation", "model": sys.argv[4], "rate_hz": 1}
    mission = parse_mission({"interest": {"classes": "crop"}, "sensor": sensor, "flight": mission.flight})
    world = SceneWorld(generate_crops(1, 2_500))
simulate(mission, world, tempfile.mkdtemp(dir=sys.argv[2]))
print(len(ready) > 5, sorted(name for name, _ in loaded() - ready))
"""


@pytest.mark.parametrize(
    ("high_m", "planner", "classes"),
    [(10, "route", False), (40, "route", False), (40, "route", True), (40, "guided", False)],
)
def test_no_kernel_is_left_to_load_in_flight(high_m, planner, classes, tmp_path):
    model = [trained_model(tmp_path)] if classes else []
    done = subprocess.run(
        [sys.executable, "-c", FLIGHT, str(high_m), tmp_path, planner, *model], capture_output=True, text=True
    )
    assert done.stdout.strip() == "True []", done.stderr
