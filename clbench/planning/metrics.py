"""What --metric can name: a figure that records hold, or a user's own function of the predictions."""

from collections.abc import Callable
from dataclasses import dataclass

from clbench.discovery.code import short_path
from clbench.discovery.finding import Catalog
from clbench.discovery.metrics import OwnMetric
from clbench.records.derived import forgetting_of, incremental_accuracy
from clbench.records.record import Record
from clbench.support.errors import InputError, unknown


@dataclass(frozen=True)
class Metric:
    name: str
    # For a heading, and within a sentence.
    title: str
    phrase: str
    # A finished run's value, or None if it has none.
    read: Callable[[Record], float | None]
    lower_is_better: bool = False
    own: OwnMetric | None = None
    decimals: int = 2

    @property
    def sign(self) -> int:
        """Times this, more is better."""
        return -1 if self.lower_is_better else 1

    @property
    def axis(self) -> str:
        return self.phrase if self.own else self.phrase[0].upper() + self.phrase[1:]

    def of(self, record: Record) -> float:
        value = self.read(record)
        assert value is not None, "a run without the metric is never tabled"
        return value

    def text(self, value: float, sign: str = "") -> str:
        return f"{round(value, self.decimals) + 0.0:{sign}.{self.decimals}f}"


def _measure(name: str, title: str, phrase: str) -> Metric:
    return Metric(name, title, phrase, lambda record: record.result.measures.get(name))


ACCURACY = Metric("accuracy", "Accuracy", "final accuracy (%)", lambda record: record.result.average)
RECORDED = {
    metric.name: metric
    for metric in (
        ACCURACY,
        _measure("macro_f1", "Macro-F1", "macro-F1 (%)"),
        _measure("task_aware", "Task-aware", "accuracy with the task known (%)"),
        _measure("online", "Online", "online accuracy (%)"),
        _measure("anytime", "Anytime", "anytime accuracy (%)"),
        Metric("incremental", "Incremental", "incremental accuracy (%)", incremental_accuracy),
        Metric("forgetting", "Forgetting", "forgetting (points)", forgetting_of, lower_is_better=True),
    )
}


def find_metric(name: str, catalog: Catalog) -> Metric:
    """A user's own has no values yet."""
    own = [metric for metric in catalog.metrics if metric.name == name]
    if len(own) + (name in RECORDED) > 1:
        raise InputError(
            f"two metrics are named '{name}'; rename the one in {short_path(own[-1].source.path)}"
        )
    if own:
        return Metric(name, name, name, lambda record: None, own[0].lower_is_better, own[0])
    if name not in RECORDED:
        error = unknown("metric", name, [*RECORDED, *(metric.name for metric in catalog.metrics)])
        raise InputError(f'{error} Your own needs the line @clbench.metric(better="higher") or "lower".')
    return RECORDED[name]
