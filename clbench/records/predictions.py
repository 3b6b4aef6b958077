"""A run's final answers, which are kept beside its record. They hold no text of the data."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from clbench.support.errors import InputError
from clbench.support.files import atomic

if TYPE_CHECKING:
    import pandas as pd

NO_ANSWER = -1


@dataclass(frozen=True)
class ScoredExamples:
    """What predictions are joined to: the scored examples in the benchmark's order, and the classes."""

    texts: list[str]
    labels: list[int]
    class_names: list[str]


@dataclass(frozen=True)
class Predictions:
    """One entry for each scored example, in the benchmark's order."""

    # The task's place in the run's order.
    task: NDArray[np.int32]
    label: NDArray[np.int32]
    # A class, or NO_ANSWER.
    predicted: NDArray[np.int32]
    confidence: NDArray[np.float32]

    def save(self, path: Path) -> None:
        with atomic(path) as file:
            np.savez_compressed(file, **vars(self))

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
                return cls(**stored)
        except Exception as error:  # An archive has many ways to be cut short.
            raise InputError(f"{path} is damaged; delete it and its record to train the run again") from error

    def frame(self, tasks: list[str], examples: ScoredExamples) -> "pd.DataFrame":
        import pandas as pd

        if self.label.tolist() != examples.labels:
            raise InputError("these predictions are of another sample of the data; train the run again")
        # NO_ANSWER indexes the last.
        names = np.array([*examples.class_names, None], object)
        return pd.DataFrame(
            {
                "task": np.array(tasks, object)[self.task],
                "text": examples.texts,
                "label": names[self.label],
                "predicted": names[self.predicted],
                "confidence": self.confidence.astype(float),
            }
        )
