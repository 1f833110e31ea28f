"""The launcher, with a shell script in PX4's place. The conformance tests launch the real one."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from overfly.errors import InputError, OverflyError
from overfly_hil.px4 import STARTED, Px4Sitl, find_px4

RUNS = f'sleep 600 &\necho "$5 $!"\nenv\necho "{STARTED}"\nwait'


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(script=RUNS):
        root = tmp_path / "my px4"
        (root / "etc" / "init.d-posix").mkdir(parents=True)
        (root / "etc" / "init.d-posix" / "rcS").touch()
        (root / "bin").mkdir()
        (root / "bin" / "px4").write_text(f"#!/bin/sh\n{script}\n")
        (root / "bin" / "px4").chmod(0o755)
        monkeypatch.setenv("PX4_DIR", str(root))
        return root

    return install


def is_gone(first_line, pid):
    """PX4, its child and its folder."""
    folder, child = first_line.split()
    for _ in range(600):
        states = subprocess.run(
            ["ps", "-o", "stat=", "-p", f"{pid},{child}"], capture_output=True, text=True
        ).stdout
        if all(state.startswith("Z") for state in states.split()) and not Path(folder).exists():
            return True
        time.sleep(0.05)
    return False


def test_it_is_found_by_px4_dir_or_on_the_path(install, monkeypatch):
    root = install()
    assert find_px4().etc == root / "etc"
    monkeypatch.delenv("PX4_DIR")
    monkeypatch.setenv("PATH", str(root / "bin"))
    assert find_px4().binary == root / "bin" / "px4"
    monkeypatch.setenv("PATH", str(root))
    with pytest.raises(InputError, match=r"not found.*PX4_DIR"):
        find_px4()


@pytest.mark.parametrize(
    ("missing", "words"), [("bin/px4", "no program"), ("etc/init.d-posix/rcS", "scripts")]
)
def test_an_incomplete_installation_is_named(install, missing, words):
    (install() / missing).unlink()
    with pytest.raises(InputError, match=words):
        find_px4()


@pytest.mark.parametrize("speed", [0, 100, float("nan")])
def test_a_speed_that_px4_cannot_keep_is_refused(speed):
    with pytest.raises(InputError, match="up to 20"):
        Px4Sitl(0, 0, speed=speed)


def test_it_gets_our_settings_and_no_others(install, monkeypatch):
    install()
    monkeypatch.setenv("PX4_SYS_AUTOSTART", "4001")
    with Px4Sitl(-33.9, -70.6, -20, speed=4, battery_s=900, params={"GF_ACTION": 3}) as px4:
        lines = set(px4.output().splitlines())
    assert {"PX4_HOME_LAT=-33.9000000", "PX4_PARAM_SIM_BAT_DRAIN=900", "PX4_PARAM_GF_ACTION=3"} <= lines
    assert "PX4_SYS_AUTOSTART=4001" not in lines


def test_two_at_once_get_their_own_ports(install):
    install()
    with Px4Sitl(0, 0) as first, Px4Sitl(0, 0) as second:
        assert first.url != second.url
        assert first.ground_port != second.ground_port


def test_a_failed_start_gives_px4s_last_words(install):
    install("echo 'Unknown model'; exit 3")
    with pytest.raises(OverflyError, match="status 3: Unknown model"), Px4Sitl(0, 0):
        pass


def test_an_exception_stops_it(install):
    install()
    with pytest.raises(ZeroDivisionError), Px4Sitl(0, 0) as px4:
        first_line = px4.output().splitlines()[0]
        raise ZeroDivisionError
    assert is_gone(first_line, px4.pid)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_it_does_not_outlive_a_killed_parent(install, ending):
    install()
    program = (
        "from overfly_hil.px4 import Px4Sitl\n"
        "with Px4Sitl(0, 0) as px4:\n"
        "    print(px4.pid, px4.output().splitlines()[0], flush=True)\n"
        "    input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as parent:
        pid, first_line = parent.stdout.readline().split(maxsplit=1)
        os.kill(parent.pid, ending)
        parent.wait()
    assert is_gone(first_line, pid)
