"""The benchmarks that fly planners on the papers' own tasks."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from overfly_tools.bench.files import require_svg, require_writable, write_json
from overfly_tools.cli.options import BenchSeed, Jobs, Json, Scheduler
from overfly_tools.cli.progress import progress_bar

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
Curves = Annotated[Path | None, Option(metavar="FILE.svg", help="Draw uncertainty against budget here.")]


def ch4(
    fields: Annotated[
        Path | None, Option(metavar="FILE.npz", help="Fly its `split` array, not generated fields.")
    ] = None,
    planners: Planners = None,
    rewards: Rewards = None,
    missions: Missions = None,
    seed: BenchSeed = 0,
    json: Json = None,
    curves: Curves = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Thesis chapter 4: a camera at two heights."""
    _campaign(
        "ch4", planners, rewards, json, curves, jobs, scheduler, missions=missions, seed=seed, fields=fields
    )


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
    seed: BenchSeed = 0,
    json: Json = None,
    curves: Curves = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Thesis chapter 5: continuous and discrete maps."""
    chosen = {"scenarios": scenarios or (), "worlds": worlds or (), "interesting": interesting or ()}
    _campaign("ch5", planners, rewards, json, curves, jobs, scheduler, missions=missions, seed=seed, **chosen)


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
    seed: BenchSeed = 0,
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
    seed: BenchSeed = 0,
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
    require_svg(curves)

    from overfly_tools.bench import show
    from overfly_tools.bench.campaign import define, run_campaign

    benchmark = define(name, **options)
    with progress_bar("flying") as on_progress:
        results = run_campaign(
            benchmark, planners or (), rewards or (), jobs=jobs, scheduler=scheduler, on_progress=on_progress
        )
    if json:
        write_json(json, results)
    if curves:
        curves.write_text(show.curves_svg(benchmark, results), encoding="utf-8")
    print(show.table(benchmark, results))
