import numpy as np
import pytest
import shapely

from overfly.errors import InputError
from overfly.flight.clearance import airspace_for_speed
from overfly.flight.exports.revisit import revisit_plan
from overfly.flight.recording import Recording
from overfly_hil.faults.companion import FRAME, Setup, fixed
from overfly_hil.faults.rig import Rig
from support.exports import fence_of


def test_a_neck_that_closes_at_speed_is_refused_unless_little_lies_behind_it():
    site = Setup(
        shapely.box(0, 0, 120, 80) | shapely.box(-40, 36, 0, 44) | shapely.box(-60, 30, -40, 50)
    ).site
    assert airspace_for_speed(site, (-50, 40), None, 5)[0].inner.area > 8000
    assert airspace_for_speed(site, (60, 40), None, 9)[0].inner.area > 7000
    with pytest.raises(InputError, match="too narrow for 9 m/s"):
        airspace_for_speed(site, (-50, 40), None, 9)


def test_after_a_fast_survey_the_revisit_plans_fence_still_lies_outside_the_field(tmp_path):
    rig = Rig(tmp_path, Setup(speed_mps=9, planner=fixed([(30, 30, 10)])))
    rig.run()
    notes = {kind: list(Recording(rig.out).records(kind)) for kind in ("airspace", "home", "ground")}
    plan, _ = revisit_plan(rig.setup.mission, rig.setup.site, np.array([(30.0, 30.0)]), notes)
    (tmp_path / "revisit.plan").write_bytes(plan)
    assert fence_of(tmp_path, FRAME)[0].covers(rig.setup.boundary.buffer(9))
