"""`clbench check`: retraining stored runs from scratch, to see whether their numbers still come out."""

import tempfile
from dataclasses import replace
from pathlib import Path

from clbench.commands.handover import CODE_FOLDER
from clbench.commands.publish import merged
from clbench.commands.published_files import refresh, stale_files, withdraw_files
from clbench.data.spec import built_in_names, load_benchmark
from clbench.execution.sweep import Execution, open_sweep
from clbench.planning.current import current_in
from clbench.planning.experiment import Experiment
from clbench.planning.request import DEFAULT_BENCHMARK, Numbers, Request, parse_seeds, profile_name
from clbench.records.identity import Config, Planned
from clbench.records.record import Record
from clbench.records.store import PACK, Store, is_published
from clbench.records.tuning import TUNED_FILE
from clbench.reports.drift import Finding, compare_runs
from clbench.support.console import warn
from clbench.support.errors import InputError
from clbench.support.files import editing


def check(
    request: Request,
    against: Path,
    orders: Numbers | None,
    seeds: Numbers | None,
    jobs: int | None,
    update: bool,
) -> list[Finding]:
    """With `update`, the new records replace the old, and the findings show what changed."""
    if not Store.all_under(against):
        if (against / "runs").is_dir() or (against / PACK).exists():
            raise InputError(
                f"{against} is one profile's folder; use --against {against.resolve().parents[1]}"
            )
        raise InputError(f"{against} holds no records; name a results folder with --against")
    if request.results and Path(request.results).resolve() != against.resolve():
        warn(
            f"this checks {against}, and ignores --results; "
            f"to check that folder, use --against {request.results}"
        )
    with tempfile.TemporaryDirectory(prefix="clbench-check-") as scratch:
        benchmark = request.benchmark or _likely_benchmark(request, against)
        store = Store.under(against, load_benchmark(benchmark).name, profile_name(request.profile))
        tuned = store.folder / TUNED_FILE if request.tuned is True else request.tuned
        request = replace(request, benchmark=benchmark, results=scratch, tuned=tuned)
        with open_sweep(request, Execution(jobs), trains=True) as sweep:
            experiment = sweep.experiment
            stored = _choose(_on_this_data(experiment, store), experiment, orders, seeds)
            if update and is_published(against):
                _refuse_a_partial_update(stored, store.load(), experiment)
            _require_their_code(stored, experiment, store)
            runs = [_same_run(record, experiment) for record in stored]
            summary = sweep.train(runs, announce=False)
            fresh = {record.identity.place: record for record in experiment.finished(runs)}
    pairs = [
        (old, fresh.get((run.config.key, run.order, run.seed))) for old, run in zip(stored, runs, strict=True)
    ]
    findings = [compare_runs(old, new) for old, new in pairs]
    if update:
        summary.raise_on_failure()
        _replace(against, store, [(old, new) for old, new in pairs if new])
    if is_published(against):
        findings += [
            Finding(name, [], problem, is_file=True) for name, problem in stale_files(against).items()
        ]
    return findings


def _likely_benchmark(request: Request, against: Path) -> str:
    names = {store.folder.parent.name for store in Store.all_under(against)} & set(built_in_names())
    if len(names) == 1:
        return names.pop()
    return (
        "demo" if is_published(against) and "demo" in names and not request.data_folder else DEFAULT_BENCHMARK
    )


def _on_this_data(experiment: Experiment, store: Store) -> list[Record]:
    records = [record for record in store.load() if record.outcome and record.identity.split == "test"]
    if not records:
        raise InputError(
            f"{store.folder} holds no finished runs; choose another --benchmark, --profile or --against"
        )
    advice = "Use the records' data, or train on yours with `clbench run` and check --against those results."
    if not experiment.corpus.is_local and all(record.data.origin == "local" for record in records):
        raise InputError(
            f"these records come from local files, and a download would give other examples; "
            f"pass --data.\n{advice}"
        )
    if not (same := [record for record in records if record.identity.data == experiment.data.fingerprint]):
        raise InputError(
            f"these records are of other data (fingerprint {records[-1].identity.data[:8]}, and yours is "
            f"{experiment.data.fingerprint[:8]}), so their numbers would not come out.\n{advice}"
        )
    return list({record.identity.place: record for record in same}.values())


def _choose(
    records: list[Record], experiment: Experiment, orders: Numbers | None, seeds: Numbers | None
) -> list[Record]:
    names = [method.name for method in experiment.methods]
    order_numbers, seed_numbers = experiment.orders(orders), None if seeds is None else parse_seeds(seeds)
    chosen = [
        record
        for record in records
        if (not experiment.request.names_methods or record.method.name in names)
        and record.identity.order in order_numbers
        and (seed_numbers is None or record.identity.seed in seed_numbers)
        and experiment.grid.admits(record.method, record.identity.config)
    ]
    if not chosen:
        raise InputError(
            "no stored run has these methods, orders, seeds and settings, so there is nothing to check"
        )
    return sorted(chosen, key=lambda record: record.title)


def _require_their_code(records: list[Record], experiment: Experiment, store: Store) -> None:
    lacking = sorted({record.method.name for record in records} - experiment.catalog.methods.keys())
    if lacking and (folder := store.folder / CODE_FOLDER).is_dir():
        raise InputError(f"the code of {', '.join(lacking)} runs only if you name it: --methods-dir {folder}")


def _same_run(record: Record, experiment: Experiment) -> Planned:
    """Matched by settings. A setting added since then takes its default."""
    run = record.identity
    (method,) = experiment.catalog.select([run.config.method])
    encoder = str(run.config.settings["encoder"])
    if experiment.encoder_fingerprint(encoder) != run.encoder:
        raise InputError(f"the weights of {encoder} here are not those that the records were trained with")
    if experiment.facts.orders[run.order - 1] != run.tasks:
        raise InputError(
            f"order {run.order} of the benchmark is no longer {', '.join(run.tasks)}, as in the records"
        )
    default = experiment.grid.default(method)
    options = {key: run.config.options.get(key, value) for key, value in default.options.items()}
    return Planned(
        Config(method=method.name, settings=default.settings | run.config.settings, options=options),
        run.order,
        run.seed,
    )


def _refuse_a_partial_update(chosen: list[Record], stored: list[Record], experiment: Experiment) -> None:
    """The runs left over could not stand beside the new ones, and a published folder would lose them."""
    current, ids = current_in(experiment), {record.run_id for record in chosen}
    changed = {record.method.name for record in chosen if record not in current}
    if left := sorted(
        {one.method.name for one in stored if one.method.name in changed and one.run_id not in ids}
    ):
        raise InputError(
            f"the published runs of {', '.join(left)} are outdated, so --update must retrain all of them; "
            "leave out --orders, --seeds, --set and --tuned"
        )


def _replace(root: Path, store: Store, pairs: list[tuple[Record, Record]]) -> None:
    fresh = [new.model_copy(update={"tuned": old.tuned, "winner": old.winner}) for old, new in pairs]
    if is_published(root):
        with editing(root):
            withdraw_files(root, store)
            store.pack(merged(store.load(), fresh))
            refresh(root, store)
        return
    for (old, _), new in zip(pairs, fresh, strict=True):
        store.files(new.identity).finish(new)
        if old.run_id != new.run_id:
            store.remove_single(old)
