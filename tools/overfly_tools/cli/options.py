"""The options that several commands take, and that mean the same in each."""

from pathlib import Path
from typing import Annotated

from typer import Option

Jobs = Annotated[int | None, Option(metavar="N", min=1, help="Cores to use. By default, all.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster instead.")]
Json = Annotated[Path | None, Option(metavar="FILE", help="Also write every figure here.")]
BenchSeed = Annotated[
    int, Option(metavar="N", min=0, max=2**31 - 1, help="The same seed gives the same missions.")
]
ExactSteps = Annotated[
    int | None, Option(metavar="N", min=1, help="Instead of --minutes, for a run that repeats exactly.")
]
