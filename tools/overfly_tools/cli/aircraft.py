"""`check --connect`. A camera that would stop `fly` at once is one more line of the list here."""

import time
from contextlib import closing
from pathlib import Path

from overfly.autopilot.transport import open_transport
from overfly.errors import InputError, OverflyError
from overfly.flight.enquiry import preflight
from overfly.flight.preflight import Finding, Level
from overfly.flight.surveyor import Surveyor
from overfly.mission.drawing import plain
from overfly.sensing.capture import open_camera
from overfly_tools.cli.flying import FLIGHTS
from overfly_tools.cli.planning import unset_for_real_flight
from overfly_tools.cli.terminal import announcing_compilation, preflight_list


def check_aircraft(surveyor: Surveyor, url: str, *, has_world: bool) -> None:
    unset = "" if has_world else unset_for_real_flight(surveyor.mission)
    synthetic, camera = has_world, None
    sensor = surveyor.mission.sensor
    if not has_world and sensor.source is not None and sensor.kind != "point":
        try:
            with closing(open_camera(sensor, time.monotonic)) as capture:
                synthetic = capture.recorded
        except InputError as error:
            camera = Finding(Level.REFUSAL, "camera", str(error))

    with announcing_compilation(), closing(open_transport(url)) as transport:
        disk = FLIGHTS if FLIGHTS.is_dir() else Path()
        findings, simulating, unheard, values = preflight(surveyor, transport, synthetic=synthetic, disk=disk)
    if unheard:
        heard = (
            f"the names heard are {plain(', '.join(values), 120)}"
            if values
            else "no value of any name is heard"
        )
        camera = Finding(
            Level.REFUSAL,
            "camera",
            f"no NAMED_VALUE_FLOAT called {plain(sensor.source)!r} arrives: check sensor.source; {heard}",
        )
    if unset and not camera:
        camera = (
            Finding(Level.WARNING, "camera", f"fly this simulator with --world, or set {unset}")
            if simulating
            else Finding(Level.REFUSAL, "camera", f"a real flight needs {unset}")
        )
    findings = [camera if camera and found.topic == "camera" else found for found in findings]

    print(preflight_list(findings))
    if faults := [found.text for found in findings if found.level in (Level.REFUSAL, Level.WAIT)]:
        raise OverflyError(f"not ready to fly: {'; '.join(faults)}")
    print("Ready to fly.")
