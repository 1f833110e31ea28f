"""Every named fault has its expected outcome, and random flights break no rule."""

import json

import pytest
import typer
from typer.testing import CliRunner

from overfly.autopilot.items import MISSION
from overfly.autopilot.vehicle import Mode
from overfly.errors import InputError, OverflyError
from overfly.flight import clearance
from overfly_hil.faults import SCENARIOS, injection, random_flight, run_scenario
from overfly_hil.faults.companion import Setup
from overfly_hil.faults.rig import Rig
from overfly_hil.faults.scenarios import Scenario
from overfly_tools.cli.faults import faults

ONCE_FAILED = [
    *(79, 287, 420, 20067, 30010, 70293, 70472, 80043, 80519, 80759, 90895),
    *(90253, 90610, 100473, 100609, 100740, 300179, 300828, 300922, 400587),
    *(710142, 800275, 900063, 900866, 1100226, 1200445, 2_000_000_009, 2_000_000_024, 2_000_800_171),
]


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.real_time] * one.live) for name, one in SCENARIOS.items()]
)
def test_each_fault_has_its_outcome(name):
    verdict = run_scenario(name, seed=0)
    assert verdict.failures == ()
    assert verdict.end_reason == SCENARIOS[name].end_reason


@pytest.mark.parametrize(
    "seed", [*range(8), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(8, 24)), *ONCE_FAILED]
)
def test_a_random_flight_breaks_no_rule(seed):
    assert random_flight(seed).failures == ()


@pytest.mark.parametrize("seed", [22, 90895, 300828])
def test_a_fast_flight_in_a_few_square_metres_would_break_no_rule(seed, monkeypatch):
    monkeypatch.setattr(clearance, "MOST_CUT_OFF", 1.0)
    assert random_flight(seed).failures == ()


def test_a_return_that_begins_before_the_mission_is_read_is_not_blamed_on_the_pilot(tmp_path):
    rig = Rig(tmp_path, Setup())

    def return_at_the_download(message):
        if message.get_type() == "MISSION_REQUEST_LIST" and message.mission_type == MISSION:
            rig.select(Mode.RETURN)

    rig.after(15, lambda: (rig.kill(restart_after_s=1), rig.on_send.append(return_at_the_download)))
    assert rig.run() == "mission ended or pilot took over"


def command(*arguments):
    app = typer.Typer()
    app.command()(faults)
    return CliRunner().invoke(app, arguments, catch_exceptions=False).output


def test_the_command_prints_a_table_and_the_same_seed_flies_the_same(tmp_path):
    assert "1 of 1 passed" in command("--random", "1", "--seed", "5", "--json", str(tmp_path / "out.json"))
    (saved,) = json.loads((tmp_path / "out.json").read_text())
    again = random_flight(5)
    assert (saved["flight_s"], saved["room_m"], saved["passed"]) == (again.flight_s, again.room_m, True)


def test_the_command_fails_on_an_unexpected_outcome(monkeypatch):
    monkeypatch.setitem(SCENARIOS, "wrong", Scenario(injection.FAULTS["autopilot-reboot"], "survey complete"))
    with pytest.raises(OverflyError, match="1 of 1 flights failed"):
        command("--only", "wrong")


@pytest.mark.parametrize(
    "arguments",
    [("--only", "gremlins"), ("--only", "link", "--random", "2"), ("--json", "/no/such/folder/x")],
)
def test_bad_options_fly_nothing(arguments):
    with pytest.raises(InputError):
        command(*arguments)
