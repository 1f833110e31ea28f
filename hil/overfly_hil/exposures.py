"""Where a simulated camera truly was, kept in the journal so that the next battery's score can count it.

Times are seconds in the air, summed over the batteries. Changing a battery takes no time.
"""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from overfly.flight.folder import JOURNAL, disk_errors
from overfly.flight.journal import Record
from overfly.flight.recording import Recording
from overfly.flight.writer import Log
from overfly.sensing.camera import Pose
from overfly.sensing.observation import read_look

KIND, LAYOUT = "exposures", "<f8"
NARROW, WIDE = 7, 1 + len(Pose._fields)  # a time and a pose: without the plane of the ground, and with it


class Exposures(NamedTuple):
    looks: list[tuple[float, Pose]]
    flown_s: float

    def then(self, looks: Iterable[tuple[float, Pose]], takeoff_s: float, flown_s: float) -> "Exposures":
        """With one more flight, whose times are on its own clock."""
        later = [(self.flown_s + time_s - takeoff_s, pose) for time_s, pose in looks]
        return Exposures(self.looks + later, self.flown_s + flown_s)

    def save(self, folder: Path) -> None:
        rows = np.array([(time_s, *pose) for time_s, pose in self.looks], LAYOUT).reshape(-1, WIDE)
        planes = bool(rows[:, NARROW:].any())
        data = rows[:, : WIDE if planes else NARROW].tobytes()
        with disk_errors(folder), closing(Log(folder / JOURNAL)) as journal:
            journal.append(
                Record(KIND, self.flown_s, {"planes": True} if planes else {}, data).to_bytes(), durable=False
            )


def exposures_of(recording: Recording | None) -> Exposures:
    if recording is None:
        return Exposures([], 0.0)
    for record in recording.records(KIND):
        rows = (
            np.frombuffer(record.data, LAYOUT)
            .reshape(-1, WIDE if "planes" in record.fields else NARROW)
            .tolist()
        )
        return Exposures([(time_s, Pose(*pose)) for time_s, *pose in rows], record.time_s)
    return _believed(recording)


def _believed(recording: Recording) -> Exposures:
    """A flight that was killed has kept only the poses that telemetry gave."""
    looks: dict[int, list[tuple[float, Pose]]] = {}
    takeoff_s, last_s = {}, {}
    for record in recording.records("takeoff", "position", "observation"):
        last_s[record.earlier] = record.time_s
        if record.kind == "takeoff":
            takeoff_s[record.earlier] = record.time_s
        elif record.kind == "observation":
            pose = read_look(record.data).pose
            looks.setdefault(record.earlier, []).append((record.time_s, pose))
    exposures = Exposures([], 0.0)
    for earlier, start_s in sorted(takeoff_s.items(), reverse=True):
        exposures = exposures.then(looks.get(earlier, []), start_s, last_s[earlier] - start_s)
    return exposures
