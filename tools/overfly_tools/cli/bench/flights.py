"""The benchmarks of whole flights: against a lawnmower, and against the clock."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from overfly_tools.bench.files import require_writable, write_json
from overfly_tools.cli.options import BenchSeed, Jobs, Json, Scheduler


def survey(
    rasters: Annotated[
        list[Path] | None,
        Argument(metavar="[RASTER]...", help="By default, a generated field of each style."),
    ] = None,
    planners: Annotated[
        list[str] | None,
        Option(
            "--planner", metavar="NAME", help="Also fly this one, and compare it with route; may be repeated."
        ),
    ] = None,
    bound: Annotated[
        bool, Option("--bound", help="Also fly with the truth known, to see what is left.")
    ] = False,
    json: Json = None,
    seed: BenchSeed = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Race a lawnmower in the standard set-up."""
    from overfly_tools.bench.survey import bench_survey

    bench_survey(rasters or [], planners or [], json, seed, jobs, scheduler, bound)


def regimes(
    only: Annotated[list[str] | None, Option(metavar="NAME", help="Such as wind; may be repeated.")] = None,
    fields: Annotated[int, Option(metavar="N", min=1, max=100, help="To fly in each regime.")] = 6,
    json: Json = None,
    plot: Annotated[Path | None, Option(metavar="FILE.svg", help="Draw every flight here.")] = None,
    seed: BenchSeed = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Race a lawnmower and a sparse sample on other sizes, bands, batteries and sensors."""
    require_writable(json, "--json", ".json")
    require_writable(plot, "--plot", ".svg")
    from overfly_tools.bench.regimes import RIVALS, bench_regimes
    from overfly_tools.bench.regimes_plot import regimes_svg

    def show(name: str, regime: dict[str, Any]) -> None:
        least = min(one["share"] for one in regime["flights"])
        figures = (
            f"{regime[rival]:5.2f}x {rival} (worst {min(one[rival] for one in regime['flights']):5.2f})"
            for rival in RIVALS
        )
        print(f"{name:<22}", *figures, f"to {least:.0%} or more", sep="  ", flush=True)

    results = bench_regimes(only or [], fields, seed, jobs, scheduler, show)
    if json:
        write_json(json, {"seed": seed, "regimes": results}, indent=1)
    if plot:
        plot.write_text(regimes_svg(results), encoding="utf-8")


def scale(json: Json = None, seed: BenchSeed = 0) -> None:
    """Fly 10,000 cells and 1,000,000, and compare the cost."""
    from overfly_tools.bench.scale import bench_scale

    bench_scale(json, seed)


def speed(
    only: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="commands, flights, loop, slow, compile or learning; may be repeated."),
    ] = None,
    json: Json = None,
) -> None:
    """Time the commands and the flight loop, each beside its target."""
    require_writable(json, "--json", ".json")
    from overfly_tools.bench.speed import bench_speed

    results = bench_speed(only or [])
    if json:
        write_json(json, {"targets": results}, indent=1)


def board(
    mission: Annotated[
        Path | None, Argument(metavar="[MISSION]", help="By default, a 640×512 thermal camera over 4 ha.")
    ] = None,
    minutes: Annotated[
        float, Option(metavar="N", min=0.01, max=1440, help="A board takes some minutes to heat up.")
    ] = 10.0,
    json: Json = None,
) -> None:
    """Time the flight loop here, and say which frame rate it can hold."""
    require_writable(json, "--json", ".json")
    from overfly_tools.bench.board import bench_board

    results = bench_board(mission, minutes)
    if json:
        write_json(json, results)
