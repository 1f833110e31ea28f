"""Finds out what must be known before steering, and finds it out again when it may have changed.

A silence or a reboot gives the link a blank `Vehicle`, so everything is asked anew, whether it simulates
included. A new fence or GF_MAX_HOR_DIST, or a home that has moved, gives a new airspace.
"""

import math
from concurrent.futures import Future

from overfly.autopilot import streams
from overfly.autopilot.items import FENCE, RALLY, Fence
from overfly.autopilot.link import Link
from overfly.autopilot.transfer import Download, Status
from overfly.autopilot.vehicle import Vehicle
from overfly.autopilot.wire import mavlink
from overfly.errors import OverflyError
from overfly.flight.frames import gimbal_averted
from overfly.flight.preflight import OFF_THE_TERRAIN, PARAMETERS, Facts, Finding, Level, findings
from overfly.flight.worker import Worker
from overfly.mission.airspace import Airspace
from overfly.mission.site import Site
from overfly.mission.spec import Mission
from overfly.sensing.camera import Camera

ANSWER_S = 10.0
NO_FENCE_S = 30.0
HOME_MOVED_M = 1.0
CHECK_S = 1.0
STATUS_S = 2.5  # time for two of MISSION_CURRENT, in case one is lost
ASK_AGAIN_S = 3.0

# What still matters once it flies: whether this is a vehicle that may be steered at all.
IN_FLIGHT = ("simulation", "firmware")


class Briefing:
    def __init__(
        self,
        mission: Mission,
        site: Site,
        link: Link,
        worker: Worker,
        *,
        synthetic: bool,
        disk_free_mb: float,
    ) -> None:
        self._mission, self._site, self._link, self._worker = mission, site, link, worker
        self._synthetic, self._disk_free_mb = synthetic, disk_free_mb
        self._warm = worker.warm_up()
        self._vehicle: Vehicle | None = None
        self._met_s = self._checked_s = -math.inf
        self._checked_with: tuple[bool, bool | None] | None = None  # what the list may have waited for
        self._download: Download | None = None
        self._rally: Download | None = None
        self._fence: Fence | None = None
        self._fence_id: int | None = None
        self._building: Future[Airspace] | None = None
        self._built_for: tuple[tuple[float, float], tuple[Fence, float]] | None = None
        self._covered: bool | None = None  # whether the terrain file, if any, has all of the airspace
        self.parameters: dict[str, float] = {}
        self.findings: list[Finding] = []
        self.airspace: Airspace | None = None  # set only while all is known and in order
        self.refusal: str | None = None

    def step(self, now_s: float, camera: bool | None) -> None:
        vehicle = self._link.vehicle
        if vehicle is not self._vehicle or not self._link.connected:
            self._vehicle, self._met_s, self._fence, self._download = vehicle, now_s, None, None
            self.findings, self._rally = [], None
        self.airspace = None
        if not (self._link.connected and self._gathered(now_s, vehicle)):
            return
        assert self._fence is not None
        self.parameters = {name: value for name, value in vehicle.parameters.items() if value is not None}
        home_xy = vehicle.home_xy if vehicle.located(now_s) else None
        due = now_s - self._checked_s > CHECK_S or self._checked_with != (home_xy is None, camera)
        if not self.findings or (due and not vehicle.armed):
            self._check(now_s, vehicle, home_xy, camera)
        levels = [found.level for found in self.findings if not vehicle.armed or found.topic in IN_FLIGHT]
        if vehicle.armed and Level.REFUSAL in levels and now_s - self._checked_s > ASK_AGAIN_S:
            # In flight a refusal ends nothing, and its cause may be answers that were lost.
            vehicle.parameters.clear()
            self._met_s, self.findings = now_s, []
        if home_xy and Level.REFUSAL not in levels and Level.WAIT not in levels and self._warm.done():
            self._warm.result()
            self._build(now_s, home_xy)

    def _gathered(self, now_s: float, vehicle: Vehicle) -> bool:
        if vehicle.autopilot != mavlink.MAV_AUTOPILOT_PX4:
            self._fence = Fence()
            return True
        if not (vehicle.armed or self._status_heard(now_s, vehicle)):
            return False
        if self._fence is None or vehicle.fence_id != self._fence_id:
            self._fetch_fence(now_s, vehicle)
        if self.findings:
            return True
        unknown = [name for name in PARAMETERS if name not in vehicle.parameters]
        for name in unknown:
            self._link.read_parameter(name)
        if asking := vehicle.firmware is None and now_s - self._met_s < ANSWER_S:
            self._link.request_message(mavlink.MAVLINK_MSG_ID_AUTOPILOT_VERSION)
        return self._fence is not None and self._rally_known(vehicle) and not unknown and not asking

    def _status_heard(self, now_s: float, vehicle: Vehicle) -> bool:
        """A fence or a mission read before its id is known would seem to change when that came.

        Some firmware has no MISSION_CURRENT without a mission, and none has a home without a position.
        """
        missing = [kind for kind in streams.STATUS if kind not in vehicle.heard]
        if not missing or now_s - self._met_s > STATUS_S or self._download or self._fence is not None:
            return True
        for kind in missing:
            if kind != mavlink.MAVLINK_MSG_ID_MISSION_CURRENT:
                self._link.request_message(kind)
        return False

    def _rally_known(self, vehicle: Vehicle) -> bool:
        """Any id shows that the firmware has ids, and so tells of rally points. Else they are downloaded."""
        if vehicle.armed or vehicle.mission_id or vehicle.fence_id or vehicle.rally_id:
            return True
        if self._rally is None or self._rally.status is Status.FAILED:
            self._rally = self._link.download(RALLY)
        return self._rally.status is Status.DONE

    def _fetch_fence(self, now_s: float, vehicle: Vehicle) -> None:
        if self._fence is not None:
            self._met_s = now_s
        self._fence, self.findings = None, []
        if self._download is None or self._download.status is Status.FAILED:
            self._download, self._fence_id = self._link.download(FENCE), vehicle.fence_id
            if now_s - self._met_s > NO_FENCE_S:
                self.refusal = (
                    "PX4 does not hand over its fence: check that the link works in both directions"
                )
        elif self._download.status is Status.DONE:
            self._fence, self._download = Fence.of(self._download.items, self._site.frame), None

    def _whole_fence(self, home_xy: tuple[float, float] | None) -> Fence:
        assert self._fence is not None
        return (
            self._fence.within(home_xy, self.parameters.get("GF_MAX_HOR_DIST", 0)) if home_xy else self._fence
        )

    def _check(
        self, now_s: float, vehicle: Vehicle, home_xy: tuple[float, float] | None, camera: bool | None
    ) -> None:
        self._checked_s, self._checked_with = now_s, (home_xy is None, camera)
        facts = Facts(
            vehicle.autopilot,
            vehicle.airframe,
            vehicle.firmware,
            self.parameters,
            home_xy,
            self._whole_fence(home_xy),
            bool(vehicle.rally_id or (self._rally and self._rally.items)),
            vehicle.battery_percent,
            vehicle.has_radio,
            vehicle.simulating,
            self._synthetic,
            camera,
            self._disk_free_mb,
            len(self._link.autopilots) - 1,
            vehicle.payload.reach_m,
            gimbal_averted(Camera.of(self._mission), vehicle, now_s),
        )
        self.findings = findings(facts, self._mission, self._site)
        refusals = [found.text for found in self.findings if found.level is Level.REFUSAL]
        self.refusal = "; ".join(refusals) or None

    def _build(self, now_s: float, home_xy: tuple[float, float]) -> None:
        assert self._fence is not None
        built_for, limits = self._built_for, (self._fence, self.parameters.get("GF_MAX_HOR_DIST", 0))
        if not built_for or math.dist(built_for[0], home_xy) > HOME_MOVED_M or built_for[1] != limits:
            self._built_for, self._covered = (home_xy, limits), None
            self._building = self._worker.begin(now_s, home_xy, self._whole_fence(home_xy).allowed())
        if self._building and self._building.done():
            if isinstance(error := self._building.exception(), OverflyError):
                self.refusal = str(error)
                return
            airspace, terrain = self._building.result(), self._site.terrain
            if self._covered is None:
                self._covered = terrain is None or terrain.covers(airspace.inner)
            if self._covered:
                self.airspace = airspace
            else:
                self.refusal = OFF_THE_TERRAIN
