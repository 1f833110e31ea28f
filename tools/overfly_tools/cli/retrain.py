"""`overfly retrain`. It imports its work when it runs, so that help is instant."""

import math
import shlex
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from overfly.errors import InputError, OverflyError
from overfly.text import printable
from overfly_tools.cli.options import ExactSteps

if TYPE_CHECKING:
    from overfly_export.learning.retrain import Retrained

USUAL_MINUTES = 3.0


def retrain(
    flights: Annotated[list[Path], Argument(metavar="FLIGHT...", help="Flight folders with labels.")],
    out: Annotated[Path, Option(metavar="NEW.onnx", help="It must not exist. Its manifest goes beside it.")],
    model: Annotated[
        Path | None, Option(metavar="OLD.onnx", help="By default, the one that the last flight flew with.")
    ] = None,
    minutes: Annotated[
        float | None, Option(metavar="N", min=0.01, max=10_080, help="For the whole command. By default, 3.")
    ] = None,
    steps: ExactSteps = None,
    earlier: Annotated[
        bool, Option(help="Learn again from the flights that the old model learned from.")
    ] = True,
    pseudo: Annotated[bool, Option("--pseudo", help="Add pseudo-labels from the map.")] = False,
    seed: Annotated[int, Option(metavar="N", min=0, max=2**31 - 2, help="Of the crops.")] = 0,
    jobs: Annotated[
        int | None, Option(metavar="N", min=1, max=256, help="Threads. By default, up to 8.")
    ] = None,
) -> None:
    """Train a new segmenter on flights' labels, and compare it with the old one."""
    began_s = time.monotonic()
    if minutes and steps:
        raise InputError("--minutes and --steps both set the length of the run; give one of them")
    if math.isnan(minutes or 0):
        raise InputError("nan is no amount; give --minutes a number")
    from overfly_tools.cli.segmenters import start_torch

    start_torch(jobs)
    from overfly.flight.remap import maps_folder, remap
    from overfly_export.learning import retrain as work
    from overfly_tools.cli.terminal import announcing_compilation

    def say(line: str) -> None:
        print(printable(line), file=sys.stderr)

    words = ["overfly", "retrain", *map(str, flights)]
    for name, value in {"model": model, "out": out, "minutes": minutes, "steps": steps, "seed": seed}.items():
        words += [] if value is None else [f"--{name}", str(value)]
    command = shlex.join(words + ["--no-earlier"] * (not earlier) + ["--pseudo"] * pseudo)
    request = work.Request(
        tuple(flights), out, model, minutes or USUAL_MINUTES, steps, seed, earlier, pseudo, command
    )
    with announcing_compilation():
        result = work.retrain(request, say, began_s)
        for line in (*verdict(result), f"Wrote {out} and its manifest. {result.old} is as it was."):
            print(printable(line), flush=True)
        try:
            remap(list(result.trained), out, list(result.trained.values()))
        except OverflyError as error:
            raise OverflyError(f"{out} is ready to fly, but without maps: {error}") from error
    print(printable(f"Wrote {maps_folder(out)}, where its next labels flight starts from."))


def verdict(result: "Retrained") -> list[str]:
    from overfly_export.learning.comparison import FEW_LABELS

    lines = []
    for one in result.comparisons:
        where = f"{'Earlier' if one.earlier else 'Here'} ({one.place})"
        if not one.labels:
            lines.append(f"{where}: not compared, since no label lies on the ground held back.")
            continue
        few = " (few, so small differences are chance)" if one.labels < FEW_LABELS else ""
        lines += [f"{where}, on {one.labels:,} held-back labels{few}:", f"  {'IoU':<16}   old    new"]
        rows = [*((name, one.old[name], one.new[name]) for name in one.old), ("mean", *one.mious)]
        lines += [f"  {name:<16} {old:.3f}  {new:.3f}" for name, old, new in rows]
    for one in result.comparisons:
        where = f"on the earlier site {one.place}" if one.earlier else "here"
        if one.worse:
            lines.append(f"The new model is WORSE {where}. Keep flying {result.old} there, or label more.")
        elif one.labels:
            lines.append(
                f"The new model is {'better' if one.mious[1] > one.mious[0] else 'no different'} {where}."
            )
    return lines
