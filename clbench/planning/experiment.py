"""An experiment: a benchmark, a profile and settings, with the methods and records that belong to it."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from textwrap import shorten

from clbench.data.corpus import Corpus
from clbench.data.spec import benchmark_path, load_benchmark
from clbench.discovery.finding import Catalog, Describer, discover
from clbench.discovery.inputs import changed_inputs
from clbench.discovery.method import Method
from clbench.models.pooling import Examiner
from clbench.models.weights import public_name
from clbench.planning.devices import choose_devices
from clbench.planning.encoders import Encoders
from clbench.planning.fitness import fitting
from clbench.planning.grid import Grid
from clbench.planning.metrics import Metric, find_metric
from clbench.planning.request import (
    DEFAULT_BENCHMARK,
    Numbers,
    Request,
    parse_numbers,
    parse_seeds,
    profile_name,
)
from clbench.planning.winners import tuning_of, with_all_runs, with_winners
from clbench.records.identity import Identity, Planned, ScoredSplit
from clbench.records.record import BenchmarkFacts, DataFacts, MethodFacts, Record
from clbench.records.settings import ENGINE_VERSION, FULL_SIZE, PROFILES, Value, make_settings
from clbench.records.store import Manifest, Store, is_published, results_root, with_published
from clbench.records.tuning import Tuning
from clbench.support.console import say, warn
from clbench.support.errors import InputError
from clbench.support.machine import gpu_count


class Experiment:
    def __init__(
        self,
        request: Request,
        trains: bool,
        describe: Describer,
        examine: Examiner,
        apply_metric: Callable[..., list[float]],
    ) -> None:
        """One that only reads downloads nothing, and takes what it cannot see from the manifest."""
        self.request, self.trains = request, trains
        self.profile = profile_name(request.profile)
        self.benchmark = load_benchmark(request.benchmark or DEFAULT_BENCHMARK)
        self.split: ScoredSplit = "validation" if request.validation else "test"
        self.root = results_root(request.results)
        if trains and is_published(self.root):
            raise InputError(
                f"{self.root} holds published records, which are never a cache; choose other --results"
            )
        self.store = Store.under(self.root, self.benchmark.name, self.profile)
        self._describe, self._examine, self.apply_metric = describe, examine, apply_metric
        # Of a user's metric, by the file of predictions.
        self.own_values: dict[Path, float] = {}
        self._read_settings()
        folder = benchmark_path(request.benchmark or DEFAULT_BENCHMARK).parent
        self.corpus = Corpus(self.benchmark, folder, request.data_folder, request.validation, self.in_words)

    def _read_settings(self) -> None:
        given = PROFILES[self.profile] | self.benchmark.settings
        overrides = dict(self.request.overrides)
        full_size = overrides.pop(FULL_SIZE, [given.pop(FULL_SIZE, None)])
        if len(full_size) != 1 or not (
            full_size[0] is None or (str(full_size[0]).isdecimal() and int(full_size[0]))
        ):
            raise InputError(f"bad setting {FULL_SIZE}: it must be one whole number above 0")
        self.full_size = None if full_size[0] is None else int(full_size[0])
        names = [str(name) for name in overrides.get("encoder", [given["encoder"]])]
        self.encoders = Encoders(names, self.trains, self._examine)
        if "encoder" in overrides:
            overrides["encoder"] = [*self.encoders.names]
        self.defaults = make_settings(given | {"encoder": public_name(str(given["encoder"]))}).model_dump()
        if overrides.get("answers_in", [self.defaults["answers_in"]]) != [self.defaults["answers_in"]]:
            # Labels are other classes in words, and a results folder holds one kind of data.
            raise InputError(
                "answers_in goes with the profile; for words use --profile t5 --set encoder=NAME"
            )
        self.overrides = overrides
        self.in_words = self.defaults["answers_in"] == "words"
        self.is_frozen = any(self._choices("frozen"))
        self.devices = choose_devices(self.request.device, self.is_frozen)

    def _choices(self, key: str) -> list[Value]:
        """A setting's values in this experiment: one, unless it is swept."""
        given = self.overrides.get(key, [self.defaults[key]])
        return [getattr(make_settings(self.defaults | {key: value}), key) for value in given]

    def announce(self) -> None:
        """The first line of output."""
        data = " (synthetic data)" if self.benchmark.synthetic else ""
        hint = (
            "; a GPU is here, so --profile paper is in reach"
            if self.profile in ("quick", "small") and gpu_count()
            else ""
        )
        split = ", validation split" if self.request.validation else ""
        say(
            f"Profile {self.profile}, encoder {', '.join(self.encoders.names)}, "
            f"benchmark {self.benchmark.name}{data}{split}{hint}"
        )

    def orders(self, given: Numbers | None) -> list[int]:
        count = len(self.benchmark.task_orders)
        return parse_numbers(f"1-{count}" if given is None else given, "order", 1, count)

    @cached_property
    def catalog(self) -> Catalog:
        catalog = discover(self.request.methods_dirs, self._describe, retry_broken=self.trains)
        for problem in catalog.problems:
            warn(problem)
        for note in catalog.replacements:
            say(note)
        if self.in_words:
            catalog.methods.update({name: method.in_words() for name, method in catalog.methods.items()})
        return catalog

    @cached_property
    def methods(self) -> list[Method]:
        """Those that were asked for."""
        given = self.request.methods
        chosen = self.catalog.select(given)
        if given is None and (tuning := self.tuning):
            chosen = [
                one for one in self.catalog.select("all") if one in chosen or one.name in tuning.methods
            ]
        named = [name.strip() for name in (given.split(",") if isinstance(given, str) else given or ())]
        fit = fitting(chosen, named, self._choices)
        return with_winners(self.tuning, fit, named)

    @cached_property
    def records(self) -> list[Record]:
        """All of the folder's, whether current or not."""
        return with_published(self.store.load(set_aside_damaged=self.trains), self.published)

    @cached_property
    def published(self) -> list[Record]:
        """Under --with-published, those that have the metric. None has predictions, which a user's needs."""
        if not self.request.with_published or self.request.validation:
            return []
        records = self.store.shipped.load()
        return [record for record in records if self.metric.read(record) is not None]

    @cached_property
    def metric(self) -> Metric:
        return find_metric(self.request.metric, self.catalog)

    def reload(self) -> None:
        for name in ("records", "unchanged", "_by_id", "tuning"):
            vars(self).pop(name, None)

    @cached_property
    def tuning(self) -> Tuning | None:
        tuning = tuning_of(self.request, self.store)
        # Winners from another folder have been counted there.
        is_own = self.request.tuned is True and not is_published(self.root)
        return with_all_runs(tuning, self.records) if tuning and is_own else tuning

    @cached_property
    def unchanged(self) -> list[Record]:
        """The records whose methods would read today what they read then."""
        return [record for record in self.records if not self._changed_inputs(record)]

    def _changed_inputs(self, record: Record) -> list[str]:
        return changed_inputs(record.inputs, self.catalog.methods.get(record.method.name))

    def explain_changes(self, records: Iterable[Record]) -> list[str]:
        """For each method, what it has read that is different now."""
        by_method: dict[str, dict[str, None]] = {}
        for record in records:
            for name in self._changed_inputs(record):
                by_method.setdefault(record.method.name, {})[name] = None
        return [
            f"Changed since {method} was trained: {shorten(', '.join(names), 300)}."
            for method, names in by_method.items()
        ]

    @cached_property
    def manifest(self) -> Manifest:
        return self.store.manifest(self.records)

    @cached_property
    def facts(self) -> BenchmarkFacts:
        benchmark = self.benchmark
        return BenchmarkFacts(
            name=benchmark.name,
            description=benchmark.description,
            synthetic=benchmark.synthetic,
            is_split=benchmark.split is not None,
            tasks=benchmark.titles,
            orders=[list(order) for order in benchmark.task_orders],
        )

    @cached_property
    def data(self) -> DataFacts:
        corpus, benchmark = self.corpus, self.benchmark
        if self._sees_data:
            available = min(corpus.training_rows().values())
            return DataFacts(
                fingerprint=corpus.fingerprint,
                origin=corpus.origin,
                classes=len(corpus.class_names),
                available=available,
            )
        return self.manifest.data.get(self.split) or DataFacts(
            fingerprint="",
            origin="public",
            classes=benchmark.expected_classes,
            available=benchmark.expected_training_rows,
        )

    @property
    def _sees_data(self) -> bool:
        return self.trains or self.corpus.is_local

    @cached_property
    def grid(self) -> Grid:
        return self._grid(self.data.classes)

    def _grid(self, classes: int) -> Grid:
        return Grid(self.defaults, self.overrides, classes, self.tuning)

    def encoder_fingerprint(self, encoder: str) -> str:
        weights = self.encoders.find(encoder)
        return weights.fingerprint if weights else self.manifest.encoders.get(encoder, "")

    def check_overrides(self, methods: Sequence[MethodFacts]) -> None:
        """Refuses a typo without the real number of classes, so before the data is read or downloaded."""
        self._grid(classes=1).check(methods, self.catalog.methods.values())

    def plan(self, orders: Numbers | None, seeds: Numbers) -> list[Planned]:
        order_numbers, seed_numbers = self.orders(orders), parse_seeds(seeds)
        self.check_overrides(self.methods)
        configs = [config for method in self.methods for config in self.grid.asked(method)]
        return [
            Planned(config, order, seed)
            for seed in seed_numbers
            for config in configs
            for order in order_numbers
        ]

    def identity(self, run: Planned, code: str | None = None) -> Identity:
        return Identity(
            config=run.config,
            order=run.order,
            tasks=self.facts.orders[run.order - 1],
            seed=run.seed,
            split=self.split,
            data=self.data.fingerprint,
            encoder=self.encoder_fingerprint(str(run.config.settings["encoder"])),
            code=code or self.catalog.methods[run.config.method].code,
            engine=ENGINE_VERSION,
        )

    @cached_property
    def _by_id(self) -> dict[str, Record]:
        failures_first = sorted(self.unchanged, key=lambda record: record.outcome is not None)
        return {record.run_id: record for record in failures_first}

    def stored(self, runs: Iterable[Planned]) -> list[Record]:
        """The current records of these runs, failed ones too."""
        return [record for run in runs if (record := self._by_id.get(self.identity(run).run_id))]

    def finished(self, runs: Iterable[Planned]) -> list[Record]:
        return [record for record in self.stored(runs) if record.outcome]

    def missing(self, runs: Iterable[Planned]) -> list[Planned]:
        """Each run that has no finished, current record, once."""
        distinct = {self.identity(run).run_id: run for run in runs}
        return [run for run in distinct.values() if not self.finished([run])]

    def save_manifest(self) -> None:
        self.store.update_manifest(
            defaults=self.defaults,
            full_size=self.full_size,
            data={self.split: self.data},
            encoders={name: self.encoder_fingerprint(name) for name in self.encoders.names},
        )
