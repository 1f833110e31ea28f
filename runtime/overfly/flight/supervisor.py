"""Decides on every tick who has the aircraft, and lets the guide upload only while we do.

It does no I/O: it reads the link's picture of the vehicle, and queues packets on the link and jobs on the
worker. A tick derives the events that hold, takes one step in `states`, and does that state's work.
"""

import math
from collections.abc import Sequence
from concurrent.futures import Future

from overfly.autopilot.items import MISSION, Item
from overfly.autopilot.link import Link
from overfly.autopilot.transfer import Download, Status
from overfly.autopilot.vehicle import Mode, Vehicle
from overfly.autopilot.wire import mavlink
from overfly.flight.arming import heard_objection, stored_objection
from overfly.flight.briefing import ANSWER_S, Briefing
from overfly.flight.budget import Budget
from overfly.flight.ground import Ground
from overfly.flight.guide import Guide
from overfly.flight.preflight import Level
from overfly.flight.rolling import Rules
from overfly.flight.states import Event, State, next_state
from overfly.flight.voice import Voice
from overfly.mission.spec import Mission

FIRST_CONTACT_S = 30.0
PREPARE_S = 120.0
START_S = 60.0  # how long PX4 may refuse to start with --arm
OVERDUE_S = 120.0  # past the budget, a vehicle that is still silent is given up
REPLACED = "another mission was uploaded over overfly's: start overfly again to replace it"


class Supervisor:
    def __init__(
        self,
        mission: Mission,
        link: Link,
        briefing: Briefing,
        guide: Guide,
        budget: Budget,
        ground: Ground,
        voice: Voice,
        *,
        arm: bool,
    ) -> None:
        self._mission, self._link, self._briefing, self._guide = mission, link, briefing, guide
        self._budget, self._ground, self._voice, self._arm = budget, ground, voice, arm
        self.state = State.WAITING
        self.end_reason = "disarmed"
        self.refusal: str | None = None  # why it ended before it was armed
        self.landed_s: float | None = None
        self._started_s = 0.0
        self._entered_s: float | None = None
        self._heard_s: float | None = None
        self._unheard_s = 0.0  # from the start to the first contact
        self._grounded: Vehicle | None = None  # seen on the ground, with no silence since
        self._reboots = 0
        self._rules: Rules | None = None
        self._download: Download | None = None
        self._saving: Future[None] | None = None
        self._verdict: Event | None = None
        self._mode_selected = self._was_ready = self._prepared_by_guess = False
        self._commanded_s = -math.inf
        self._px4_said = ""

    def step(self, now_s: float, *, camera: bool | None, fault: str | None) -> None:
        """`camera` is whether one has been found. `fault` is anything that makes flying on pointless."""
        if self._entered_s is None:
            self._started_s = self._entered_s = now_s
        self._briefing.step(now_s, camera)
        self._keep_time(now_s)
        ground_fault = self._keep_ground(now_s)
        fault = fault or ground_fault
        while self._link.events:
            self._px4_said = self._link.events.popleft()
            self._voice.say(now_s, f"PX4: {self._px4_said}", aloud=False)
        if fault and self._on_ground:
            self.refusal = fault
        elif fault and self.state is not State.RETURNING:
            self._guide.go_home(now_s, fault)

        state, event = next_state(self.state, self._events(now_s))
        if event:
            self._enter(now_s, state, event)
        if self.state is State.WAITING:
            self._wait(now_s)
        elif self.state is State.PREPARING:
            self._prepare(now_s)
        elif self.state is State.READY and self._arm:
            self._start(now_s)
        elif self.state is State.YIELDED:
            self._stand_by(now_s)
        elif self.state is State.CHECKING:
            self._check(now_s)
        elif self.state is State.GUIDING:
            self._guide.step(now_s)

    @property
    def _on_ground(self) -> bool:
        return self.state in (State.WAITING, State.PREPARING, State.READY)

    def _events(self, now_s: float) -> list[Event]:
        link, vehicle, guide, airspace = self._link, self._link.vehicle, self._guide, self._briefing.airspace
        if self._on_ground and link.connected and not vehicle.armed:
            objection = heard_objection(link) if self._arm else None
            self.refusal = self.refusal or objection or self._briefing.refusal
        takeover = link.connected and vehicle.armed and (vehicle.mode is not Mode.MISSION or vehicle.failsafe)
        time_known = self._budget.takeoff_s is not None or vehicle.airborne is False
        unfit = airspace is None or not time_known or self.landed_s is not None
        if self.state in (State.PREPARING, State.READY, State.CHECKING, State.GUIDING):
            unfit = unfit or self._rules is None or airspace is not self._rules.airspace
        # A rangefinder that is heard late calls for another first mission.
        unfit = unfit or (self.state is State.READY and self._ground.guessed != self._prepared_by_guess)
        watching = self.state in (State.READY, State.GUIDING) or self._saving is not None
        holds = {
            Event.GAVE_UP: bool(self.refusal) if self._on_ground else self._overdue(now_s),
            Event.DISARMED: link.connected and not vehicle.armed,
            Event.ARMED: vehicle.armed,
            Event.DOUBT: watching and guide.watch(),
            Event.MISSION_ENDED: takeover and vehicle.mode is Mode.RETURN and self._at_end(),
            Event.TAKEOVER: takeover,
            Event.UNFIT: unfit,
            Event.NOT_OURS: self._verdict is Event.NOT_OURS,
            Event.OURS: self._verdict is Event.OURS,
            Event.UPLOADED: guide.course.onboard is not None,
            Event.FIT: not unfit and not takeover,
        }
        return [event for event, held in holds.items() if held]

    def _overdue(self, now_s: float) -> bool:
        """Restarted in the air, it may never have learnt of the take-off, which was before the silence."""
        budget, silent_s = self._budget, now_s - (self._heard_s or now_s)
        left_s = budget.budget_s - silent_s if budget.takeoff_s is None else budget.clock_left_s(now_s)
        return not self._link.connected and silent_s > OVERDUE_S and left_s < 0

    def _at_end(self) -> bool:
        vehicle = self._link.vehicle
        return (
            not vehicle.critical
            and vehicle.position is not None
            and self._guide.ownership.at_end(vehicle.position)
        )

    def _enter(self, now_s: float, state: State, event: Event) -> None:
        self._guide.stop()
        if self._download:
            self._download.cancel()
        was, self.state, self._entered_s = self.state, state, now_s
        self._download = self._saving = self._verdict = None
        self._voice.note(now_s, "state", state=state.name.lower(), event=event.name.lower())
        if state in (State.PREPARING, State.CHECKING):
            assert self._briefing.airspace
            band_m = self._mission.flight.altitude_m
            self._rules = Rules(self._briefing.airspace, band_m, self._budget, self._ground)
            if state is State.PREPARING:
                self._guide.reset(self._rules)
                self._prepared_by_guess = self._ground.guessed
        self._announce(now_s, was, event)

    def _announce(self, now_s: float, was: State, event: Event) -> None:
        """Tell the pilot, and keep the reason that the flight would have if it ended here."""
        say, vehicle = self._voice.say, self._link.vehicle
        if self.state is State.PREPARING:
            for found in self._briefing.findings:
                if found.level is Level.WARNING:
                    say(now_s, found.text, aloud=False)
        elif self.state is State.READY:
            self._was_ready = True
            say(now_s, "ready" if self._arm else "ready: arm and select Mission")
        elif self.state is State.GUIDING:
            self.end_reason = "disarmed"
            say(now_s, "surveying")
        elif self.state is State.RETURNING:
            self.end_reason = self._guide.reason(now_s)
            say(now_s, f"returning: {self.end_reason}")
        elif self.state is State.WATCHING:
            self.end_reason = "another mission"
            say(now_s, "not my mission, only recording", warning=True)
        elif self.state is State.YIELDED and was in (State.GUIDING, State.CHECKING):
            if event is Event.TAKEOVER:
                self.end_reason = "failsafe" if vehicle.failsafe else "pilot took over"
                if self._at_end():
                    return  # PX4 passes through Hold on its way from our last waypoint to its return
                unread = self._guide.course.onboard is None and not vehicle.failsafe
                if unread and vehicle.mode in (Mode.HOLD, Mode.RETURN):
                    self.end_reason = "mission ended or pilot took over"  # only the mission could tell which
                else:
                    self._voice.counts["takeovers"] += 1
            elif not self._link.connected or now_s - self._link.heard_s > 1:
                self.end_reason = "link lost"
            else:
                self.end_reason = "fence or home changed" if vehicle.located(now_s) else "position lost"
            say(now_s, f"paused: {self.end_reason}", warning=True)
        elif self.state is State.DONE and event is Event.DOUBT:
            self.refusal = REPLACED
        elif self.state is State.DONE and event is Event.GAVE_UP:
            self.end_reason = "link lost"
        elif self.state is State.DONE and self._link.reboots > self._reboots:
            self.end_reason = "autopilot rebooted"

    def _keep_time(self, now_s: float) -> None:
        """Keep the budget up with take-off, landing, battery and wind."""
        link, vehicle, budget, parameters = (
            self._link,
            self._link.vehicle,
            self._budget,
            self._briefing.parameters,
        )
        if not link.connected:
            return
        if self._heard_s is None:
            self._unheard_s = now_s - self._started_s
        self._heard_s = now_s
        if self._on_ground:
            self._reboots = link.reboots
        if vehicle.airborne:
            self.landed_s = None
            if budget.takeoff_s is None:
                self._find_takeoff(now_s)
        elif vehicle.airborne is False:
            self._grounded = vehicle
            if budget.takeoff_s is not None and self.landed_s is None:
                self.landed_s = now_s
        if self._briefing.airspace is None:
            return
        budget.configure(parameters, vehicle.wind_mps)
        # PX4's simulated battery empties in a minute, but stops at a floor, so its drain tells nothing.
        floor = parameters.get("SIM_BAT_MIN_PCT", 0) if vehicle.simulating else 0
        percent = vehicle.battery_percent
        if vehicle.airborne and percent is not None and not budget.reserve_percent < floor <= percent + 1:
            budget.battery(now_s, percent)

    def _keep_ground(self, now_s: float) -> str | None:
        """Take in the rangefinder. The answer is why the ground cannot be followed, if it cannot."""
        vehicle, ground = self._link.vehicle, self._ground
        was_sounded = ground.sounded
        ground.step(vehicle, self._briefing.parameters.get("GF_MAX_VER_DIST", 0.0))
        if not (ground.ranged and vehicle.position and self.state is State.GUIDING):
            return None
        if ground.sounded and not was_sounded:
            self._voice.say(now_s, "following the ground by rangefinder")
        if silent := ground.silent(now_s, vehicle.position):
            self._voice.say(now_s, "no reading from the rangefinder", warning=True)
        return ground.fault(vehicle.position, silent)

    def _find_takeoff(self, now_s: float) -> None:
        """If we did not see it, PX4 is asked. Until it answers, we only record."""
        vehicle = self._link.vehicle
        if vehicle is self._grounded:
            self._budget.takeoff_s = now_s
        elif vehicle.takeoff_boot_s and vehicle.located(now_s):
            self._budget.takeoff_s = now_s - (vehicle.boot_s - vehicle.takeoff_boot_s)
        else:
            self._link.request_message(mavlink.MAVLINK_MSG_ID_FLIGHT_INFORMATION)
            if self._spent_s(now_s) > ANSWER_S:
                self._voice.say(now_s, "time flown unknown, only recording", warning=True)
            return
        self._voice.note(self._budget.takeoff_s, "takeoff")

    def _spent_s(self, now_s: float) -> float:
        return now_s - (self._entered_s or 0.0)

    def _wait(self, now_s: float) -> None:
        if self._heard_s is None and self._spent_s(now_s) > FIRST_CONTACT_S:
            self.refusal = self._link.silence
        for found in self._briefing.findings:
            if found.level is Level.WAIT:
                self._voice.say(now_s, found.text)

    def _downloaded(self) -> Download | None:
        if self._download is None or self._download.status is Status.FAILED:
            self._download = self._link.download(MISSION)
        return self._download if self._download.status is Status.DONE else None

    def _prepare(self, now_s: float) -> None:
        if self._saving is None:
            stored = self._downloaded()
            if stored and (objection := self._objection(now_s, stored.items)):
                self.refusal = objection
            elif stored:
                self._guide.ownership.vouch(stored.opaque_id)
                self._saving = self._guide.save(stored.items)
        elif self._saving.done():
            self._guide.prepare(now_s)
            if self._guide.planning.failure:
                self.refusal = f"the planner {self._guide.planning.failure}: choose another planner"
        if self._spent_s(now_s) > PREPARE_S:
            self.refusal = "the first mission could not be put on board: check the link and PX4's SD card"

    def _objection(self, now_s: float, stored: Sequence[Item]) -> str | None:
        """Why the stored mission must stay where it is."""
        ours = self._guide.is_ours(stored)
        if self._was_ready and not ours:
            return REPLACED
        if not self._arm:
            return None
        uptime_s, running_s = self._link.vehicle.boot_s, now_s - self._started_s
        return stored_objection(
            stored, ours=ours, uptime_s=uptime_s, running_s=running_s, unheard_s=self._unheard_s
        )

    def _start(self, now_s: float) -> None:
        vehicle = self._link.vehicle
        if vehicle.mode is Mode.MISSION:
            self._mode_selected = True
        elif self._mode_selected:
            self._arm = False  # someone has chosen another mode since, and starting is up to them
            self._voice.say(now_s, "ready: arm and select Mission")
            return
        if self._spent_s(now_s) > START_S:
            self.refusal = (
                f"PX4 will not start ({self._px4_said or 'no reason given'}): see why in a ground station"
            )
        elif now_s - self._commanded_s > 1 and (vehicle.can_arm or not self._mode_selected):
            self._commanded_s = now_s
            if self._mode_selected:
                self._link.arm()
            else:
                self._link.select_mission_mode()

    def _stand_by(self, now_s: float) -> None:
        """PX4 holds when a new fence cuts its mission. We may not upload in Hold, so the pilot must act."""
        vehicle = self._link.vehicle
        if vehicle.airborne and vehicle.mode is Mode.HOLD and not vehicle.mission_valid:
            self.end_reason = "mission dropped"
            self._voice.say(now_s, "PX4 dropped the mission: select Return", warning=True)

    def _check(self, now_s: float) -> None:
        assert self._rules
        if found := self._downloaded():
            ours = self._guide.take_up(found.items, found.opaque_id, self._rules)
            self._verdict = Event.OURS if ours else Event.NOT_OURS
