"""The `bench` commands. Each imports its work when it runs, so that help is instant."""

import typer

from overfly_tools.cli.bench.flights import board, regimes, scale, speed, survey
from overfly_tools.cli.bench.networks import ablation, learning, segmentation
from overfly_tools.cli.bench.papers import catnipp, ch4, ch5, laip

app = typer.Typer(help="Measure overfly against its targets, and against the papers.", rich_markup_mode=None)
for command in (
    survey,
    regimes,
    scale,
    speed,
    board,
    ch4,
    ch5,
    catnipp,
    laip,
    ablation,
    segmentation,
    learning,
):
    app.command()(command)
