"""The `train` commands. Each imports its work when it runs, so that help is instant."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from overfly_tools.cli.options import ExactSteps, Jobs, Scheduler

app = typer.Typer(help="Train a learned planner, or a segmenter.", rich_markup_mode=None)

Resume = Annotated[bool, Option("--resume", help="Carry on from the last checkpoint.")]
Rounds = Annotated[int | None, Option(metavar="N", help="0 leaves the stage out.")]
Steps = Annotated[int | None, Option(metavar="N", help="Of each game, in a round.")]


@app.command("guided", help="Train the tree search's network: imitation, PPO, then self-play.")
@app.command("policy", help="Train the policy's network: imitation, then PPO.")
def network(
    context: typer.Context,
    out: Annotated[
        Path | None,
        Option(metavar="FILE.json", help="The model's manifest. By default, named after the planner."),
    ] = None,
    seed: Annotated[
        int, Option(metavar="N", min=0, max=2**31 - 1, help="The same seed gives the same model.")
    ] = 0,
    games: Annotated[
        list[str] | None,
        Option("--game", metavar="NAME", help="Such as ch4, ch5 or survey; may be repeated."),
    ] = None,
    start: Annotated[
        str | None,
        Option(metavar="MODEL.json", help="Begin from this model; or policy or guided, as shipped."),
    ] = None,
    imitation_rounds: Rounds = None,
    imitation_steps: Steps = None,
    ppo_rounds: Rounds = None,
    ppo_steps: Steps = None,
    selfplay_rounds: Annotated[int | None, Option(metavar="N", help="For guided only.")] = None,
    selfplay_steps: Steps = None,
    history: Annotated[bool | None, Option(help="Show the network its earlier steps.")] = None,
    pooling: Annotated[bool | None, Option(help="Global pooling in the encoder.")] = None,
    depth: Annotated[int | None, Option(metavar="N", help="The encoder's residual blocks.")] = None,
    width: Annotated[int | None, Option(metavar="N", help="Of the hidden layers.")] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Any setting, such as ppo.rate=0.001.")
    ] = None,
    resume: Resume = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    from overfly_tools.cli import networks

    named = {
        "imitation.rounds": imitation_rounds,
        "imitation.steps": imitation_steps,
        "ppo.rounds": ppo_rounds,
        "ppo.steps": ppo_steps,
        "selfplay.rounds": selfplay_rounds,
        "selfplay.steps": selfplay_steps,
        "shape.history": history,
        "shape.pooling": pooling,
        "shape.depth": depth,
        "shape.width": width,
    }
    planner, changes = str(context.info_name), networks.changes_of(assignments or [], named)
    out = out or Path(f"{planner}.json")
    networks.train(
        planner, out, seed, games or [], start, changes, resume=resume, jobs=jobs, scheduler=scheduler
    )


def export(
    checkpoint: Annotated[Path, Argument(metavar="CHECKPOINT", help="A run's FILE.checkpoint.npz.")],
    out: Annotated[Path, Option(metavar="FILE.json", help="The model's manifest.")],
) -> None:
    """Write the best network of a run, finished or not, as an ONNX model."""
    from overfly_tools.cli import networks

    networks.export(checkpoint, out)


@app.command()
def laip(
    out: Annotated[Path, Option(metavar="FILE.json", help="The model's manifest.")] = Path("laip.json"),
    version: Annotated[str, Option(metavar="NAME", help="mended, or paper.")] = "mended",
    seed: Annotated[
        int, Option(metavar="N", min=0, max=2**31 - 1, help="The same seed gives the same table.")
    ] = 0,
    rounds: Annotated[int, Option(metavar="N", min=1, max=100_000, help="Of 16 tasks each.")] = 100,
    off_path_reward: Annotated[
        int, Option(metavar="R", min=-1000, max=1000, help="For disease found off the lawnmower's path.")
    ] = 30,
    resume: Resume = False,
) -> None:
    """Learn a table by Q-learning, from one outbreak."""
    from overfly_export.laip.teacher import Course
    from overfly_export.laip.train import Marks, train
    from overfly_export.run import curve_path
    from overfly_tools.cli.terminal import announcing_compilation

    def said(marks: Marks) -> str:
        return f"reward {marks[0]:.0f}, found {marks[1]:.3f}"

    def show(done: int, marks: Marks) -> None:
        if done % max(rounds // 20, 1) == 0:
            print(f"round {done} of {rounds}: {said(marks)}", file=sys.stderr)

    with announcing_compilation():
        curve = train(Course(version, seed, rounds, off_path_reward), out, resume=resume, on_round=show)
    print(f"Untrained: {said(curve[0])}. Trained: {said(max(curve[1:]))}.")
    print(f"Wrote {out}, its weights, and the learning curve {curve_path(out)}.")


@app.command()
def segmenter(
    worlds: Annotated[
        list[str],
        Argument(
            metavar="WORLD...", help="A world folder, a folder of images/ and masks/, or crops:FIRST-LAST."
        ),
    ],
    out: Annotated[Path, Option(metavar="MODEL.onnx", help="Its manifest is written beside it.")],
    minutes: Annotated[
        float | None, Option(metavar="N", min=0.01, max=10_080, help="For the whole command. By default, 10.")
    ] = None,
    steps: ExactSteps = None,
    classes: Annotated[
        str | None, Option(metavar="A,B,...", help="The masks' classes from 0, or a file of one a line.")
    ] = None,
    metres_per_pixel: Annotated[
        float | None, Option(metavar="M", min=0.001, max=100, help="Of a folder of images.")
    ] = None,
    mission: Annotated[
        Path | None, Option(metavar="FILE", help="Train for this mission's camera and heights.")
    ] = None,
    network: Annotated[
        str | None, Option(metavar="NAME", help="small (the default), erfnet or unet.")
    ] = None,
    ensemble: Annotated[
        int | None, Option(metavar="N", min=1, max=16, help="This many networks, which share the time.")
    ] = None,
    placement: Annotated[
        str | None, Option(metavar="NAME", help="Of ERFNet's dropout: all, standard, center or classifier.")
    ] = None,
    dropout: Annotated[float | None, Option(metavar="P", min=0.01, max=0.9, help="By default, 0.5.")] = None,
    passes: Annotated[
        int | None, Option(metavar="N", min=1, max=50, help="With dropout: 20, or 1 in an ensemble.")
    ] = None,
    start: Annotated[
        Path | None, Option(metavar="MODEL.onnx", help="Begin from this model; or weeds, as shipped.")
    ] = None,
    int8: Annotated[
        bool | None, Option(help="By default, int8 is used if it is as accurate, and faster here.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", min=0, max=2**31 - 1, help="Of the weights and the crops.")] = 0,
    resume: Resume = False,
    jobs: Jobs = None,
) -> None:
    """Train a segmentation network on labelled pictures, calibrate it, and export it."""
    from overfly_tools.cli import segmenters

    shape = {
        "network": network,
        "members": ensemble,
        "placement": placement,
        "dropout": dropout,
        "passes": passes,
    }
    segmenters.train(
        out,
        {name: value for name, value in shape.items() if value is not None},
        resume=resume,
        jobs=jobs,
        worlds=tuple(worlds),
        classes=classes,
        metres_per_pixel=metres_per_pixel,
        mission=mission,
        start=start,
        minutes=minutes,
        steps=steps,
        int8=int8,
        seed=seed,
    )
