"""One experiment's current records, arranged as cells of rows and orders."""

from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Any

from clbench.discovery.method import table_position
from clbench.planning.grid import Grid, show
from clbench.records.record import BenchmarkFacts, Config, DataFacts, MethodFacts, Planned, Record
from clbench.records.settings import EXPERIMENT_KEYS

BEST_RUNS = 3
PROTOCOL_SEEDS = 5
ROWS_PER_CLASS_STUDIED = (3, 5, 7)


@dataclass(frozen=True)
class Cell:
    runs: list[Record]
    failed: int
    expected: int
    all_seeds: bool

    @cached_property
    def chosen(self) -> list[Record]:
        """The best three by score, ties going to the lower seed; or all."""
        # Rounded, so that equal scores tie whatever the order in which they were summed.
        ranked = sorted(self.runs, key=lambda run: (-round(run.result.average, 9), run.identity.seed))
        return ranked if self.all_seeds else ranked[:BEST_RUNS]

    def scores(self, task: str | None = None) -> list[float]:
        return [run.result.average if task is None else run.result.accuracy[task] for run in self.chosen]

    def mean(self, task: str | None = None) -> float | None:
        return fmean(self.scores(task)) if self.runs else None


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
    # Methods known from their records alone.
    unverified: list[str] = field(default_factory=list)
    # Every run that a table has looked for: what `tables --run` trains.
    wanted: list[Planned] = field(default_factory=list)

    @cached_property
    def _by_run(self) -> dict[tuple[str, int, int], Record]:
        return {record.identity.place: record for record in self.records}

    def cell(self, config: Config | None, order: int, want: bool = True) -> Cell:
        found: list[Record] = []
        if config is not None and order in self.orders and (self.only is None or config.method in self.only):
            found = [record for seed in self.seeds if (record := self._by_run.get((config.key, order, seed)))]
            if want:
                self.wanted += [Planned(config, order, seed) for seed in self.seeds]
        runs = [record for record in found if record.outcome]
        return Cell(runs, len(found) - len(runs), max(len(self.seeds), PROTOCOL_SEEDS), self.all_seeds)

    def config(self, name: str, **changes: Any) -> Config | None:
        """A row of a fixed table. None if the method is unknown, as in a partly published folder."""
        return self.grid.single(self.methods[name], **changes) if name in self.methods else None

    def full(self, name: str, **changes: Any) -> Config | None:
        """The same on the full training set, where the data has one."""
        return self.config(name, train_size=self.full_size, **changes) if self.has_full_set else None

    @property
    def has_full_set(self) -> bool:
        return self.full_size is not None and self.full_size <= self.data.available

    @property
    def memory_sizes(self) -> list[int]:
        return [rows * self.data.classes for rows in ROWS_PER_CLASS_STUDIED]

    def label(self, name: str, config: Config | None, *shown_elsewhere: str) -> str:
        if config is None or name not in self.methods:
            return self.methods[name].label if name in self.methods else name
        method = self.methods[name]
        differences = {
            key: value
            for key, value in self.grid.variant(method, config).items()
            if key not in shown_elsewhere
        }
        is_ambiguous = sum(other.label == method.label for other in self.methods.values()) > 1
        return (name if is_ambiguous else method.label) + (f" ({show(differences)})" if differences else "")

    @cached_property
    def rows(self) -> list[tuple[Config, bool]]:
        """The rows of Tables 1 and 2, each with whether it was asked for. Variants follow their default."""
        experiment = self.grid.experiment
        stored: dict[str, list[Config]] = {}
        for record in self.records:
            run = record.identity
            belongs = all(run.config.settings.get(key) == experiment[key] for key in EXPERIMENT_KEYS)
            is_ablation = run.order == 1 and run.config.key in self._ablations
            if run.seed in self.seeds and belongs and not is_ablation:
                stored.setdefault(run.config.method, []).append(run.config)
        rows = []
        for name in sorted(self.only or self.methods, key=table_position):
            default, asked = self.grid.default(self.methods[name]), self.grid.asked(self.methods[name])
            configs = {config.key: config for config in [*asked, *stored.get(name, [])]}
            for config in sorted(
                configs.values(), key=lambda config: (config.key != default.key, _sort_key(config))
            ):
                rows.append((config, any(config.key == other.key for other in asked)))
        return rows

    @cached_property
    def _ablations(self) -> set[str]:
        """Variants that Tables 4 and 6 run on order 1. They are not rows of Table 1 for that alone."""
        changes: list[tuple[str, dict[str, Any]]] = [
            (name, {"memory_size": size})
            for name in ("oml-er-limit", "maml-cl-all", "maml-cl-random")
            for size in self.memory_sizes
        ]
        changes += [("maml-cl-random", {"memory_size": "unlimited"})]
        changes += [("maml-cl-random", {"selection": rule}) for rule in ("random", "farthest")]
        keys = {
            self.grid.default(self.methods[name], **change).key
            for name, change in changes
            if name in self.methods
        }
        return keys - {self.grid.default(method).key for method in self.methods.values()}


def _sort_key(config: Config) -> list[tuple[float, str]]:
    values = (config.options | config.settings).values()
    return [(value, "") if isinstance(value, int | float) else (float("inf"), str(value)) for value in values]
