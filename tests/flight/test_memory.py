"""A long flight holds no more than a short one."""

import gc
import sys

from overfly_hil.faults.companion import Fickle
from support.flight import rig_for


def test_memory_stays_flat(tmp_path):
    rig, blocks = rig_for(tmp_path, planner=Fickle, budget_s=1000), []

    def count():
        rig.sent.clear()  # the rig's own notes of the flight
        del rig.monitor.track[:-1]
        rig.companion.recorder._writer.flush(1.0)  # its bounded backlog fills and empties
        gc.collect()
        blocks.append(sys.getallocatedblocks())

    rig.after(250, count)
    rig.after(850, count)
    assert rig.fly().end_reason == "budget"
    # There are 600 frames, 200 plans and 6,000 ticks between the two. Each frame and plan leaves a timing,
    # up to the limit that `Timings` sets.
    assert blocks[1] - blocks[0] < 1300
