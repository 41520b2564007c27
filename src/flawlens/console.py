"""Messages and progress bars. They go to standard error, so that standard output holds only results."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

# File and class names may hold brackets and colons, which must not be taken for markup.
console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)

LOG_SECONDS = 60


def say(message: str) -> None:
    console.print(message)


def progress_bar() -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        refresh_per_second=2,
        speed_estimate_period=600,
        disable=not console.is_terminal,
    )


@dataclass(frozen=True)
class Ticker:
    """Shows stages with their time left: as bars on a terminal, and otherwise as a line every minute, for logs."""

    progress: Progress | None = None
    subject: str = ""

    @contextmanager
    def stage(self, name: str, total: int) -> Iterator[Callable[[], None]]:
        """Yields what to call after each of `total` steps."""
        if (progress := self.progress) is None:
            yield lambda: None
            return
        title = f"{self.subject}: {name}" if self.subject else name
        task, started = progress.add_task(title, total=total), time.monotonic()
        done, logged = 0, started

        def tick() -> None:
            nonlocal done, logged
            done, now = done + 1, time.monotonic()
            progress.advance(task)
            if progress.disable and now - logged >= LOG_SECONDS and done < total:
                left = timedelta(seconds=round((now - started) / done * (total - done)))
                say(f"{title}: {done:,} of {total:,} done, {left} left.")
                logged = now

        try:
            yield tick
        finally:
            progress.remove_task(task)
