"""`overfly bench scale`: the same flight over a field of 10,000 cells and over one of 1,000,000.

The large field is the small one repeated, so that the ground under the aircraft is the same kind and only
the size differs. Each size is flown in a fresh process, after a short flight that loads everything.
"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

from overfly_tools.bench.files import require_writable, write_json
from overfly_tools.bench.runner import peak_memory_mb, run_jobs

SIDES = (100, 1000)  # in cells
CELL_M = 2.0
PIXELS_A_CELL = 2
BUDGET_S = 400  # too short to finish even the small field, so that both flights last as long
FIGURES = {  # key: (name, the most that the large field may cost, as a multiple of the small)
    "flight_s": ("seconds flown", None),
    "frame_ms": ("ms a frame, median", 1.5),
    "replan_ms": ("ms a replan, median", 3.0),
    "whole_s": ("seconds for the whole flight", 4.0),
}
MOST_MB = 500


def fly(side: int, kind: str, seed: int, budget_s: float = BUDGET_S) -> dict[str, float]:
    import numpy as np

    from overfly.mission.grid import Grid
    from overfly.mission.spec import parse_mission
    from overfly_hil.generate import generate_world
    from overfly_hil.simulation import simulate
    from overfly_hil.world import World

    source = generate_world(seed, 8 * (SIDES[0] * CELL_M) ** 2, style="mixed", irregular=False)
    half_m, pixel_m = SIDES[0] * CELL_M / 2, CELL_M / PIXELS_A_CELL
    tile = source.cell_means(Grid.covering((-half_m, -half_m, half_m, half_m), pixel_m))

    def world_of(cells: int) -> World:
        pixels = PIXELS_A_CELL * cells
        values = np.pad(tile, (0, max(pixels - len(tile), 0)), "symmetric")[:pixels, :pixels]
        return World("scale", source.frame, Grid(0, 0, pixel_m, pixels, pixels), values)

    mission = parse_mission(
        {
            "field": {"cell_m": CELL_M},
            "interest": {"highest_percent": 10},
            "sensor": {"kind": kind, "fov_deg": 60 if kind == "scalar" else None, "pixels": [320, 256]},
            "flight": {"altitude_m": [10, 40], "budget_s": budget_s},
        }
    )
    with tempfile.TemporaryDirectory() as folder:
        simulate(mission, world_of(15), Path(folder, "warm-up"), seed=seed)
        world, start_s = world_of(side), time.process_time()
        summary = simulate(mission, world, Path(folder, "flight"), seed=seed)
        whole_s = time.process_time() - start_s
    return {
        "cells": side**2,
        "flight_s": summary["flight_time_s"],
        "frame_ms": summary["frame_ms"]["p50"],
        "replan_ms": summary["replan_ms"]["p50"],
        "whole_s": whole_s,
        "memory_mb": peak_memory_mb(),
    }


def targets(small: dict[str, float], large: dict[str, float]) -> list[dict[str, Any]]:
    rows = [(name, key, large[key] / small[key], most, "x") for key, (name, most) in FIGURES.items()]
    return [
        {
            "name": name,
            "small": small[key],
            "large": large[key],
            "ratio": large[key] / small[key],
            "target": most and f"{most:g}{unit} or less",
            "met": most and measured <= most,
        }
        for name, key, measured, most, unit in [
            *rows,
            ("MB of memory", "memory_mb", large["memory_mb"], MOST_MB, " MB"),
        ]
    ]


def bench_scale(json_path: Path | None, seed: int) -> None:
    require_writable(json_path, "--json", ".json")
    results = {}
    for kind in ("scalar", "point"):
        print(f"Flying both fields with a {kind} sensor ...", file=sys.stderr)
        # The first run compiles whatever is not yet in the cache, which would count as its memory.
        jobs = [partial(fly, side, kind, seed) for side in (15, *SIDES)]
        _, small, large = run_jobs(jobs, jobs=1, fresh=True)
        results[kind] = targets(small, large)
        print(f"{kind + ' sensor; cells':<30}{small['cells']:>10,}{large['cells']:>11,}{'ratio':>7}  target")
        for row in results[kind]:
            verdict = f"  {row['target']:<16}{'met' if row['met'] else 'MISSED'}" if row["target"] else ""
            print(f"{row['name']:<30}{row['small']:>10.2f}{row['large']:>11.2f}{row['ratio']:>7.2f}{verdict}")
    if json_path:
        write_json(json_path, {"seed": seed, "targets": results}, indent=1)
