"""The benchmarks that train networks, and so need the train extra."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from overfly.extras import require_extra
from overfly_tools.bench.files import require_svg, require_writable
from overfly_tools.cli.options import BenchSeed, Jobs, Json, Scheduler
from overfly_tools.cli.progress import progress_bar


def ablation(
    missions: Annotated[int, Option(metavar="N", min=1, max=10_000, help="Fields that each row flies.")] = 24,
    rounds: Annotated[int, Option(metavar="N", min=1, max=10_000, help="Of each variant's self-play.")] = 10,
    steps: Annotated[int, Option(metavar="N", min=1, max=20_000, help="In each round.")] = 1000,
    seed: BenchSeed = 0,
    json: Json = None,
    resume: Annotated[bool, Option("--resume", help="Keep the variants that --json already holds.")] = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Thesis chapter 4: train guided without each of its parts."""
    require_writable(json, "--json", ".json")
    require_extra("train", "this benchmark")
    from overfly_tools.bench.ablation import Effort, bench_ablation, table

    effort = Effort(missions, rounds, steps, seed)
    with progress_bar("training") as shown:
        results = bench_ablation(
            effort, json, resume=resume, jobs=jobs, scheduler=scheduler, on_progress=shown
        )
    print(table(results))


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
    seed: BenchSeed = 0,
    json: Json = None,
    resume: Annotated[bool, Option("--resume", help="Keep the trainings that --json already holds.")] = False,
    jobs: Jobs = None,
) -> None:
    """Thesis chapter 6: the segmentation networks, given the same time to learn."""
    require_writable(json, "--json", ".json")
    require_extra("train", "this benchmark")
    from overfly_tools.bench import segmentation as bench
    from overfly_tools.bench.segmentation_trial import Setup

    unseen = tuple(test or (() if scenes else bench.GENERATED_TEST))
    setup = Setup(tuple(scenes or bench.GENERATED), unseen, minutes, tiles, passes, seed)
    with progress_bar("training") as shown:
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
    seed: BenchSeed = 0,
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
    require_writable(json, "--json", ".json")
    require_svg(curves)
    require_extra("train", "this benchmark")
    from overfly_tools.bench import learning_figures as figures
    from overfly_tools.bench.learning import bench_learning, methods_of
    from overfly_tools.bench.learning_ground import Setup
    from overfly_tools.bench.learning_trial import Method

    base = Method(objective=objective, stream=stream, remap=remap, labels=labels, rule=rule, pseudo=pseudo)
    methods = methods_of(study, planners or (), base)
    with progress_bar("learning") as shown:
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
