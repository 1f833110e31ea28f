"""`overfly hil faults`: flies the named faults, or random flights, and prints what came of each."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from overfly.errors import InputError, OverflyError
from overfly_tools.bench.files import require_writable, write_json

ROW = "{:<33} {:>6}  {:<22} {}"


def faults(
    only: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only the faults whose names start with this.")
    ] = None,
    random: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Instead, N flights with random fields and faults.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="The seed; with --random, the first.")] = 0,
    jobs: Annotated[int, typer.Option(metavar="N", min=1, help="Flights at a time.")] = 1,
    json_file: Annotated[
        Path | None, typer.Option("--json", metavar="FILE", help="Also write every result here.")
    ] = None,
) -> None:
    """Fly every fault against the built-in autopilot, and judge each flight by the safety rules."""
    from overfly_hil.faults import SCENARIOS, random_flight, run_scenario
    from overfly_tools.bench.runner import run_jobs

    names = [name for name in SCENARIOS if name.startswith(only or "")]
    if only and random:
        raise InputError(
            "--only chooses among the named faults, which --random does not fly: give one of them"
        )
    if not names:
        raise InputError(f"there is no fault {only!r}: choose from {', '.join(SCENARIOS)}")
    require_writable(json_file, "--json", ".json")

    if random:
        flights = [partial(random_flight, seed + number) for number in range(random)]
    else:
        flights = [partial(run_scenario, name, seed) for name in names]
    print(ROW.format("fault", "flew", "ended", "result"))
    verdicts = []
    for verdict in run_jobs(flights, jobs=jobs):
        verdicts.append(verdict)
        name = f"seed {verdict.seed}" if random else verdict.name
        result = "pass" if verdict.passed else f"FAIL: {'; '.join(verdict.failures)}"
        result += f", clearance {verdict.clearance_share:.0%}" if verdict.clearance_share is not None else ""
        result += f" ({', '.join(verdict.faults)})" if random and verdict.faults else ""
        print(ROW.format(name, f"{verdict.flight_s:.0f} s", verdict.end_reason, result), flush=True)
    if json_file:
        results = [{**asdict(verdict), "passed": verdict.passed} for verdict in verdicts]
        write_json(json_file, results, indent=1)
    failed = sum(not verdict.passed for verdict in verdicts)
    print(f"{len(verdicts) - failed} of {len(verdicts)} passed.")
    if failed:
        again = "--random 1 --seed N" if random else f"--only NAME --seed {seed}"
        raise OverflyError(f"{failed} of {len(verdicts)} flights failed: fly one again with {again}")
