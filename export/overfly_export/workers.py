"""Runs the jobs of training, or of a benchmark, on this machine's cores, or on a Dask cluster.

A job carries its seed and all of its data, so its result does not depend on where it runs, and a job whose
worker is lost can simply be run again. This module imports nothing heavy: a child process inherits its
parent's peak memory, which the survey benchmark measures.
"""

import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from overfly.errors import InputError, OverflyError
from overfly.extras import require_extra

Result = TypeVar("Result")
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]  # results in order, like `map`

CONNECT_S = 5

_one_at_a_time = threading.Lock()  # a Dask worker's threads would share caches and the clock of CPU time


@contextmanager
def open_workers(
    jobs: int | None = None, scheduler: str | None = None, *, fresh: bool = False
) -> Iterator[Map]:
    """Gives a `map` whose workers last as long as the context. With `fresh`, each job has a new process."""
    call = _in_fresh_process if fresh else _on_one_thread
    with _pool(jobs, scheduler, fresh) as run:
        yield lambda function, items: run(call, [partial(function, item) for item in items])


@contextmanager
def _pool(jobs: int | None, scheduler: str | None, fresh: bool) -> Iterator[Map]:
    if scheduler is not None:
        if jobs:
            raise InputError("--jobs counts this machine's cores; leave it out with --scheduler")
        with _cluster(scheduler) as run:
            yield run
        return
    jobs = jobs or usable_cores()
    if fresh:
        with ThreadPoolExecutor(jobs) as threads, _stopping_children():
            yield threads.map
    elif jobs == 1:
        yield map
    else:
        with _processes(jobs) as pool, _stopping_children():
            # Not `map`, which cancels: before Python 3.12, a pool ended after that prints a traceback.
            yield lambda call, work: (future.result() for future in [pool.submit(call, job) for job in work])


def do(job: Callable[[], Result]) -> Result:
    """For mapping over jobs that need no argument."""
    return job()


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _on_one_thread(job: Callable[[], Result]) -> Result:
    import numpy  # noqa: F401  (only a library that is loaded can be limited)

    with _one_at_a_time, threadpool_limits(1):
        return job()


def _in_fresh_process(job: Callable[[], Result]) -> Result:
    multiprocessing.current_process().daemon = False  # as a Dask worker is, and a daemon may have no children
    with _processes(1) as pool:
        return pool.submit(_on_one_thread, job).result()


def _follow_parent() -> None:
    """Ctrl-C reaches the whole process group; only the parent acts on it. If that is killed, this ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _processes(count: int) -> Iterator[ProcessPoolExecutor]:
    try:
        with ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _follow_parent) as pool:
            yield pool
    except BrokenProcessPool:
        raise OverflyError(
            "a worker process died; if memory ran out, lower --jobs, and in a script, "
            'put the call under `if __name__ == "__main__":`'
        ) from None


@contextmanager
def _stopping_children() -> Iterator[None]:
    """On a failure or Ctrl-C, ends the processes started since, rather than wait for their jobs."""
    earlier = set(multiprocessing.active_children())
    try:
        yield
    except BaseException:
        for child in set(multiprocessing.active_children()) - earlier:
            child.terminate()
        raise


@contextmanager
def _cluster(address: str) -> Iterator[Map]:
    require_extra("cluster", "--scheduler")
    import distributed

    def run(call: Callable[[Any], Any], work: Iterable[Any]) -> Iterator[Any]:
        if not client.nthreads():
            print(f"Waiting for a worker to join {address} ...", file=sys.stderr)
        try:
            for future in client.map(call, work, pure=False):
                yield future.result()
        except distributed.KilledWorker:
            raise OverflyError("one job killed every worker that tried it; see the workers' logs") from None
        except (distributed.CancelledError, distributed.comm.CommClosedError):
            raise OverflyError(f"lost the scheduler at {address}; restart it, and run again") from None
        except ModuleNotFoundError as error:
            raise OverflyError(f"a worker has no module {error.name}; install it on every worker") from None

    with _connect(distributed, address) as client:
        yield run


def _connect(distributed: Any, address: str) -> Any:
    for name in ("distributed", "distributed.client"):  # they log each failure that is raised below
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        distributed.comm.get_address_host_port(address)  # a client that fails on its address hangs at exit
        return distributed.Client(address, timeout=CONNECT_S, set_as_default=False)
    except (ValueError, TypeError):
        raise InputError(f"{address!r} is not a scheduler's address; give tcp://HOST:PORT") from None
    except OSError:
        raise OverflyError(
            f"cannot reach a Dask scheduler at {address}; run `dask scheduler`, or check the address"
        ) from None
