"""Gathering an experiment's current records for tables, and saying why any are missing."""

from collections import Counter
from dataclasses import replace

from clbench.planning.current import current_by_manifest, current_in, with_recorded
from clbench.planning.experiment import Experiment
from clbench.planning.grid import Grid, own_names
from clbench.planning.request import Numbers, Overrides, parse_seeds
from clbench.records.identity import Planned
from clbench.records.record import Record
from clbench.records.store import Store, is_published
from clbench.records.tuning import Tuning
from clbench.reports.paper.protocol import ablations
from clbench.reports.results import PROTOCOL_SEEDS, Results
from clbench.support.console import say
from clbench.support.errors import InputError


def results_of(experiment: Experiment, orders: Numbers | None, seeds: Numbers | None) -> Results:
    for key in experiment.grid.swept:
        raise InputError(f"a table never mixes values of {key}; give --set {key} one value")
    is_narrowed = experiment.request.names_methods
    if not experiment.trains:
        _point_to_other_runs(experiment)
    if is_published(experiment.root):
        results = published_results(experiment.store, experiment.overrides, experiment.grid.tuning)
        if not results.records:
            advice = "leave --tuned out" if results.grid.tuning else "add --tuned"
            raise InputError(f"{experiment.store.folder} holds no such runs; {advice}")
        only = (
            [one.name for one in experiment.methods if one.name in results.methods] if is_narrowed else None
        )
    else:
        current, chosen = current_in(experiment), experiment.methods
        records = [record for record in experiment.records if record in current]
        # Those that the profile does not suit have no rows.
        left_out = set() if is_narrowed else experiment.catalog.methods.keys() - {one.name for one in chosen}
        unasked = left_out & {record.method.name for record in records if record.method.is_extra}
        skipped = left_out - unasked
        known = with_recorded(experiment.catalog.methods, records)
        if tuning := experiment.grid.tuning:
            skipped |= known.keys() - tuning.methods.keys()
        results = Results(
            benchmark=experiment.facts,
            profile=experiment.profile,
            data=experiment.data,
            grid=experiment.grid,
            full_size=experiment.full_size,
            methods={name: method for name, method in known.items() if name not in skipped},
            records=records,
            orders=[],
            seeds=[],
            unasked=frozenset(unasked),
            ablations=ablations(experiment.grid, known),
            unverified=[name for name in current.methods if name not in experiment.catalog.methods],
        )
        only = [method.name for method in chosen] if is_narrowed else None
    results.grid.check(list(results.methods.values()))
    chosen_seeds = results.usual_seeds if seeds is None else parse_seeds(seeds)
    return replace(results, only=only, orders=experiment.orders(orders), seeds=chosen_seeds)


def published_results(
    store: Store, overrides: Overrides | None = None, tuning: Tuning | None = None
) -> Results:
    """From the folder alone: published figures stand whatever code and data are here now."""
    records = store.load()
    if not records:
        raise InputError(f"{store.folder} holds no published records")
    manifest = store.manifest(records)
    current, data = current_by_manifest(manifest, records, None), manifest.data["test"]
    defaults = manifest.defaults or records[-1].identity.config.settings
    grid = Grid(defaults, overrides or {}, data.classes, own_names(current.methods.values()), tuning)
    shown = [
        record
        for record in records
        if record in current
        and (grid.has_winner(record.method, record.identity.config) if tuning else not record.tuned)
    ]
    grid = replace(grid, overrides=_published_experiment(grid, shown) | grid.overrides)
    names = {record.method.name for record in shown}
    # Tuned runs have as many seeds as their publisher chose. The paper's protocol has five.
    seeds = sorted({record.identity.seed for record in shown} if tuning else []) or list(
        range(PROTOCOL_SEEDS)
    )
    return Results(
        benchmark=records[-1].benchmark,
        profile=records[-1].profile,
        data=data,
        grid=grid,
        full_size=manifest.full_size,
        methods={name: method for name, method in current.methods.items() if name in names},
        records=shown,
        orders=list(range(1, len(current.orders) + 1)),
        seeds=seeds,
        # The paper's rule is the best three of five. It flatters more with ten, and drops none of three.
        all_seeds=len(seeds) != PROTOCOL_SEEDS,
        usual_seeds=seeds,
        is_published=True,
        ablations=ablations(grid, current.methods),
    )


def _published_experiment(grid: Grid, records: list[Record]) -> Overrides:
    """Where all runs were made with --set, that of most runs. The tables would otherwise be empty."""
    usual = grid.experiment
    changes = Counter(
        tuple((key, value) for key in usual if (value := record.identity.config.settings[key]) != usual[key])
        for record in records
    )
    if () in changes or not changes:
        return {}
    return {key: [value] for key, value in changes.most_common(1)[0][0] if key not in grid.shadowed}


def _point_to_other_runs(experiment: Experiment) -> None:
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
    command = "clbench tables --run" + " --tuned" * bool(results.suffix)
    say(f"{len(missing)} run(s) are missing; `{command}` with the same options trains them.")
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
