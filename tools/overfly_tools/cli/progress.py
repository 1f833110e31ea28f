"""How long work shows its progress, on stderr: as a bar on a terminal, or as lines that suit a log too."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

LINE_EVERY_S = 10.0


@contextmanager
def progress_bar(doing: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function of how many are done, of how many."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(
        console=console, transient=True, disable=not console.is_terminal, refresh_per_second=2
    ) as bar:
        task = bar.add_task(doing, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


class ProgressLines:
    """Each starts with the minutes and seconds since this was made."""

    def __init__(self) -> None:
        self.began_s = time.monotonic()
        self._shown_s: float | None = None

    def show(self, heading: str, *lines: str, important: bool = False) -> None:
        """`heading` is said once. Unless they are `important`, lines that come too soon are dropped."""
        now_s = time.monotonic()
        if self._shown_s is None:
            print(heading, file=sys.stderr)
        elif not important and now_s - self._shown_s < LINE_EVERY_S:
            return
        self._shown_s = now_s
        minutes, seconds = divmod(int(now_s - self.began_s), 60)
        for line in lines:
            print(f"{minutes:3d}:{seconds:02d}  {line}", file=sys.stderr)
