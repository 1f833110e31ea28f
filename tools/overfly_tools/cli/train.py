"""The `train` commands. Each imports its work when it runs, so that help is instant."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

app = typer.Typer(help="Train a learned planner.", rich_markup_mode=None)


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
    resume: Annotated[bool, Option("--resume", help="Carry on from the last checkpoint.")] = False,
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
