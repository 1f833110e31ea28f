import json
import threading

import numpy as np
import onnxruntime
import pytest

from overfly import board_heat
from overfly.board import PROFILES, describe, detect, this_board
from overfly.board_heat import Heat, read_heat, watching_heat
from overfly.errors import InputError
from overfly.models import session
from overfly.models.manifest import SHIPPED
from overfly_tools.bench.board import Stretch
from overfly_tools.cli import run
from overfly_tools.cli.flying import read_real_mission
from support.rig import write_mission


@pytest.fixture
def board_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OVERFLY_BOARD", "board.yaml")
    return tmp_path / "board.yaml"


@pytest.mark.parametrize(
    ("model", "profile"),
    [
        ("Raspberry Pi 5 Model B Rev 1.0", "pi5"),
        ("Raspberry Pi Compute Module 5 Rev 1.0", "pi5"),
        ("Raspberry Pi Compute Module 4 Rev 1.1", "pi4"),
        ("NVIDIA Jetson Orin Nano Developer Kit", "jetson"),
        ("Radxa ROCK 5B", "generic"),
    ],
)
def test_a_board_is_detected_and_its_file_read_back(board_file, tmp_path, model, profile):
    (tmp_path / "model").write_text(model + "\0")
    board_file.write_text(describe(detect(tmp_path / "model")))
    assert this_board() == PROFILES[profile]


def test_the_owners_rate_caps_a_real_flight(board_file):
    board_file.write_bytes(b'\xef\xbb\xbfprofile: pi5\r\nrate_hz: "2"\r\n')
    write_mission(sensor={"fov_deg": 60, "pixels": [64, 48], "mount": "fixed", "source": "0"})
    assert this_board().threads == 2
    assert read_real_mission(board_file.with_name("mission.yaml")).sensor.rate_hz == 2


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("profile: pi6", "pi5"),
        ("thread: 2", "thread:"),
        ("provider: gpu", "tensorrt"),
        ("- a", "not a board"),
    ],
)
def test_a_wrong_board_file_is_refused(board_file, text, words):
    board_file.write_text(text)
    with pytest.raises(InputError, match=words):
        this_board()


@pytest.mark.parametrize(
    ("files", "throttled"),
    [
        ({"devices/platform/soc/soc:firmware/get_throttled": "50000"}, False),
        ({"devices/platform/soc/soc:firmware/get_throttled": "50005"}, True),
        (
            {"class/thermal/cooling_device0/type": "pwm-fan", "class/thermal/cooling_device0/cur_state": "2"},
            False,
        ),
        (
            {
                "class/thermal/cooling_device0/type": "cpufreq-cpu0",
                "class/thermal/cooling_device0/cur_state": "2",
            },
            True,
        ),
    ],
)
def test_heat_is_read(tmp_path, monkeypatch, files, throttled):
    monkeypatch.setattr(board_heat, "SYS", tmp_path)
    assert read_heat() == (None, False)
    zones = {f"class/thermal/thermal_zone{n}/temp": text for n, text in enumerate(("51000\n", "81500\n", ""))}
    for name, text in (zones | files).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    taken, called = [], threading.Event()
    with watching_heat(lambda heat: (taken.append(heat), called.set())):
        called.wait(60)
    assert taken[0] == Heat(81.5, throttled)


@pytest.mark.parametrize(
    ("flaw", "used", "words"),
    [
        (None, session.TENSORRT, ""),
        ("wrong", "CPUExecutionProvider", "wrong answer"),
        ("absent", "CPUExecutionProvider", "did not load"),
    ],
)
def test_an_accelerator_must_give_the_cpus_answer(board_file, monkeypatch, caplog, flaw, used, words):
    """The GPU is played by the CPU."""
    load, shapes = session._load, []

    class Accelerated:
        def __init__(self, onnx):
            self._real = load(onnx, list(session.CPU), 1)

        def get_providers(self):
            return session.CPU if flaw == "absent" else [session.TENSORRT]

        def run(self, names, inputs):
            shapes.append(inputs["image"].shape)
            return [0 * output if flaw == "wrong" else output for output in self._real.run(names, inputs)]

    board_file.write_text("provider: tensorrt")
    monkeypatch.setenv("XDG_CACHE_HOME", str(board_file.parent))
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [session.TENSORRT, *session.CPU])
    monkeypatch.setattr(
        session,
        "_load",
        lambda onnx, names, n: load(onnx, names, n) if len(names) == 1 else Accelerated(onnx),
    )
    network = session.Session((SHIPPED / "weeds.onnx").read_bytes())
    assert network.provider == used
    assert words in caplog.text
    small = np.zeros(network._shapes(16)[0], network._known_input()["image"].dtype)
    assert np.isfinite(network(small)[0]).all()
    assert small.shape not in shapes  # no engine was built for it


def test_the_rate_is_what_fits_beside_the_planning():
    assert Stretch([0.1], [0.5] * 4, flown_s=10).rate_hz() == pytest.approx(5, abs=0.11)
    assert Stretch([0.001], [4.0], flown_s=100).rate_hz() == 2
    assert Stretch([0.001], [0.01], flown_s=100).rate_hz() == 10


def test_the_bench_names_the_rate_of_its_slowest_stretch(board_file, capsys):
    board_file.write_text("profile: pi4")
    write_mission()
    assert run(["bench", "board", "mission.yaml", "--minutes", "0.01", "--json", "bench.json"]) == 0
    results = json.loads(board_file.with_name("bench.json").read_text())
    assert len(results["stretches"]) == 10
    assert results["rate_hz"] == min(stretch["rate_hz"] for stretch in results["stretches"])
    assert f"can hold {results['rate_hz']:g} frames a second" in capsys.readouterr().out
