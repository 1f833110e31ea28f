"""Runs a benchmark's jobs, all of which are known beforehand."""

import resource
import sys
from collections.abc import Callable, Iterator, Sequence

from overfly_export.workers import Result, do, open_workers, usable_cores


def run_jobs(
    work: Sequence[Callable[[], Result]],
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    fresh: bool = False,
) -> Iterator[Result]:
    """The results in order. With `fresh`, each job has a process to itself."""
    if scheduler is None:
        jobs = max(1, min(jobs or usable_cores(), len(work)))
    with open_workers(jobs, scheduler, fresh=fresh) as run:
        yield from run(do, work)


def peak_memory_mb() -> float:
    """Of this process. Only in a `fresh` one is that a job's own."""
    unit_bytes = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit_bytes / 1e6
