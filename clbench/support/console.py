"""Messages and progress bars, all on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

LOG_LINE_SECONDS = 20


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def warn(message: str) -> None:
    say(f"warning: {message}")


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function that advances a bar with the time left. A log file gets plain lines."""
    with (_bar if sys.stderr.isatty() else _log_lines)(title, total) as advance:
        yield advance


@contextmanager
def _bar(title: str, total: int) -> Iterator[Callable[[int], None]]:
    from rich import progress as rich
    from rich.console import Console

    columns = (
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.MofNCompleteColumn(),
        rich.TimeElapsedColumn(),
        rich.TextColumn("left"),
        rich.TimeRemainingColumn(),
    )
    # Runs can finish hours apart, so the estimate must look further back than rich's 30 seconds.
    with rich.Progress(
        *columns, console=Console(stderr=True), speed_estimate_period=86400, redirect_stdout=False
    ) as bar:
        task = bar.add_task(title, total=total)
        bar.advance(task, 0)
        yield lambda amount: bar.advance(task, amount)


@contextmanager
def _log_lines(title: str, total: int) -> Iterator[Callable[[int], None]]:
    started = printed = time.monotonic()
    done = 0

    def advance(amount: int) -> None:
        nonlocal done, printed
        done += amount
        now = time.monotonic()
        if amount and (done == total or now - printed >= LOG_LINE_SECONDS):
            printed = now
            left = timedelta(seconds=round((now - started) * max(total - done, 0) / done))
            say(f"{title}: {done:,}/{total:,}, {left} left")

    say(f"{title}: 0/{total:,}")
    yield advance
