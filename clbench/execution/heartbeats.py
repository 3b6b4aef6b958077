"""Where each running run has got to. The run writes it to a file, and the sweep reads it."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from clbench.execution.jobs import RunJob
from clbench.support.console import STALLED_SECONDS, warn

_SECONDS_BETWEEN_WRITES = 1.0


class Heartbeat:
    def __init__(self, path: Path) -> None:
        self._path, self._written = path, -math.inf
        self("starting")
        # So that the first step is written however soon it ends.
        self._written = -math.inf

    def __call__(self, place: str) -> None:
        if (now := time.monotonic()) - self._written >= _SECONDS_BETWEEN_WRITES:
            self._written = now
            with suppress(OSError):
                self._path.write_text(place, encoding="utf-8")


@dataclass
class _Seen:
    beat: tuple[str, int]
    since: float
    # The silence at which it is named next.
    limit: float


class Monitor:
    def __init__(self) -> None:
        self._seen: dict[int, _Seen] = {}

    def lines(self, running: dict[int, list[RunJob]]) -> list[str]:
        """A line for each run. One that has stalled is also warned of, ever less often."""
        self._seen = {ticket: seen for ticket, seen in self._seen.items() if ticket in running}
        return [self._line(ticket, group) for ticket, group in running.items()]

    def _line(self, ticket: int, group: list[RunJob]) -> str:
        beat, now, title = _last_beat(group), time.monotonic(), group[0].spec.title
        if (seen := self._seen.get(ticket)) is None or seen.beat != beat:
            seen = self._seen[ticket] = _Seen(beat, now, STALLED_SECONDS)
        if now - seen.since >= seen.limit:
            seen.limit *= 4
            silence = timedelta(seconds=round(now - seen.since))
            warn(f"{title} has made no progress for {silence}; it was last at: {beat[0]}")
        return f"{title}: {beat[0]}"


def _last_beat(group: list[RunJob]) -> tuple[str, int]:
    for job in group:
        with suppress(OSError):
            return job.files.heartbeat.read_text(encoding="utf-8"), job.files.heartbeat.stat().st_mtime_ns
    return "starting", 0
