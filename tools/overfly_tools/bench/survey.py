"""`overfly bench survey`: the headline figure in the standard set-up, and every other target of a survey."""

import math
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from overfly_tools.bench.files import require_writable, write_json
from overfly_tools.bench.runner import run_jobs

COLUMNS = {  # key: (heading, format)
    "highest_percent": ("top %", "d"),
    "t90_s": ("T90 s", ".0f"),
    "lawnmower_t90_s": ("mower s", ".0f"),
    "speedup": ("speed-up", ".2f"),
    "inspected_share": ("inspected", ".1%"),
    "within_2_sigma": ("in 2 sd", ".1%"),
    "map_shift_cells": ("shift", ".2f"),
    "replan_p99_ms": ("plan ms", ".1f"),
    "times_real_time": ("x real", ".0f"),
    "memory_mb": ("MB", ".0f"),
}
NAME_WIDTH = 28
BOUND = "the truth"


def _measure(name: str, *arguments: Any) -> Any:
    """Imported in the worker only: a child inherits its parent's peak memory, so the parent stays small."""
    from overfly_tools.bench import cases

    return getattr(cases, name)(*arguments)


def _measure_here(name: str, *arguments: Any) -> Any:
    (result,) = run_jobs([partial(_measure, name, *arguments)], fresh=True)
    return result


def bench_survey(
    rasters: list[Path],
    planners: list[str],
    json_path: Path | None,
    seed: int,
    jobs: int | None,
    scheduler: str | None,
    bound: bool,
) -> None:
    """Only `route` flies to its landing. The others are wanted for their T90 alone, and end there."""
    require_writable(json_path, "--json", ".json")
    run = partial(run_jobs, jobs=jobs, scheduler=scheduler, fresh=True)
    cases = _measure_here("list_cases", rasters, planners)
    list(run([]))  # finds a bad scheduler now, not after the demo
    print(f"Warming up and timing the demo, then flying {len(cases)} cases ...", file=sys.stderr)
    _measure_here("demo_s")  # compiles whatever is not yet in the cache
    demo_s, fuse_ms = _measure_here("demo_s"), _measure_here("fuse_ms")

    def fly(planner: str | None) -> list[dict[str, Any]]:
        print(_line(f"world, by {planner or BOUND}", [heading for heading, _ in COLUMNS.values()]))
        rows = []
        for row in run(
            [partial(_measure, "fly_case", case, seed, planner, planner == "route") for case in cases]
        ):
            rows.append(row)
            cells = [
                "-" if row[key] is None else format(row[key], form) for key, (_, form) in COLUMNS.items()
            ]
            print(_line(row["world"], cells), flush=True)
        split_s = {part: statistics.mean(row["split_s"][part] for row in rows) for part in rows[0]["split_s"]}
        print("Mean seconds until T90:", ", ".join(f"{part} {s:.0f}" for part, s in split_s.items()))
        return rows

    rows = fly("route")
    results = targets(rows, fuse_ms, demo_s)
    print(f"\n{'figure':<44}{'measured':>9}  {'target':<15}")
    for result in results:
        measured = "-" if result["measured"] is None else f"{result['measured']:.2f}"
        print(
            f"{result['name']:<44}{measured:>9}  {result['target']:<15}{'met' if result['met'] else 'MISSED'}"
        )
    others = {}
    for name in [*dict.fromkeys(name for name in planners if name != "route"), *[None] * bound]:
        print()
        flown, planner = fly(name), name or BOUND
        others[planner] = other = _measure_here("compare", _speedups(flown), _speedups(rows)) | {
            "cases": flown
        }
        print(
            f"{planner}: median speed-up {other['median']:.2f}, which is {other['share']:.0%} of route's; "
            f"case by case, {other['paired']['mean']:.0%} ± {other['paired']['ci95']:.0%}"
        )
    if json_path:
        write_json(json_path, {"seed": seed, "cases": rows, "targets": results, "planners": others}, indent=1)


def _speedups(rows: list[dict[str, Any]]) -> list[float]:
    return [row["speedup"] or 0.0 for row in rows]


def _line(name: str, cells: list[str]) -> str:
    widths = [max(len(heading), 5) + 2 for heading, _ in COLUMNS.values()]
    return name[:NAME_WIDTH].ljust(NAME_WIDTH) + "".join(map(str.rjust, cells, widths))


def targets(rows: list[dict[str, Any]], fuse_ms: float, demo_s: float) -> list[dict[str, Any]]:
    """A case with no speed-up counts as 0, and any other figure that a case lacks misses its target."""

    def over(key: str, pick: Callable[[list[float]], float], scale: float = 1) -> float | None:
        values = [row[key] for row in rows]
        return None if None in values else scale * pick(values)

    speedups = _speedups(rows)
    figures = [
        ("speed-up over a lawnmower, median", statistics.median(speedups), 2, math.inf),
        ("speed-up over a lawnmower, worst", min(speedups), 0.95, math.inf),
        ("shift of the map in cells, worst", over("map_shift_cells", max), 0, 1 / 3),
        ("% of cells within 2 sd, lowest", over("within_2_sigma", min, 100), 90, math.inf),
        ("% of cells within 2 sd, highest", over("within_2_sigma", max, 100), 0, 99),
        ("ms to fuse a 640x512 frame", fuse_ms, 0, 5),
        ("ms to replan at p99, worst", over("replan_p99_ms", max), 0, 50),
        ("simulation against real time, slowest", over("times_real_time", min), 50, math.inf),
        ("seconds for the demo", demo_s, 0, 30),
        ("MB of memory, most", over("memory_mb", max), 0, 400),
    ]
    return [
        {
            "name": name,
            "measured": measured,
            "target": f"{least:g} or more" if least else f"{most:.3g} or less",
            "met": measured is not None and least <= measured <= most,
        }
        for name, measured, least, most in figures
    ]
