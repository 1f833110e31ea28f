"""Every named fault has its expected outcome, and random flights break no rule."""

import json

import pytest
import typer
from typer.testing import CliRunner

from overfly.errors import InputError, OverflyError
from overfly_hil.faults import SCENARIOS, injection, random_flight, run_scenario
from overfly_hil.faults.scenarios import Scenario
from overfly_tools.cli.faults import faults

ONCE_FAILED = [
    *(79, 287, 420, 20067, 30010, 70293, 70472, 80043, 80519, 80759, 90895),
    *(90253, 90610, 100473, 100609, 100740, 300179, 300828, 300922, 400587),
]


@pytest.mark.parametrize("name", SCENARIOS)
def test_each_fault_has_its_outcome(name):
    verdict = run_scenario(name, seed=0)
    assert verdict.failures == ()
    assert verdict.end_reason == SCENARIOS[name].end_reason


@pytest.mark.parametrize("seed", [*range(24), *ONCE_FAILED])
def test_a_random_flight_breaks_no_rule(seed):
    assert random_flight(seed).failures == ()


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
