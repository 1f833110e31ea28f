"""Finds, starts and stops the user's PX4 SITL.

PX4 runs in its own process group beside a shell that waits on a pipe from us. However this process ends,
even by SIGKILL, the pipe closes, and the shell kills the group and removes its folder.
"""

import fcntl
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from overfly.errors import InputError, OverflyError
from overfly_hil.autopilot.params import battery_params

HOW_TO_GET = (
    "Install PX4's SITL so that px4 is on the PATH, or set PX4_DIR to the folder that holds bin/px4 and etc."
)
INSTANCES = range(10)  # beyond these, all instances share one port
COMPANION_PORT, GROUND_PORT = 14540, 18570
PORTS = (COMPANION_PORT, 14580, GROUND_PORT, 14280, 13030, 19450)  # each plus the instance
STARTED = "Startup script returned successfully"
START_TIMEOUT_S = 60
MAX_SPEED = 20
NO_RANGEFINDER = 20_000  # SIH stops the sensor if its reading is overridden with over 10,000

GUARD = """
folder=$1; shift
exec 3<&0
(read _ <&3; kill -KILL $$; rm -rf "$folder"; kill -KILL 0) &
exec "$@" </dev/null 3<&-
"""


@dataclass(frozen=True)
class Px4Install:
    binary: Path
    etc: Path


def find_px4() -> Px4Install:
    """PX4_DIR wins over the PATH. Raises InputError if there is none."""
    if folder := os.environ.get("PX4_DIR"):
        binary = Path(folder).expanduser().resolve() / "bin" / "px4"
    elif found := shutil.which("px4"):
        binary = Path(found).resolve()
    else:
        raise InputError(f"PX4 SITL was not found. {HOW_TO_GET}")
    etc = binary.parent.parent / "etc"
    if not (binary.is_file() and os.access(binary, os.X_OK)):
        raise InputError(f"There is no program at {binary}. {HOW_TO_GET}")
    if not (etc / "init.d-posix" / "rcS").is_file():
        raise InputError(f"PX4's start-up scripts are not in {etc}. {HOW_TO_GET}")
    return Px4Install(binary, etc)


class Px4Sitl:
    """PX4's SIH quadrotor, running `speed` times faster than real time while the context is open.

    Its system id is `instance` + 1. `battery_s` is the armed time from full to empty. Like the built-in
    aircraft, it has a rangefinder only if asked, though SIH itself has one by default.
    """

    def __init__(
        self,
        lat_deg: float,
        lon_deg: float,
        alt_amsl_m: float = 488.0,
        *,
        speed: float = 1.0,
        battery_s: float | None = None,
        rangefinder: bool = False,
        params: Mapping[str, float] | None = None,
    ) -> None:
        if not 0 < speed <= MAX_SPEED:
            raise InputError(
                f"PX4 cannot fly at {speed:g} times real time: give a speed above 0 and up to {MAX_SPEED}."
            )
        self._install = find_px4()
        self.speed = speed
        # Without its flight log, which grows by megabytes a minute in a folder that is thrown away.
        settings = {"SDLOG_BACKEND": 0, **battery_params(battery_s), **(params or {})}
        if not rangefinder:
            settings["SIH_DISTSNSR_OVR"] = NO_RANGEFINDER
        self._environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith("PX4_")},
            **{f"PX4_PARAM_{name}": str(value) for name, value in settings.items()},
            "PATH": f"{self._install.binary.parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
            "PX4_SIM_MODEL": "sihsim_quadx",
            "PX4_SIM_SPEED_FACTOR": f"{speed:g}",
            "PX4_HOME_LAT": f"{lat_deg:.7f}",
            "PX4_HOME_LON": f"{lon_deg:.7f}",
            "PX4_HOME_ALT": f"{alt_amsl_m:.2f}",
        }

    @property
    def url(self) -> str:
        return f"udpin:127.0.0.1:{COMPANION_PORT + self.instance}"

    @property
    def ground_port(self) -> int:
        """A ground station sends to this UDP port, and PX4 answers whoever does so first."""
        return GROUND_PORT + self.instance

    @property
    def pid(self) -> int:
        return self._process.pid

    def __enter__(self) -> "Px4Sitl":
        with ExitStack() as stack:
            self.instance = _claim_instance(stack)
            folder = stack.enter_context(
                tempfile.TemporaryDirectory(prefix="overfly-px4-", ignore_cleanup_errors=True)
            )
            self._log = stack.enter_context(tempfile.TemporaryFile())
            px4 = [
                str(self._install.binary),
                "-d",
                "-i",
                str(self.instance),
                "-w",
                folder,
                str(self._install.etc),
            ]
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", GUARD, "px4-guard", folder, *px4],
                stdin=subprocess.PIPE,
                stdout=self._log,
                stderr=subprocess.STDOUT,
                env=self._environment,
                start_new_session=True,
            )
            stack.callback(self._process.communicate)  # closes the pipe, and waits
            self._wait_until_started()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def check(self) -> None:
        """Raises OverflyError if PX4 has ended."""
        if (status := self._process.poll()) is not None:
            raise OverflyError(f"PX4 SITL ended with status {status}: {self._last_words()}")

    def output(self) -> str:
        log = self._log.fileno()  # PX4 shares its offset, and would write wherever a seek left that
        return os.pread(log, os.fstat(log).st_size, 0).decode(errors="replace")

    def _last_words(self) -> str:
        lines = self.output().strip().splitlines() or ["it printed nothing"]
        return " / ".join(line.strip() for line in lines[-2:])

    def _wait_until_started(self) -> None:
        deadline_s = time.monotonic() + START_TIMEOUT_S
        while STARTED not in self.output():
            self.check()
            if time.monotonic() > deadline_s:
                raise OverflyError(f"PX4 SITL did not start within {START_TIMEOUT_S} s: {self._last_words()}")
            time.sleep(0.05)


def _claim_instance(stack: ExitStack) -> int:
    """The first whose ports are free and that neither PX4 nor another launcher holds."""
    for instance in INSTANCES:
        try:
            with ExitStack() as claim:
                # PX4 takes its own lock only once it runs, so launchers need one between themselves.
                ours = claim.enter_context(Path(f"/tmp/overfly-px4-{instance}.lock").open("a"))
                fcntl.flock(ours, fcntl.LOCK_EX | fcntl.LOCK_NB)
                with Path(f"/tmp/px4_lock-{instance}").open("a") as theirs:
                    fcntl.lockf(theirs, fcntl.LOCK_EX | fcntl.LOCK_NB)
                for port in PORTS:
                    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
                        probe.bind(("127.0.0.1", port + instance))
                stack.push(claim.pop_all())
                return instance
        except OSError:
            continue
    raise OverflyError(f"All {len(INSTANCES)} PX4 instances are in use: stop one of the running simulators.")
