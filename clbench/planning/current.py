"""Deciding which stored records are current, and handing those to the reports."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from clbench.discovery.method import table_position
from clbench.planning.experiment import (
    Experiment,
    Numbers,
    parse_seeds,
)
from clbench.planning.grid import Grid, Overrides
from clbench.records.record import MethodFacts, Record
from clbench.records.settings import ENGINE_VERSION, EXPERIMENT_KEYS
from clbench.records.store import Manifest, Store, is_published
from clbench.reports.results import PROTOCOL_SEEDS, Results
from clbench.support.console import say
from clbench.support.errors import InputError


@dataclass(frozen=True)
class Current:
    """What a record must have been trained with to count."""

    methods: Mapping[str, MethodFacts]
    # By split.
    data: Mapping[str, str]
    encoder: Callable[[str], str | None]
    orders: list[list[str]]
    # None for published records, which stand whatever code made them.
    engine: int | None

    def __contains__(self, record: Record) -> bool:
        run = record.identity
        return (
            (
                self.engine is None
                or (run.code, run.engine) == (self.methods[run.config.method].code, self.engine)
            )
            and run.data == self.data.get(run.split)
            and run.encoder == self.encoder(str(run.config.settings["encoder"]))
            and self.orders[run.order - 1 : run.order] == [run.tasks]
        )


def _with_recorded(found: Mapping[str, MethodFacts], records: list[Record]) -> dict[str, MethodFacts]:
    """A method whose file is not in sight is known by its newest record."""
    methods = {record.method.name: record.method for record in records} | dict(found)
    return {name: methods[name] for name in sorted(methods, key=table_position)}


def current_in(experiment: Experiment) -> Current:
    methods = _with_recorded(experiment.catalog.methods, experiment.records)
    data = {str(experiment.split): experiment.data.fingerprint}
    return Current(methods, data, experiment.encoder_fingerprint, experiment.facts.orders, ENGINE_VERSION)


def current_by_manifest(
    manifest: Manifest, records: list[Record], found: Mapping[str, MethodFacts] | None
) -> Current:
    data = {split: facts.fingerprint for split, facts in manifest.data.items()}
    engine = None if found is None else ENGINE_VERSION
    return Current(
        _with_recorded(found or {}, records),
        data,
        manifest.encoders.get,
        records[-1].benchmark.orders,
        engine,
    )


def results_of(experiment: Experiment, methods: str, orders: Numbers | None, seeds: Numbers) -> Results:
    for key in EXPERIMENT_KEYS:
        if len(experiment.overrides.get(key, [])) > 1:
            raise InputError(f"a table never mixes values of {key}; give --set {key} one value")
    if not experiment.trains:
        _point_to_other_runs(experiment)
    if is_published(experiment.root):
        results = published_results(experiment.store, experiment.overrides)
        only = (
            None
            if methods == "all"
            else [
                method.name for method in experiment.catalog.select(methods) if method.name in results.methods
            ]
        )
    else:
        current, chosen = current_in(experiment), experiment.catalog.select(methods)
        records = [record for record in experiment.records if record in current]
        results = Results(
            benchmark=experiment.facts,
            profile=experiment.profile,
            data=experiment.data,
            grid=experiment.grid,
            full_size=experiment.full_size,
            methods=_with_recorded(experiment.catalog.methods, records),
            records=records,
            orders=[],
            seeds=[],
            unverified=[name for name in current.methods if name not in experiment.catalog.methods],
        )
        only = None if methods == "all" else [method.name for method in chosen]
    results.grid.check(list(results.methods.values()))
    return replace(results, only=only, orders=experiment.orders(orders), seeds=parse_seeds(seeds))


def published_results(store: Store, overrides: Overrides | None = None) -> Results:
    """From the folder alone: published figures stand whatever code and data are here now."""
    records = store.load()
    if not records:
        raise InputError(f"{store.folder} holds no published records")
    manifest = store.manifest(records)
    current, data = current_by_manifest(manifest, records, None), manifest.data["test"]
    defaults = manifest.defaults or records[-1].identity.config.settings
    return Results(
        benchmark=records[-1].benchmark,
        profile=records[-1].profile,
        data=data,
        grid=Grid(defaults, overrides or {}, data.classes),
        full_size=manifest.full_size,
        methods=dict(current.methods),
        records=[record for record in records if record in current],
        orders=list(range(1, len(current.orders) + 1)),
        seeds=list(range(PROTOCOL_SEEDS)),
    )


def _point_to_other_runs(experiment: Experiment) -> None:
    """For a user who has left out --benchmark or --profile."""
    others = [store for store in Store.all_under(experiment.root) if store != experiment.store]
    if others and not experiment.records:
        names = [store.folder.relative_to(experiment.root).as_posix() for store in others]
        say(
            f"{experiment.root} has runs only for: {', '.join(names)}. Choose with --benchmark and --profile."
        )


def explain_gaps(experiment: Experiment, results: Results) -> None:
    """Says why a folder's runs are not in the tables just built."""
    finished = {record.identity.place for record in results.records if record.outcome}
    if not (missing := {(run.config.key, run.order, run.seed) for run in results.wanted} - finished):
        return
    say(f"{len(missing)} run(s) are missing; `clbench tables --run` trains them.")
    if outdated := missing & {
        record.identity.place
        for record in experiment.records
        if record.outcome and record.identity.split == "test"
    }:
        say(f"{len(outdated)} of them are stored, but outdated: their code, data or encoder has changed.")
    ours = results.grid.experiment
    settings = [record.identity.config.settings for record in results.records]
    others = {
        " ".join(f"--set {key}={values[key] or 'all'}" for key in ours if values.get(key) != ours[key])
        for values in settings
    }
    if others := others - {"", f"--set train_size={results.full_size}"}:
        say(f"The folder also holds runs for: {'; '.join(sorted(others))}")
