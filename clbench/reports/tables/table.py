"""A table before it has a format. All of its text is plain: each format escapes it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev

from clbench.planning.metrics import ACCURACY, Metric
from clbench.records.identity import Planned
from clbench.reports.provenance import Provenance

DASH = "–"


@dataclass
class Entry:
    text: str
    # The number that is compared, for the best in a column and with the paper.
    value: float | None = None
    bold: bool = False
    competes: bool = True
    # Which figure of the paper's row it corresponds to.
    slot: int | None = None
    # A mean over only some orders, which is not the quantity that the paper reports.
    lacks_orders: bool = False
    # For a figure: half of the value's interval, and the mark of any missing runs.
    margin: float | None = None
    mark: str = ""


@dataclass
class Row:
    labels: list[str]
    entries: list[Entry]
    # The same row in the paper's table.
    key: str = ""
    # The runs behind it. `tables --run` trains them, unless the row is there only because it has some.
    planned: list[Planned] = field(default_factory=list)
    asked: bool = True


@dataclass
class Block:
    rows: list[Row]
    # Headings of its own, for a block whose columns differ from the first's.
    header: list[str] | None = None


@dataclass
class Table:
    name: str
    title: str
    # What it shows, in one sentence.
    what: str
    header: list[str]
    blocks: list[Block]
    notes: list[str] = field(default_factory=list)
    # What its columns mean. A paper's text would say so, and LaTeX has it in comments.
    legend: list[str] = field(default_factory=list)
    provenance: Provenance = field(default_factory=Provenance)

    @property
    def caption(self) -> str:
        return f"{self.what} {self.provenance}".strip()

    @property
    def rows(self) -> list[Row]:
        return [row for block in self.blocks for row in block.rows]

    @property
    def is_empty(self) -> bool:
        """Whether it is all dashes."""
        return all(entry.text.startswith(DASH) for row in self.rows for entry in row.entries)

    @property
    def label_columns(self) -> int:
        return len(self.rows[0].labels) if self.rows else 1


def planned_runs(tables: Iterable[Table]) -> list[Planned]:
    return [run for table in tables for row in table.rows if row.asked for run in row.planned]


def mean_and_deviation(values: Sequence[float], metric: Metric = ACCURACY) -> str:
    return metric.text(fmean(values)) + (f" ± {metric.text(stdev(values))}" if len(values) > 1 else "")


def signed(value: float) -> str:
    return f"{round(value, 2) + 0.0:+.2f}"


def bold_the_best(rows: Sequence[Row], metric: Metric = ACCURACY) -> None:
    """In each column. Figures that print alike are all bold."""
    for column in zip(*(row.entries for row in rows), strict=True):
        shown = [
            (metric.sign * round(entry.value, metric.decimals), entry)
            for entry in column
            if entry.competes and entry.value is not None
        ]
        for value, entry in shown:
            entry.bold = value == max(value for value, _ in shown)
