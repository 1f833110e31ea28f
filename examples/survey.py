"""Fly the planner in two_step.py over a generated field, through the whole flight loop."""

import tempfile
from pathlib import Path

from overfly_tools import api

mission = api.parse_mission(
    {
        "interest": {"highest_percent": 5},
        "sensor": {"fov_deg": 60, "pixels": [160, 128]},
        "flight": {"altitude_m": [10, 40], "budget_s": 200},
    }
)
world = api.generate_world(seed=0, area_m2=5000)
with tempfile.TemporaryDirectory() as folder:
    summary = api.simulate(mission, world, folder, planner=Path(__file__).with_name("two_step.py"))
share = summary["simulation"]["inspected_share"]
print(f"Inspected {share:.0%} of the interesting ground in {summary['flight_time_s']:.0f} s")
