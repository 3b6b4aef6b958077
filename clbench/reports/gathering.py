"""Gathering an experiment's records for tables, and saying why any are missing."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from clbench.discovery.groups import EXTRA_METHODS, PAPER_METHODS, REFERENCE_METHODS, expand_names
from clbench.planning.current import (
    current_by_manifest,
    current_in,
    last_outdated,
    with_recorded,
)
from clbench.planning.experiment import Experiment
from clbench.planning.grid import Grid
from clbench.planning.predictions import measured
from clbench.planning.request import Numbers, Overrides, Request, parse_seeds
from clbench.records.identity import Planned
from clbench.records.record import Record
from clbench.records.settings import Value, profile_defaults
from clbench.records.store import Store, is_published
from clbench.records.tuning import Tuning
from clbench.reports.paper.printed import has_papers_tasks
from clbench.reports.paper.protocol import ablations
from clbench.reports.results import PROTOCOL_SEEDS, Results
from clbench.support.console import say
from clbench.support.errors import InputError, unknown


def results_of(experiment: Experiment, orders: Numbers | None, seeds: Numbers | None) -> Results:
    for key in experiment.grid.swept:
        raise InputError(f"a table never mixes values of {key}; give --set {key} one value")
    if not experiment.trains:
        point_to_other_runs(experiment)
    if is_published(experiment.root):
        results = published_results(experiment.store, experiment.overrides, experiment.grid.tuning)
        if not results.records:
            advice = "leave --tuned out" if results.grid.tuning else "add --tuned"
            raise InputError(f"{experiment.store.folder} holds no such runs; {advice}")
        results.only = _named(experiment.request, results.methods)
    elif experiment.request.outdated:
        results = _outdated_results(experiment)
    else:
        results = _current_results(experiment)
    results.grid.check(list(results.methods.values()))
    chosen_seeds = results.usual_seeds if seeds is None else parse_seeds(seeds)
    return replace(
        results,
        orders=experiment.orders(orders),
        seeds=chosen_seeds,
        metric=measured(experiment, results.records),
        predictions=experiment.store.predictions,
    )


def explain_unused(experiment: Experiment, results: Results) -> None:
    """Says why runs that are at hand have no part in the results."""
    metric, asked = results.metric, results.only or results.methods
    records = [run for run in results.records if run.method.name in asked]
    if names := {run.method.name: None for run in records if run.outcome and metric.read(run) is None}:
        cause = "keep no predictions" if metric.own else f"record no {metric.name}"
        say(f"Runs of {', '.join(names)} {cause}, and are left out.")
    if experiment.request.with_published:
        _explain_unused_published(experiment)


def _explain_unused_published(experiment: Experiment) -> None:
    if not experiment.published:
        say(f"No published run of this benchmark and profile has the metric {experiment.metric.name}.")
    current, asked = current_in(experiment), [method.name for method in experiment.methods]
    if names := {
        run.method.name: None
        for run in experiment.published
        if run.method.name in asked and run not in current
    }:
        say(f"The published runs of {', '.join(names)} are of other data, encoder or code than yours.")


def _current_results(experiment: Experiment) -> Results:
    current, chosen = current_in(experiment), [method.name for method in experiment.methods]
    records = current.among(experiment.records)
    is_narrowed, found = experiment.request.names_methods, experiment.catalog.methods
    # Those that the profile does not suit have no rows.
    left_out = set() if is_narrowed else found.keys() - chosen
    unasked = left_out & {record.method.name for record in records} & set(EXTRA_METHODS)
    skipped = left_out - unasked
    known, published = with_recorded(found, records), set(map(id, experiment.published))
    if tuning := experiment.grid.tuning:
        skipped |= known.keys() - tuning.methods.keys()
    return Results(
        benchmark=experiment.facts,
        profile=experiment.profile,
        data=experiment.data,
        grid=experiment.grid,
        full_size=experiment.full_size,
        methods={name: method for name, method in known.items() if name not in skipped},
        records=records,
        borrowed=[record for record in records if id(record) in published],
        orders=[],
        seeds=[],
        only=chosen if is_narrowed else None,
        unasked=frozenset(unasked),
        ablations=ablations(experiment.grid, known),
        unverified=[name for name in current.methods if name not in found],
    )


def _outdated_records(experiment: Experiment) -> list[Record]:
    current = current_in(experiment)
    return [one for one in experiment.records if one.identity.split == "test" and one not in current]


def _outdated_results(experiment: Experiment) -> Results:
    records = _outdated_records(experiment)
    only = _named(experiment.request, {record.method.name for record in records})
    records = [record for record in records if only is None or record.method.name in only]
    if not records:
        raise InputError(f"{experiment.store.folder} holds no outdated runs; leave --outdated out")
    results = _as_recorded(
        last_outdated(records, experiment.catalog.methods), experiment.grid, experiment.full_size
    )
    return replace(
        results, only=only and [name for name in only if name in results.methods], is_outdated=True
    )


def refuse_if_all_are_outdated(experiment: Experiment) -> None:
    """Tables of dashes would take the place of those that the user has."""
    if experiment.request.outdated or is_published(experiment.root):
        return
    stored = [record for record in experiment.records if record.identity.split == "test"]
    if stored and len(_outdated_records(experiment)) == len(stored):
        if experiment.request.with_published:
            _explain_unused_published(experiment)
        raise InputError(
            f"all {len(stored):,} run(s) in {experiment.store.folder} are outdated: clbench, their code, "
            "what it reads, their data or their encoder has changed. --outdated shows them as they were, "
            + " ".join(["and `clbench tables --run` trains them again.", *experiment.explain_changes(stored)])
        )


def published_results(
    store: Store, overrides: Overrides | None = None, tuning: Tuning | None = None
) -> Results:
    """From the folder alone: published figures stand whatever code and data are here now."""
    records = store.load()
    if not records:
        raise InputError(f"{store.folder} holds no published records")
    manifest = store.manifest(records)
    current = current_by_manifest(manifest, records, None)
    # Never a run's own settings, since that run may be a variant.
    defaults = manifest.defaults or profile_defaults(records[-1].profile)
    grid = Grid(defaults, overrides or {}, manifest.data["test"].classes, tuning)
    shown = current.among(records)
    results = _as_recorded(shown or records, grid, manifest.full_size)
    # The paper's protocol fixes the orders and seeds. Any other board has those that its publisher chose.
    if results.records and (tuning or not has_papers_tasks(results)):
        results.orders = sorted({record.identity.order for record in results.records})
        results.seeds = sorted({record.identity.seed for record in results.records})
    # The paper's rule is the best three of five. It flatters more with ten, and drops none of three.
    all_seeds = len(results.seeds) != PROTOCOL_SEEDS
    return replace(results, usual_seeds=results.seeds, all_seeds=all_seeds, is_published=True)


def _as_recorded(records: list[Record], grid: Grid, full_size: int | None) -> Results:
    """Methods, data and orders are as the records have them."""
    newest, grid = records[-1], replace(grid, classes=records[-1].data.classes)
    shown = [
        record for record in records if (grid.is_based_on_winner(record) if grid.tuning else not record.tuned)
    ]
    grid = replace(grid, overrides=_recorded_experiment(grid, shown) | grid.overrides)
    methods = with_recorded({}, shown)
    return Results(
        benchmark=newest.benchmark,
        profile=newest.profile,
        data=newest.data,
        grid=grid,
        full_size=full_size,
        methods=methods,
        records=shown,
        orders=list(range(1, len(newest.benchmark.orders) + 1)),
        seeds=list(range(PROTOCOL_SEEDS)),
        ablations=ablations(grid, methods),
        untuned=records if grid.tuning else [],
    )


def _recorded_experiment(grid: Grid, records: list[Record]) -> Overrides:
    """Where no run has the usual settings, those of most runs. The tables would otherwise be empty."""
    usual = grid.experiment
    changes = Counter(
        tuple((key, value) for key in usual if (value := record.identity.config.settings[key]) != usual[key])
        for record in records
    )
    allowed = [change for change, _ in changes.most_common() if not dict(change).keys() & grid.overrides]
    # A smaller change that all the others include is a default that has changed since.
    least = next((one for one in allowed if all(set(one) <= set(other) for other in allowed)), None)
    return {key: [value] for key, value in (next(iter(allowed), ()) if least is None else least)}


def _named(request: Request, recorded: Collection[str]) -> list[str] | None:
    """The recorded methods that --methods names, or None for all."""
    if request.methods is None or not request.names_methods:
        return None
    names = expand_names(request.methods, recorded)
    for name in names:
        if name not in (*recorded, *PAPER_METHODS, *REFERENCE_METHODS, *EXTRA_METHODS):
            raise unknown("method", name, recorded)
    return [name for name in names if name in recorded]


def point_to_other_runs(experiment: Experiment) -> None:
    """For a user who has left out --benchmark or --profile."""
    others = [store for store in Store.all_under(experiment.root) if store != experiment.store]
    if others and not experiment.records:
        names = [store.folder.relative_to(experiment.root).as_posix() for store in others]
        say(
            f"{experiment.root} has runs only for: {', '.join(names)}. Choose with --benchmark and --profile."
        )


def explain_gaps(experiment: Experiment, results: Results, planned: list[Planned]) -> None:
    """Says why a folder's runs are not in the tables just built."""
    finished = {record.identity.place for record in results.records if record.outcome}
    if not (missing := {(run.config.key, run.order, run.seed) for run in planned} - finished):
        return
    command = "clbench tables --run --tuned" if results.grid.tuning else "clbench tables --run"
    say(f"{len(missing)} run(s) are missing; `{command}` with the same options trains them.")
    if outdated := missing & {
        record.identity.place
        for record in experiment.records
        if record.outcome and record.identity.split == "test"
    }:
        say(f"{len(outdated)} of them are stored, but outdated; --outdated shows those as they were.")
        for line in experiment.explain_changes(
            one for one in experiment.records if one.identity.place in outdated
        ):
            say(line)
    ours = results.grid.experiment
    settings = [record.identity.config.settings for record in results.records]
    others = {
        " ".join(f"--set {key}={_as_typed(key, values[key])}" for key in ours if values.get(key) != ours[key])
        for values in settings
    }
    if others := others - {"", f"--set train_size={results.full_size}"}:
        say(f"The folder also holds runs for: {'; '.join(sorted(others))}")


def _as_typed(key: str, value: Value) -> Value:
    return value if value is not None else "all" if key.endswith("_size") else "none"
