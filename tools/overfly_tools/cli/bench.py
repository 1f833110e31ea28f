"""The `bench` commands. Each imports its work when it runs, so that help is instant."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from overfly.errors import InputError
from overfly_tools.bench.files import require_writable, write_json

app = typer.Typer(help="Measure overfly against its targets, and against the papers.", rich_markup_mode=None)

Planners = Annotated[
    list[str] | None,
    Option("--planner", metavar="NAME", help="A name, a .py file or policy=MODEL.json; may be repeated."),
]
Rewards = Annotated[
    list[str] | None, Option("--reward", metavar="NAME", help="agnostic or specific; may be repeated.")
]
Missions = Annotated[
    int | None, Option(metavar="N", min=1, max=10_000, help="How many each planner flies in each scenario.")
]
Seed = Annotated[
    int, Option(metavar="N", min=0, max=2**31 - 1, help="The same seed gives the same missions.")
]
Json = Annotated[Path | None, Option(metavar="FILE", help="Also write every figure here.")]
Curves = Annotated[Path | None, Option(metavar="FILE.svg", help="Draw uncertainty against budget here.")]
Jobs = Annotated[int | None, Option(metavar="N", min=1, help="Cores to use. By default, all.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster instead.")]


@app.command()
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
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Race a lawnmower in the standard set-up."""
    from overfly_tools.bench.survey import bench_survey

    bench_survey(rasters or [], planners or [], json, seed, jobs, scheduler, bound)


@app.command()
def regimes(
    only: Annotated[list[str] | None, Option(metavar="NAME", help="Such as wind; may be repeated.")] = None,
    fields: Annotated[int, Option(metavar="N", min=1, max=100, help="To fly in each regime.")] = 6,
    json: Json = None,
    plot: Annotated[Path | None, Option(metavar="FILE.svg", help="Draw every flight here.")] = None,
    seed: Seed = 0,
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


@app.command()
def scale(json: Json = None, seed: Seed = 0) -> None:
    """Fly 10,000 cells and 1,000,000, and compare the cost."""
    from overfly_tools.bench.scale import bench_scale

    bench_scale(json, seed)


@app.command()
def speed(
    only: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="commands, flights, loop, slow or compile; may be repeated."),
    ] = None,
    json: Json = None,
) -> None:
    """Time the commands and the flight loop, each beside its target."""
    require_writable(json, "--json", ".json")
    from overfly_tools.bench.speed import bench_speed

    results = bench_speed(only or [])
    if json:
        write_json(json, {"targets": results}, indent=1)


@app.command()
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


@app.command()
def ch4(
    fields: Annotated[
        Path | None, Option(metavar="FILE.npz", help="Fly its `split` array, not generated fields.")
    ] = None,
    planners: Planners = None,
    rewards: Rewards = None,
    missions: Missions = None,
    seed: Seed = 0,
    json: Json = None,
    curves: Curves = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Thesis chapter 4: a camera at two heights."""
    _campaign(
        "ch4", planners, rewards, json, curves, jobs, scheduler, missions=missions, seed=seed, fields=fields
    )


@app.command()
def ch5(
    scenarios: Annotated[
        list[str] | None,
        Option(
            "--scenario",
            metavar="NAME",
            help="Such as continuous-static or discrete-varying; may be repeated.",
        ),
    ] = None,
    worlds: Annotated[
        list[Path] | None,
        Option("--world", metavar="PATH", help="Real data: a GeoTIFF or a label folder; may be repeated."),
    ] = None,
    interesting: Annotated[
        list[str] | None,
        Option(metavar="CLASS", help="Of a label folder; may be repeated. By default, its last class."),
    ] = None,
    planners: Planners = None,
    rewards: Rewards = None,
    missions: Missions = None,
    seed: Seed = 0,
    json: Json = None,
    curves: Curves = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Thesis chapter 5: continuous and discrete maps."""
    chosen = {"scenarios": scenarios or (), "worlds": worlds or (), "interesting": interesting or ()}
    _campaign("ch5", planners, rewards, json, curves, jobs, scheduler, missions=missions, seed=seed, **chosen)


@app.command()
def catnipp(
    fields: Annotated[
        Path | None,
        Option(metavar="FILE.npz", help="Fly its `fields` array, and show its published results."),
    ] = None,
    budgets: Annotated[
        list[float] | None,
        Option("--budget", metavar="LENGTH", help="May be repeated. By default, 6, 8, 10 and 12."),
    ] = None,
    planners: Planners = None,
    rewards: Rewards = None,
    missions: Missions = None,
    seed: Seed = 0,
    json: Json = None,
    curves: Curves = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """CAtNIPP's benchmark: corner to corner on a budget."""
    chosen = {"fields": fields, "budgets": budgets or ()}
    _campaign(
        "catnipp", planners, rewards, json, curves, jobs, scheduler, missions=missions, seed=seed, **chosen
    )


@app.command()
def laip(
    fields: Annotated[
        Path | None, Option(metavar="FILE.npz", help="Fly its `fields` array, not generated fields.")
    ] = None,
    budgets: Annotated[
        list[int] | None,
        Option("--budget", metavar="STEPS", help="May be repeated. By default, 240, 360, 510 and 960."),
    ] = None,
    model: Annotated[
        Path | None, Option(metavar="FILE.json", help="The table that laip flies, not the one that ships.")
    ] = None,
    planners: Planners = None,
    missions: Missions = None,
    seed: Seed = 0,
    json: Json = None,
    curves: Annotated[
        Path | None, Option(metavar="FILE.svg", help="Draw the share found against steps here.")
    ] = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """The LAIP paper: find diseased cells in few steps."""
    chosen = {"fields": fields, "budgets": budgets or (), "model": model}
    _campaign("laip", planners, None, json, curves, jobs, scheduler, missions=missions, seed=seed, **chosen)


@app.command()
def ablation(
    missions: Annotated[int, Option(metavar="N", min=1, max=10_000, help="Fields that each row flies.")] = 24,
    rounds: Annotated[int, Option(metavar="N", min=1, max=10_000, help="Of each variant's self-play.")] = 10,
    steps: Annotated[int, Option(metavar="N", min=1, max=20_000, help="In each round.")] = 1000,
    seed: Seed = 0,
    json: Json = None,
    resume: Annotated[bool, Option("--resume", help="Keep the variants that --json already holds.")] = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Thesis chapter 4: train guided without each of its parts."""
    from overfly_tools.cli.networks import require_extra

    require_writable(json, "--json", ".json")
    require_extra()
    from overfly_tools.bench.ablation import Effort, bench_ablation, table

    effort = Effort(missions, rounds, steps, seed)
    with _progress("training") as shown:
        results = bench_ablation(
            effort, json, resume=resume, jobs=jobs, scheduler=scheduler, on_progress=shown
        )
    print(table(results))


@app.command()
def segmentation(
    scenes: Annotated[
        list[str] | None, Argument(metavar="[WORLD]...", help="To train on. By default, generated crops.")
    ] = None,
    test: Annotated[
        list[str] | None,
        Option(metavar="WORLD", help="May be repeated. Without it, each scene is split by area."),
    ] = None,
    minutes: Annotated[
        float, Option(metavar="N", min=0.001, max=1440, help="Of CPU time, to train each network.")
    ] = 1.0,
    studies: Annotated[
        list[str] | None,
        Option(
            "--study", metavar="NAME", help="networks, passes, placement, ensemble or all; may be repeated."
        ),
    ] = None,
    passes: Annotated[int, Option(metavar="N", min=2, max=50, help="The most, with dropout.")] = 20,
    rates: Annotated[
        list[float] | None,
        Option("--dropout", metavar="P", min=0.01, max=0.9, help="For placement: 0.5; may be repeated."),
    ] = None,
    members: Annotated[int, Option(metavar="N", min=2, max=16, help="Of the largest ensemble.")] = 4,
    tiles: Annotated[int, Option(metavar="N", min=1, max=1000, help="To test on, at each resolution.")] = 16,
    seed: Seed = 0,
    json: Json = None,
    resume: Annotated[bool, Option("--resume", help="Keep the trainings that --json already holds.")] = False,
    jobs: Jobs = None,
) -> None:
    """Thesis chapter 6: the segmentation networks, given the same time to learn."""
    from overfly_tools.cli.networks import require_extra

    require_writable(json, "--json", ".json")
    require_extra()
    from overfly_tools.bench import segmentation as bench
    from overfly_tools.bench.segmentation_trial import Setup

    unseen = tuple(test or (() if scenes else bench.GENERATED_TEST))
    setup = Setup(tuple(scenes or bench.GENERATED), unseen, minutes, tiles, passes, seed)
    with _progress("training") as shown:
        results = bench.bench_segmentation(
            setup,
            studies or bench.USUAL_STUDIES,
            rates or [0.5],
            members,
            json,
            resume=resume,
            jobs=jobs,
            on_progress=shown,
        )
    print(bench.table(results))


@app.command()
def learning(
    world: Annotated[str, Argument(metavar="WORLD", help="To fly over: a world folder, or such as crops:1.")],
    test: Annotated[
        str | None, Option(metavar="WORLD", help="Ground to test on. Without it, WORLD is split by area.")
    ] = None,
    planners: Annotated[
        list[str] | None,
        Option(
            "--planner", metavar="NAME", help="May be repeated. By default, coverage, frontier and route."
        ),
    ] = None,
    study: Annotated[
        str,
        Option(
            metavar="NAME",
            help="planners, objectives, mapping, selection, budgets, pseudo, self-supervised or labels.",
        ),
    ] = "planners",
    seeds: Annotated[int, Option(metavar="N", min=1, max=1000, help="How many, counting from --seed.")] = 3,
    seed: Seed = 0,
    objective: Annotated[str, Option(metavar="NAME", help="entropy, uncertainty or novelty.")] = "entropy",
    stream: Annotated[bool, Option(help="Map the frames between waypoints too.")] = True,
    remap: Annotated[bool, Option(help="Recompute the map after each retraining.")] = True,
    labels: Annotated[
        str, Option(metavar="BUDGET", help="dense, none, a share of pixels (0.5%) or clicks in all (500).")
    ] = "dense",
    rule: Annotated[str, Option(metavar="NAME", help="How a share of pixels is chosen.")] = "impurity",
    pseudo: Annotated[
        str | None, Option(metavar="RULE", help="Add pseudo-labels, chosen by such as balanced.")
    ] = None,
    flights: Annotated[int, Option(metavar="N", min=1, max=50, help="Each ends in a retraining.")] = 9,
    images: Annotated[int, Option(metavar="N", min=1, max=200, help="To label after each flight.")] = 8,
    steps: Annotated[int, Option(metavar="N", min=1, max=100_000, help="Of each retraining.")] = 600,
    tiles: Annotated[int, Option(metavar="N", min=1, max=5000, help="To test on.")] = 200,
    image_px: Annotated[
        int | None, Option(metavar="N", min=64, max=400, help="An image's side. By default, to suit WORLD.")
    ] = None,
    flight_s: Annotated[
        int | None, Option(metavar="N", min=1, max=7200, help="By default, time to cross WORLD four times.")
    ] = None,
    json: Json = None,
    curves: Annotated[
        Path | None, Option(metavar="FILE.svg", help="Draw mIoU against images, pixels and clicks here.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Keep the curves that --json already holds.")] = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Thesis chapters 6 and 7: fly, label, retrain, and fly again."""
    from overfly_tools.cli.networks import require_extra

    require_writable(json, "--json", ".json")
    _require_svg(curves)
    require_extra()
    from overfly_tools.bench import learning_figures as figures
    from overfly_tools.bench.learning import bench_learning, methods_of
    from overfly_tools.bench.learning_ground import Setup
    from overfly_tools.bench.learning_trial import Method

    base = Method(objective=objective, stream=stream, remap=remap, labels=labels, rule=rule, pseudo=pseudo)
    methods = methods_of(study, planners or (), base)
    with _progress("learning") as shown:
        results = bench_learning(
            Setup(world, test, flights, images, steps, tiles, image_px, flight_s),
            methods,
            range(seed, seed + seeds),
            json,
            resume=resume,
            jobs=jobs,
            scheduler=scheduler,
            on_progress=shown,
        )
    if curves:
        curves.write_text(figures.curves_svg(results), encoding="utf-8")
    print(figures.table(results))


def _require_svg(curves: Path | None) -> None:
    require_writable(curves, "--curves", ".svg")
    if curves and curves.suffix.lower() != ".svg":
        raise InputError(f"--curves draws an SVG picture; name it {curves.with_suffix('.svg')}")


def _campaign(
    name: str,
    planners: list[str] | None,
    rewards: list[str] | None,
    json: Path | None,
    curves: Path | None,
    jobs: int | None,
    scheduler: str | None,
    **options: Any,
) -> None:
    require_writable(json, "--json", ".json")
    _require_svg(curves)

    from overfly_tools.bench import show
    from overfly_tools.bench.campaign import define, run_campaign

    benchmark = define(name, **options)
    with _progress("flying") as on_progress:
        results = run_campaign(
            benchmark, planners or (), rewards or (), jobs=jobs, scheduler=scheduler, on_progress=on_progress
        )
    if json:
        write_json(json, results)
    if curves:
        curves.write_text(show.curves_svg(benchmark, results), encoding="utf-8")
    print(show.table(benchmark, results))


@contextmanager
def _progress(doing: str) -> Iterator[Callable[[int, int], None]]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(
        console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty(), refresh_per_second=1
    ) as bar:
        task = bar.add_task(doing, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
