"""What a flight shows while it flies and when it has landed. Results go to stdout, and the rest to stderr."""

import os
import signal
import sys
import webbrowser
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from numba.core import event

from overfly.flight.outcome import Progress
from overfly.flight.preflight import Finding, Level
from overfly_tools.report import words

if TYPE_CHECKING:
    from overfly.flight.sortie import Audience

LEVELS = {Level.OK: "ok", Level.WARNING: "warning", Level.WAIT: "waiting", Level.REFUSAL: "REFUSED"}


def duration(seconds: float) -> str:
    return (
        f"{seconds:.0f} s ({seconds / 60:.1f} min)"
        if seconds < 7200
        else f"{seconds:.0f} s ({seconds / 3600:.1f} h)"
    )


class _FirstCompilation(event.Listener):
    announced = False

    def on_start(self, _: event.Event) -> None:
        if not self.announced:
            self.announced = True
            print("Compiling for this machine, which is done only once ...", file=sys.stderr)

    def on_end(self, _: event.Event) -> None:
        pass


def announcing_compilation() -> Any:
    """A context in which the first kernel that is not in the cache says so."""
    return event.install_listener("numba:compile", _FirstCompilation())


class _CtrlC:
    """Holds the first Ctrl-C or SIGTERM until the flight loop is between steps. A second one is not held.

    Raised anywhere, it could leave the map half updated, or land inside the call into a kernel.
    """

    def __init__(self) -> None:
        self._usual: dict[int, Any] = {}
        self._pressed = False

    def take_here(self) -> None:
        if self._pressed:
            self._pressed = False
            raise KeyboardInterrupt
        if not self._usual:
            self._usual = {kind: signal.signal(kind, self._press) for kind in (signal.SIGINT, signal.SIGTERM)}

    def close(self) -> None:
        for kind, handler in self._usual.items():
            signal.signal(kind, handler)

    def _press(self, *_: object) -> None:
        self._pressed = True
        self.close()


def open_in_browser(address: str) -> None:
    """With no display, a text browser would take over the terminal."""
    if sys.platform == "darwin" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
        webbrowser.open(address)


def provider_line(provider: str) -> str:
    return f"network: runs on {provider}"


def preflight_list(findings: list[Finding]) -> str:
    return "\n".join(f"{LEVELS[found.level]:<8} {found.topic:<11} {found.text}" for found in findings)


@contextmanager
def flight_progress(budget_s: float, *, statuses: bool = False) -> Iterator["Audience"]:
    """A bar, on a terminal only. With `statuses`, the preflight list and what the pilot is told too."""
    from rich.console import Console
    from rich.progress import BarColumn, TextColumn
    from rich.progress import Progress as Bar

    from overfly.flight.sortie import Audience

    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TextColumn("{task.fields[detail]}")
    bar = Bar(*columns, console=console, transient=True, refresh_per_second=4)
    task, told = bar.add_task("starting", total=budget_s, detail=""), ""

    ctrl_c = _CtrlC()
    listed: list[str] = []

    def show(progress: Progress) -> None:
        nonlocal told
        ctrl_c.take_here()
        if statuses and progress.status not in ("", told, *listed):
            told = progress.status
            print(f"{words.clock(progress.flight_time_s):>6}  {told}", file=sys.stderr)
        detail = (
            f"{words.clock(progress.flight_time_s)} of {words.clock(budget_s)}, {progress.height_m:3.0f} m up"
        )
        bar.update(task, completed=progress.flight_time_s, description=f"{progress.state:<10}", detail=detail)

    def show_findings(findings: list[Finding]) -> None:
        listed.extend(found.text for found in findings)
        print(preflight_list(findings), file=sys.stderr)

    def show_provider(provider: str) -> None:
        print(provider_line(provider), file=sys.stderr)

    with announcing_compilation(), closing(ctrl_c), bar if console.is_terminal else nullcontext():
        yield Audience(show, show_findings if statuses else None, show_provider)


def print_result(summary: dict[str, Any]) -> None:
    print(f"Flew for {words.clock(summary['flight_time_s'])}: {summary['end_reason']}.")
    if earlier := summary["earlier_flights"]:
        print(f"What follows counts {words.counted(earlier, 'earlier flight')} too.")
    print(f"{words.headline(summary)}.")
    if simulation := summary.get("simulation"):
        if "objective" not in summary:
            print(words.verdict(simulation))
        if simulation.get("speedup"):
            print(f"That is {simulation['speedup']:.2f} times as fast as the lawnmower.")
        if simulation.get("miou") is not None:
            print(words.fusion(simulation))
    for name, facts in summary.get("exports", {}).items():
        if "error" in facts:
            print(f"warning: {name} was not written: {facts['error']}", file=sys.stderr)
