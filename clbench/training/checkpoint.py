"""A run's checkpoint file: atomic, and read without unpickling objects."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from clbench.support.console import warn
from clbench.support.files import atomic, read_cached, remove_partial
from clbench.training.resuming import NotResumable

DEFAULT_SECONDS = 300
# What NumPy's arrays and scalars are rebuilt with.
_NUMPY: list[Any] = [
    *(np.ndarray, np.dtype, np.zeros(0).__reduce__()[0], np.float64().__reduce__()[0]),
    *(getattr(np.dtypes, name) for name in np.dtypes.__all__),
]


class Checkpoint:
    def __init__(
        self, path: Path | None = None, title: str = "", inputs: Callable[[], dict[str, str]] = dict
    ) -> None:
        """With no path, nothing is saved. `inputs` gives what the method has read so far."""
        self.path, self._title, self._inputs = path, title, inputs
        self._interval = float(os.environ.get("CLBENCH_CHECKPOINT_SECONDS") or DEFAULT_SECONDS)
        self._saved_at = time.monotonic()
        self._warned = False

    def load(self, device: str = "cpu") -> dict[str, Any] | None:
        if self.path is None:
            return None
        remove_partial(self.path)

        def place(storage: Any, location: str) -> Any:
            # The run may go on on another GPU.
            return storage if location == "cpu" else storage.to(device=torch.device(device))

        with torch.serialization.safe_globals(_NUMPY):
            return read_cached(self.path, lambda path: dict(torch.load(path, place, weights_only=True)))

    def save(self, state: dict[str, Any]) -> None:
        assert self.path is not None
        with atomic(self.path) as file:
            torch.save(state | {"inputs": self._inputs()}, file)

    def save_if_due(self, take: Callable[[], dict[str, Any]]) -> None:
        if self.path is None or time.monotonic() - self._saved_at < self._interval:
            return
        try:
            self.save(take())
        # torch reports a failed write as a RuntimeError.
        except (NotResumable, OSError, RuntimeError) as error:
            if not self._warned:
                warn(f"{self._title} gets no checkpoint, so an interruption would repeat work: {error}")
            self._warned = True
        self._saved_at = time.monotonic()
