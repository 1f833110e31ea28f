import itertools
import json
from types import SimpleNamespace

import pytest

from overfly.flight.surveyor import Surveyor
from overfly_hil.generate import generate_world
from overfly_tools.bench import speed, speed_loop
from overfly_tools.cli import run
from support.record import survey


def test_each_figure_is_shown_beside_its_target(tmp_path, monkeypatch, capsys):
    def figures(_):
        cost = speed._python("-c", "b'x' * 50_000_000")
        yield speed.Figure("memory", cost.memory_mb, "MB", 50)
        yield speed.Figure("pace", 120, "x", least=100)
        yield speed.Figure("browser", None, "s", 2)

    monkeypatch.setitem(speed.GROUPS, "commands", figures)
    assert run(["bench", "speed", "--only", "commands", "--json", str(tmp_path / "speed.json")]) == 0
    memory, pace, browser = (" ".join(line.split()) for line in capsys.readouterr().out.splitlines())
    assert memory.endswith("MB 50 or less MISSED")
    assert (pace, browser) == ("pace 120 x 100 or more met", "browser not measured 2 or less")
    rows = json.loads((tmp_path / "speed.json").read_text())["targets"]
    assert [row["met"] for row in rows] == [False, True, None]
    assert run(["bench", "speed", "--only", "walking"]) == 2


def test_a_slow_computer_loses_frames(monkeypatch):
    """Every reading of the CPU's clock costs the same here, so that the outcome does not depend on it."""
    ticks = itertools.count()
    monkeypatch.setattr(speed_loop, "time", SimpleNamespace(process_time=lambda: next(ticks) * 1e-4))
    observe = Surveyor.observe

    def costly(*arguments):
        list(itertools.islice(ticks, 1000))
        return observe(*arguments)

    monkeypatch.setattr(Surveyor, "observe", costly)
    mission = survey(interest={"highest_percent": 5}, flight={"altitude_m": [10, 30], "budget_s": 90})[0]
    whole, fifth = (speed_loop.fly(mission, generate_world(0, 5000), times)["counts"] for times in (1, 5))
    assert "frames_dropped" not in whole
    assert fifth["frames"] / (fifth["frames"] + fifth["frames_dropped"]) == pytest.approx(0.4, abs=0.05)
