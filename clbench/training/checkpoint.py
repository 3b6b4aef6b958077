"""A run's checkpoint file: atomic, and read without unpickling objects."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from clbench.support.console import say, warn
from clbench.support.files import atomic, read_cached, remove_partial
from clbench.support.machine import write_calls
from clbench.training.snapshot import UnsavableError

# Half the promised age, since a checkpoint waits for the end of a step or a test batch.
DEFAULT_SECONDS = 300


class Checkpoint:
    def __init__(self, path: Path | None, title: str) -> None:
        """With no path, nothing is saved."""
        self._path, self._title = path, title
        self._interval = float(os.environ.get("CLBENCH_CHECKPOINT_SECONDS") or DEFAULT_SECONDS)
        self._saved_at = time.monotonic()
        self._warned = self._is_owed = False
        # Its own calls to write, which are not the method's.
        self.writes = 0

    def load(self) -> dict[str, Any] | None:
        if self._path is None:
            return None
        remove_partial(self._path)
        snapshot = read_cached(self._path, lambda path: dict(torch.load(path, weights_only=True)))
        if snapshot and "unsavable" in snapshot:
            self.discard(snapshot["unsavable"])
            return None
        return snapshot

    def discard(self, reason: str) -> None:
        say(f"{self._title} restarts from the beginning: {reason}")
        if self._path:
            self._path.unlink(missing_ok=True)

    def save_if_due(self, take: Callable[[], dict[str, Any]], between_tasks: bool = False) -> None:
        """What could not be saved inside a task is tried again at its end."""
        is_due = time.monotonic() - self._saved_at >= self._interval or (between_tasks and self._is_owed)
        if self._path is None or not is_due:
            return
        before, self._is_owed = write_calls(), False
        try:
            self._write(self._path, take())
        except UnsavableError as reason:
            self._warn_once(f"cannot be checkpointed here, so an interruption would repeat work: {reason}")
            self._is_owed = True
            if not self._path.exists():
                self._write(self._path, {"unsavable": str(reason)})
        self.writes += write_calls() - before
        self._saved_at = time.monotonic()

    def _write(self, path: Path, snapshot: dict[str, Any]) -> None:
        try:
            with atomic(path) as file:
                torch.save(snapshot, file)
        except (OSError, RuntimeError) as error:  # torch reports a failed write as a RuntimeError.
            self._warn_once(f"could not write its checkpoint: {error}")

    def _warn_once(self, message: str) -> None:
        if not self._warned:
            warn(f"{self._title} {message}")
        self._warned = True
