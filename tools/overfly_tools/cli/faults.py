"""`overfly hil faults`: flies the named faults, or random flights, and prints what came of each."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from overfly.errors import InputError, OverflyError

if TYPE_CHECKING:
    from overfly_hil.faults import Verdict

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

    names = [name for name in SCENARIOS if name.startswith(only or "")]
    if only and random:
        raise InputError(
            "--only chooses among the named faults, which --random does not fly: give one of them"
        )
    if not names:
        raise InputError(f"there is no fault {only!r}: choose from {', '.join(SCENARIOS)}")
    if json_file and (json_file.is_dir() or not json_file.parent.is_dir()):
        raise InputError(f"cannot write {json_file}: give --json a file in a folder that exists")

    print(ROW.format("fault", "flew", "ended", "result"))
    verdicts = []
    for verdict in (
        _fly(random_flight, range(seed, seed + random), jobs)
        if random
        else _fly(partial(run_scenario, seed=seed), names, jobs)
    ):
        verdicts.append(verdict)
        name = f"seed {verdict.seed}" if random else verdict.name
        result = "pass" if verdict.passed else f"FAIL: {'; '.join(verdict.failures)}"
        result += f", clearance {verdict.clearance_share:.0%}" if verdict.clearance_share is not None else ""
        result += f" ({', '.join(verdict.faults)})" if random and verdict.faults else ""
        print(ROW.format(name, f"{verdict.flight_s:.0f} s", verdict.end_reason, result), flush=True)
    if json_file:
        results = [{**asdict(verdict), "passed": verdict.passed} for verdict in verdicts]
        json_file.write_text(json.dumps(results, indent=1), encoding="utf-8")
    failed = sum(not verdict.passed for verdict in verdicts)
    print(f"{len(verdicts) - failed} of {len(verdicts)} passed.")
    if failed:
        again = "--random 1 --seed N" if random else f"--only NAME --seed {seed}"
        raise OverflyError(f"{failed} of {len(verdicts)} flights failed: fly one again with {again}")


def _fly(fly: Callable[[Any], "Verdict"], which: Sequence[Any], jobs: int) -> Iterator["Verdict"]:
    if jobs == 1:
        yield from map(fly, which)
        return
    from multiprocessing import get_context

    with get_context("spawn").Pool(jobs) as pool:
        yield from pool.imap(fly, which)
