"""Records a flight as it happens: everything that a replay needs, and nothing that could stop the flight.

Every method may be called from any thread. None raises once the recorder is open: a fault sets `error`,
and recording goes on with whatever the disk will still take.
"""

import functools
import itertools
import shutil
import struct
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec

from overfly.arrays import Floats
from overfly.files import write_whole
from overfly.flight.folder import (
    FORMAT,
    HEADER,
    IMAGES,
    JOURNAL,
    TLOG,
    disk_errors,
    require_new_folder,
    to_json,
)
from overfly.flight.geotag import Geotag, encode
from overfly.flight.journal import Record, plan_record
from overfly.flight.picker import Picker, Shot
from overfly.flight.stored_mission import save_plan
from overfly.flight.writer import Log, Writer
from overfly.sensing.camera import Camera, Pixels, Pose

if TYPE_CHECKING:
    from overfly.flight.recording import Recording
    from overfly.mission.site import Site
    from overfly.mission.spec import Mission
    from overfly.planners.base import Situation
    from overfly.sensing.class_sensor import ModelCard
    from overfly.sensing.observation import Look

__all__ = ["Recorder", "require_new_folder"]

_TRACK_PERIOD_S = 0.15
_SAVE_TIMEOUT_S = 3.0
_CLOSE_TIMEOUT_S = 20.0
_TLOG_TIME = struct.Struct(">Q")  # microseconds since 1970, before each packet
# Left out where they are unused, since earlier releases refuse them.
_CLASS_KEYS = {"interest": {"classes", "cover_percent", "labels"}, "sensor": {"model"}}
_LABEL_KEYS = {"interest": {"labels"}}

P = ParamSpec("P")


def _never_raises(
    method: Callable[Concatenate["Recorder", P], None],
) -> Callable[Concatenate["Recorder", P], None]:
    @functools.wraps(method)
    def guarded(self: "Recorder", /, *args: P.args, **kwargs: P.kwargs) -> None:
        try:
            method(self, *args, **kwargs)
        except Exception as error:
            self._writer.fail(f"cannot record: {error!r}")

    return guarded


class Recorder:
    def __init__(
        self,
        folder: Path | str,
        mission: "Mission",
        site: "Site",
        *,
        seed: int,
        threaded: bool,
        earlier: "Recording | None" = None,
        card: "ModelCard | None" = None,
        prior: "Look | None" = None,
    ) -> None:
        """`earlier` is the flight that this one resumes, as `restore` returns it."""
        self.folder = Path(folder)
        require_new_folder(self.folder)
        self._frame, self._threaded = site.frame, threaded
        self._made_folder = not self.folder.exists()
        self._picker = Picker(Camera.of(mission), mission.flight.altitude_m[0])
        self._picking = threading.Lock()
        self._tracked_s = -float("inf")
        self._clock_to_unix_s: float | None = None
        self._home_amsl_m: float | None = None
        self._flew = False
        unused = _CLASS_KEYS if not card else None if mission.interest.labels else _LABEL_KEYS
        header = {
            "format": FORMAT,
            "seed": seed,
            "mission": mission.model_dump(mode="json", exclude=unused),
            "site": site.to_json(),
            **({"segmenter": card._asdict()} if card else {}),
        }
        with disk_errors(self.folder):
            # Of two programs given the same folder, only one gets past this.
            (self.folder / IMAGES).mkdir(parents=True)
            try:
                if prior:  # first, since that is when the map took it in
                    with closing(Log(self.folder / JOURNAL)) as journal:
                        journal.append(Record("prior", 0.0, {}, prior.to_bytes()).to_bytes(), durable=False)
                self._image_numbers = itertools.count(1 + (self._carry_over(earlier) if earlier else 0))
                write_whole(self.folder / HEADER, to_json(header, 1))
                self._writer = Writer(self.folder, threaded=threaded)
            except OSError:
                self._remove()
                raise

    @property
    def error(self) -> str | None:
        return self._writer.error

    @_never_raises
    def packet(self, unix_s: float, data: bytes) -> None:
        self._writer.packet(_TLOG_TIME.pack(int(unix_s * 1e6)) + data)

    @_never_raises
    def observation(self, observation: "Look", image: Pixels, worth: float | None = None) -> None:
        """`image` may be written later, so the caller must not change it. A candidate has a `worth`."""
        self._flew = True
        self._writer.record(Record("observation", observation.time_s, {}, observation.to_bytes()))
        with self._picking:
            self._keep(self._picker.offer(Shot(observation.time_s, observation.pose, image, worth)))

    @_never_raises
    def position(self, time_s: float, pose: Pose) -> None:
        if abs(time_s - self._tracked_s) >= _TRACK_PERIOD_S:
            self._tracked_s = time_s
            self._writer.record(
                Record("position", time_s, {"pose": [round(float(v), 3) for v in pose.stored()]})
            )

    @_never_raises
    def note(self, time_s: float, kind: str, **fields: Any) -> None:
        """Images take their time from "utc" (unix_s=) and their altitude from "home" (alt_amsl_m=)."""
        self._writer.record(Record(kind, time_s, fields))
        if kind == "takeoff":
            self._flew = True
        elif kind == "utc":
            self._clock_to_unix_s = fields["unix_s"] - time_s
        elif kind == "home":
            self._home_amsl_m = fields["alt_amsl_m"]

    @_never_raises
    def plan(self, time_s: float, situation: "Situation", route: Floats) -> None:
        self._writer.record(plan_record(time_s, situation, route))

    @_never_raises
    def stored_mission(self, items: list[dict[str, Any]]) -> None:
        """Save MISSION_ITEM_INT fields. When this returns they are on the disk, or else `error` is set."""
        if items:
            home = (self._frame.lat_deg, self._frame.lon_deg, self._home_amsl_m or 0.0)
            self._writer.job(lambda: save_plan(self.folder, items, home), 0)
            self._writer.flush(_SAVE_TIMEOUT_S)

    @_never_raises
    def close(self) -> None:
        with self._picking:
            self._keep(self._picker.rest())
        self._writer.close(_CLOSE_TIMEOUT_S)

    @_never_raises
    def discard(self) -> None:
        """Close, and if nothing flew, clear the way for another try.

        A saved mission stays, since the autopilot's own copy may be gone.
        """
        self.close()
        if not self._flew:
            self._remove()

    def _remove(self) -> None:
        shutil.rmtree(self.folder / IMAGES, ignore_errors=True)
        for name in (JOURNAL, TLOG, HEADER):
            (self.folder / name).unlink(missing_ok=True)
        if self._made_folder:
            with suppress(OSError):
                self.folder.rmdir()

    def _keep(self, shot: Shot | None) -> None:
        if shot:
            name = f"{next(self._image_numbers):06d}.jpg"
            self._writer.job(lambda: self._write_image(name, shot), shot.image.nbytes)

    def _write_image(self, name: str, shot: Shot) -> Record:
        above_home_m = shot.pose.ground_m + shot.pose.height_m
        geotag = Geotag(
            *self._frame.to_latlon(shot.pose.x_m, shot.pose.y_m),
            alt_amsl_m=None if self._home_amsl_m is None else self._home_amsl_m + above_home_m,
            unix_s=None if self._clock_to_unix_s is None else self._clock_to_unix_s + shot.time_s,
        )
        jpeg, scale = encode(shot, geotag)
        write_whole(self.folder / IMAGES / name, jpeg, durable=self._threaded)
        fields = {"name": name, "pose": shot.pose.stored(), "alt_amsl_m": geotag.alt_amsl_m, **scale}
        return Record("image", shot.time_s, fields if shot.worth is None else {**fields, "worth": shot.worth})

    def _carry_over(self, earlier: "Recording") -> int:
        """Copy in what earlier flights saw, so that this folder stands alone. Gives the last image number."""
        last = 0
        with closing(Log(self.folder / JOURNAL)) as journal:
            for record in earlier.records("observation", "image", "position", "takeoff", "ground"):
                if record.kind == "image":
                    if not (source := earlier.image_path(record)):
                        continue
                    shutil.copyfile(source, self.folder / IMAGES / source.name)
                    last = max(last, int(source.stem))
                carried = record._replace(fields={**record.fields, "earlier": record.earlier + 1})
                journal.append(carried.to_bytes(), durable=False)
        return last
