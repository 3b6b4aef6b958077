"""The costs that a leaderboard shows, each a measure in the records."""

from collections.abc import Callable, Iterable
from statistics import fmean
from typing import NamedTuple

from clbench.records.record import Record


class Cost(NamedTuple):
    heading: str
    measure: str
    # Over a row's runs.
    combine: Callable[[list[float]], float] = fmean
    unit: float = 1

    def text(self, value: float) -> str:
        scaled = value / self.unit
        return f"{scaled:,.0f}" if scaled >= 100 or self.unit == 1 else f"{scaled:.3g}"


class Compute(NamedTuple):
    costs: tuple[Cost, Cost]
    meaning: str
    # Of the sum of both costs.
    axis: str


BYTES = Cost("Bytes", "state_bytes", max)
BYTES_MEANING = (
    "Bytes are the most held beyond the model and its optimiser; "
    "an example in memory counts as its text and label, not as its features."
)
_FLOPS = Compute(
    (Cost("Train GFLOPs", "train_flops", unit=1e9), Cost("Test GFLOPs", "test_flops", unit=1e9)),
    "GFLOPs count matrix arithmetic in training and the final scoring, with cached features as if computed.",
    "FLOPs in training and scoring",
)
# What the records of engine 1 hold instead.
_EXAMPLES = Compute(
    (Cost("Forward", "rows_forward"), Cost("Backward", "rows_backward")),
    "Forward and backward count examples through the model in training.",
    "Examples forward plus examples backward",
)


def compute_in(runs: Iterable[Record]) -> Compute:
    """The measure of compute that these runs have."""
    measures = {key for run in runs if run.outcome for key in run.outcome.measures}
    return _EXAMPLES if "rows_forward" in measures and "train_flops" not in measures else _FLOPS
