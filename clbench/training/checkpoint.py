"""A run's checkpoint file: atomic, and read without unpickling objects."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from clbench.support.console import say, warn
from clbench.support.files import atomic, read_cached, remove_partial
from clbench.training.state import UnsavableError

# Half the promised age, since a checkpoint waits for the end of a step or a test batch.
DEFAULT_SECONDS = 300


class Checkpoint:
    def __init__(self, path: Path | None, title: str) -> None:
        """With no path, nothing is saved."""
        self._path, self._title = path, title
        self._interval = float(os.environ.get("CLBENCH_CHECKPOINT_SECONDS") or DEFAULT_SECONDS)
        self._saved_at = time.monotonic()
        self._warned = False

    def load(self) -> dict[str, Any] | None:
        if self._path is None:
            return None
        remove_partial(self._path)
        snapshot = read_cached(self._path, lambda path: dict(torch.load(path, weights_only=True)))
        if snapshot and "unsavable" in snapshot:
            say(f"{self._title} restarts from the beginning: {snapshot['unsavable']}")
            return None
        if snapshot:
            say(f"{self._title} resumes from its checkpoint")
        return snapshot

    def save_if_due(self, take: Callable[[], dict[str, Any]]) -> None:
        if self._path is None or time.monotonic() - self._saved_at < self._interval:
            return
        try:
            snapshot = take()
        except UnsavableError as reason:
            self._warn_once(f"cannot be checkpointed, so it would restart if interrupted: {reason}")
            snapshot = {"unsavable": str(reason)}
        try:
            with atomic(self._path) as file:
                torch.save(snapshot, file)
        except (OSError, RuntimeError) as error:  # torch reports a failed write as a RuntimeError.
            self._warn_once(f"could not write its checkpoint: {error}")
        self._saved_at = time.monotonic()

    def _warn_once(self, message: str) -> None:
        if not self._warned:
            warn(f"{self._title} {message}")
        self._warned = True
