"""What the benchmark asks a worker to time, and what it gets back."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from clbench.execution.jobs import RunJob


@dataclass(frozen=True)
class Workload:
    job: RunJob
    # Of each task, to train on and to score. None is all of them.
    train_rows: int | None
    test_rows: int | None
    # Whether the plain loop is the careful one, not the padded one.
    careful: bool
    lora: bool = False


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_memory_mb: int
    # The change in every weight or, where nothing is trained, the scores.
    result: NDArray[np.float32]
    # Counted by the plain loop alone.
    rows: int = 0
    # Counted by the harness alone.
    flops: int = 0
