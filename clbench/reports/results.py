"""One experiment's current records, arranged as cells of rows and orders."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

from clbench.discovery.groups import table_position
from clbench.planning.grid import Grid, show
from clbench.planning.metrics import ACCURACY, Metric
from clbench.records.identity import Config, Planned
from clbench.records.record import SIZEABLE_BYTES, BenchmarkFacts, DataFacts, MethodFacts, Record
from clbench.records.settings import EXPERIMENT_KEYS
from clbench.records.tuning import Search
from clbench.support.files import safe_name

# A cell of a numbered table shows the best three runs of five seeds.
BEST_RUNS = 3
PROTOCOL_SEEDS = 5


@dataclass(frozen=True)
class Cell:
    runs: list[Record]
    failed: int
    expected: int
    all_seeds: bool
    metric: Metric = ACCURACY

    @cached_property
    def chosen(self) -> list[Record]:
        """The best three by score, ties going to the lower seed; or all."""
        # Rounded, so that equal scores tie whatever the order in which they were summed.
        metric = self.metric
        ranked = sorted(
            self.runs, key=lambda run: (-metric.sign * round(metric.of(run), 9), run.identity.seed)
        )
        return ranked if self.all_seeds else ranked[:BEST_RUNS]

    def scores(self, task: str | None = None) -> list[float]:
        return [self.metric.of(run) if task is None else run.result.accuracy[task] for run in self.chosen]

    def mean(self, task: str | None = None) -> float | None:
        return fmean(self.scores(task)) if self.runs else None


def shortfall(cells: Sequence[Cell]) -> str:
    """The mark of a figure that lacks runs, or rests on runs that learned nothing."""
    runs, expected = sum(len(cell.runs) for cell in cells), sum(cell.expected for cell in cells)
    parts = [f"{runs}/{expected}"] if 0 < runs < expected else []
    if failed := sum(cell.failed for cell in cells):
        parts.append(f"{failed} failed")
    if untrained := sum(run.is_untrained for cell in cells for run in cell.runs):
        parts.append(f"{untrained} untrained")
    return f" [{', '.join(parts)}]" if parts else ""


@dataclass
class Results:
    benchmark: BenchmarkFacts
    profile: str
    data: DataFacts
    grid: Grid
    full_size: int | None
    methods: dict[str, MethodFacts]
    # On the test split, with the current data, encoder and code; failures too.
    records: list[Record]
    orders: list[int]
    seeds: list[int]
    all_seeds: bool = False
    # The methods that were asked for, if not all.
    only: list[str] | None = None
    # Extra methods that were not asked for, and have rows only because they have runs.
    unasked: frozenset[str] = frozenset()
    # Methods known from their records alone.
    unverified: list[str] = field(default_factory=list)
    # The seeds of the full tables.
    usual_seeds: list[int] = field(default_factory=lambda: list(range(PROTOCOL_SEEDS)))
    is_published: bool = False
    is_outdated: bool = False
    # Under --with-published, the published runs that stand in for the user's own.
    borrowed: list[Record] = field(default_factory=list)
    # The keys of the variants that ablation tables run on order 1, and that are no rows for that alone.
    ablations: Collection[str] = ()
    # What is tabled and ranked by. A run without it counts as missing.
    metric: Metric = ACCURACY
    # Under --tuned, other runs of the same code and data, among which those at the defaults are found.
    untuned: list[Record] = field(default_factory=list)
    # The file of a run's predictions, if it has one.
    predictions: Callable[[Record], Path | None] = lambda record: None

    @property
    def suffix(self) -> str:
        """Of its tables' and figures' names, so that tuned ones and other metrics stand beside the usual."""
        metric = "" if self.metric is ACCURACY else f"-{safe_name(self.metric.name)}"
        return f"-tuned{metric}" if self.grid.tuning else metric

    @property
    def searches(self) -> dict[str, Search]:
        """How the methods that were asked for were tuned."""
        stored = self.grid.tuning.methods if self.grid.tuning else {}
        return {name: stored[name] for name in self.only or self.methods if name in stored}

    @cached_property
    def _by_run(self) -> dict[tuple[str, int, int], Record]:
        return {
            record.identity.place: record
            for record in [*self.untuned, *self.records]
            if record.outcome is None or self.metric.read(record) is not None
        }

    def planned(self, config: Config | None, *orders: int) -> list[Planned]:
        """The runs behind a row's cells, as far as their method, orders and seeds were asked for."""
        if config is None or not (self.only is None or config.method in self.only):
            return []
        return [
            Planned(config, order, seed) for order in orders if order in self.orders for seed in self.seeds
        ]

    def stored(self, runs: Iterable[Planned]) -> list[Record]:
        places = [(run.config.key, run.order, run.seed) for run in runs]
        return [self._by_run[place] for place in places if place in self._by_run]

    def cell(self, config: Config | None, order: int) -> Cell:
        found = self.stored(self.planned(config, order))
        runs = [record for record in found if record.outcome]
        return Cell(
            runs, len(found) - len(runs), max(len(self.seeds), PROTOCOL_SEEDS), self.all_seeds, self.metric
        )

    def config(self, name: str, **changes: Any) -> Config | None:
        """A row of a fixed table. None if the method is unknown, as in a partly published folder."""
        return self.grid.single(self.methods[name], **changes) if name in self.methods else None

    def full(self, name: str, **changes: Any) -> Config | None:
        """The same on the full training set, where the data has one."""
        return self.config(name, train_size=self.full_size, **changes) if self.has_full_set else None

    @property
    def has_full_set(self) -> bool:
        return self.full_size is not None and self.full_size <= self.data.available

    def label(self, name: str, config: Config | None, *shown_elsewhere: str) -> str:
        if config is None or name not in self.methods:
            return self.methods[name].label if name in self.methods else name
        method = self.methods[name]
        differences = {
            key: value
            for key, value in (self.grid.departures(method, config) | self.grid.passes(config)).items()
            if key not in shown_elsewhere
        }
        is_ambiguous = sum(other.label == method.label for other in self.methods.values()) > 1
        marks = ["given the task"] if method.uses_task_identity else []
        if differences:
            marks.append(show(differences))
        return (name if is_ambiguous else method.label) + (f" ({', '.join(marks)})" if marks else "")

    def has_more_passes(self, config: Config) -> bool:
        """Than the experiment gives every method, and than the row with the fewest."""
        return int(config.settings["epochs"] or 1) > self._usual_passes

    @cached_property
    def _usual_passes(self) -> int:
        given = self.grid.overrides.get("epochs", [self.grid.defaults["epochs"]])
        fewest = min((int(config.settings["epochs"] or 1) for config, _ in self.rows), default=1)
        return max(min(map(int, given)), fewest)

    def competes(self, config: Config | None) -> bool:
        """Whether the row solves the same problem as the others, and so may be called the best."""
        if config is None:
            return False
        method = self.methods[config.method]
        return method.continual and not (method.uses_task_identity or self.has_more_passes(config))

    def outside_memory(self, config: Config | None) -> str:
        """For a row under a memory size: what it holds beyond that memory, where that is sizeable."""
        runs = [run for order in self.orders for run in self.cell(config, order).runs]
        sizes = [run.result.measures.get("bytes_outside_memory", 0) for run in runs]
        if None in sizes:
            return " + other state"
        return f" + {_in_bytes(max(sizes))}" if max(sizes, default=0) > SIZEABLE_BYTES else ""

    @property
    def labelled_rows(self) -> list[tuple[str, Config]]:
        return [(self.label(config.method, config), config) for config, _ in self.rows]

    @cached_property
    def rows(self) -> list[tuple[Config, bool]]:
        """The rows of Tables 1 and 2, each with whether it was asked for. Variants follow their default."""
        experiment = self.grid.experiment
        stored: dict[str, list[Config]] = {}
        for record in self.records:
            run = record.identity
            belongs = all(run.config.settings.get(key) == experiment[key] for key in EXPERIMENT_KEYS)
            is_ablation = run.order == 1 and run.config.key in self.ablations
            # A tuned table has no other variant, and an untuned one no winner.
            is_tuned = record.tuned or self.grid.tuning is not None
            if run.seed in self.seeds and belongs and not (is_ablation or is_tuned):
                stored.setdefault(run.config.method, []).append(run.config)
        rows = []
        for name in sorted(self.only or self.methods, key=lambda name: table_position(self.methods[name])):
            default, asked = self.grid.default(self.methods[name]), self.grid.asked(self.methods[name])
            asked = [] if name in self.unasked else asked
            configs = {config.key: config for config in [*asked, *stored.get(name, [])]}
            for config in sorted(
                configs.values(), key=lambda config: (config.key != default.key, _sort_key(config))
            ):
                rows.append((config, any(config.key == other.key for other in asked)))
        return rows


def _in_bytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size / 1e3:.0f} kB"


def _sort_key(config: Config) -> list[tuple[float, str]]:
    values = config.values.values()
    return [(value, "") if isinstance(value, int | float) else (float("inf"), str(value)) for value in values]
