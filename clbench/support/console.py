"""Messages and progress bars, all on standard error."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Protocol

LOG_LINE_SECONDS = 20
# Work without progress is named after this long, which is more than a step of ALBERT on a CPU takes.
STALLED_SECONDS = 120.0


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def warn(message: str) -> None:
    say(f"warning: {message}")


class Advance(Protocol):
    def __call__(self, amount: int, under_way: Sequence[str] | None = None) -> None:
        """`under_way` has a line for each piece of work that has begun."""


@contextmanager
def progress(title: str, total: int) -> Iterator[Advance]:
    """Yields a function that advances a bar with the time left. A log file gets plain lines."""
    with (_bar if sys.stderr.isatty() else _log_lines)(title, total) as advance:
        yield advance


@contextmanager
def _bar(title: str, total: int) -> Iterator[Advance]:
    from rich import progress as rich
    from rich.console import Console, Group
    from rich.live import Live
    from rich.text import Text

    columns = (
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.MofNCompleteColumn(),
        rich.TimeElapsedColumn(),
        rich.TextColumn("left"),
        rich.TimeRemainingColumn(),
    )
    console = Console(stderr=True)
    # Runs can finish hours apart, so the estimate must look further back than rich's 30 seconds.
    bar = rich.Progress(*columns, console=console, speed_estimate_period=86400)
    task = bar.add_task(title, total=total)
    bar.advance(task, 0)

    def advance(amount: int, under_way: Sequence[str] | None = None) -> None:
        if amount:
            bar.advance(task, amount)
        if under_way is not None:
            live.update(Group(bar, *(Text(f"  {line}") for line in under_way)))

    with Live(bar, console=console, redirect_stdout=False) as live:
        yield advance
        live.update(bar)


@contextmanager
def _log_lines(title: str, total: int) -> Iterator[Advance]:
    started = printed = time.monotonic()
    done = 0

    def advance(amount: int, under_way: Sequence[str] | None = None) -> None:
        nonlocal done, printed
        done += amount
        now = time.monotonic()
        # A sweep of hours must not fill its log.
        is_due = now - printed >= max(LOG_LINE_SECONDS, (now - started) / 20)
        if (amount and done == total) or (is_due and (amount or under_way)):
            printed = now
            left = (
                f", {timedelta(seconds=round((now - started) * max(total - done, 0) / done))} left"
                if done
                else ""
            )
            say("\n  ".join([f"{title}: {done:,}/{total:,}{left}", *(under_way or ())]))

    say(f"{title}: 0/{total:,}")
    yield advance
