import subprocess
import sys

import pytest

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
})
simulate(mission, generate_world(1, 10_000), tempfile.mkdtemp(dir=sys.argv[2]))
print(len(ready) > 5, sorted(name for name, _ in loaded() - ready))
"""


@pytest.mark.parametrize("high_m", [10, 40])
def test_no_kernel_is_left_to_load_in_flight(high_m, tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", FLIGHT, str(high_m), tmp_path], capture_output=True, text=True
    )
    assert done.stdout.strip() == "True []", done.stderr
