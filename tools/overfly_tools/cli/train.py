"""The `train` commands. Each imports its work when it runs, so that help is instant."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from overfly_tools.cli.bench import Jobs, Scheduler

app = typer.Typer(help="Train a learned planner.", rich_markup_mode=None)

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
    from overfly_tools.cli.terminal import announcing_compilation

    def said(marks: Marks) -> str:
        return f"reward {marks[0]:.0f}, found {marks[1]:.3f}"

    def show(done: int, marks: Marks) -> None:
        if done % max(rounds // 20, 1) == 0:
            print(f"round {done} of {rounds}: {said(marks)}", file=sys.stderr)

    with announcing_compilation():
        curve = train(Course(version, seed, rounds, off_path_reward), out, resume=resume, on_round=show)
    print(f"Untrained: {said(curve[0])}. Trained: {said(max(curve[1:]))}.")
    print(f"Wrote {out}, its weights, and the learning curve {out.with_suffix('.curve.csv')}.")
