"""`clbench publish`: copying the current runs into a published folder."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from clbench.commands.handover import files_to_hand_over, hand_over
from clbench.commands.published_files import refresh, withdraw_files
from clbench.execution.sweep import open_sweep
from clbench.planning.current import current_in
from clbench.planning.experiment import Experiment
from clbench.planning.request import Request
from clbench.planning.winners import published_winners, tuning_of, with_all_runs
from clbench.records.record import Record
from clbench.records.store import PUBLISHED_MARKER, Store, is_published
from clbench.records.tuning import add_searches, stored_tuning
from clbench.reports.gathering import point_to_other_runs
from clbench.support.console import say
from clbench.support.errors import InputError
from clbench.support.files import editing, write_text

DEFAULT_PUBLISHED = Path("results/published")
_MARKER_TEXT = "clbench shows these records as they are, and never uses them in place of training.\n"


def publish(request: Request, root: Path) -> int:
    """Adds the current runs, in place of their methods' runs on older code. Gives their number."""
    with open_sweep(request) as sweep:
        return _publish(sweep.experiment, root)


def _publish(experiment: Experiment, root: Path) -> int:
    if Store.all_under(root) and not is_published(root):
        raise InputError(f"{root} is a working results folder; publish into another one")
    records = current_in(experiment).among(record for record in experiment.records if record.outcome)
    if not records:
        point_to_other_runs(experiment)
        raise InputError(f"{experiment.store.folder} holds no finished, current runs to publish")
    with editing(root):
        return _add(experiment, records, root)


def _add(experiment: Experiment, records: list[Record], root: Path) -> int:
    store = Store.under(root, experiment.benchmark.name, experiment.profile)
    old = store.load()
    if any(record.identity.data != experiment.data.fingerprint for record in old):
        raise InputError(
            f"{store.folder} holds records of other data; remove it, or choose another folder with --to"
        )
    files = files_to_hand_over(experiment, records)
    write_text(root / PUBLISHED_MARKER, _MARKER_TEXT)
    withdraw_files(root, store)
    _publish_searches(experiment, records, store)
    grid = replace(experiment.grid, tuning=stored_tuning(store.folder))

    def is_of_a_past_winner(record: Record) -> bool:
        return record.tuned and not grid.is_based_on_winner(record)

    if past := sum(map(is_of_a_past_winner, records)):
        say(f"{past} run(s) of other winners are left out; --tuned-from FILE names the winners to publish.")
    records = [record for record in records if not is_of_a_past_winner(record)]
    kept = [record for record in old if not is_of_a_past_winner(record)]
    # Before the runs, since it says which of them are variants.
    kept_keys = {"defaults", "full_size", "encoders"}
    store.update_manifest(
        **{key: getattr(experiment.manifest, key) for key in kept_keys}, data={"test": experiment.data}
    )
    store.pack(merged(kept, records))
    refresh(root, store)
    hand_over(files, root, store)
    return len(records)


def merged(old: list[Record], new: list[Record]) -> list[Record]:
    """A method's old runs stay only if the new ones are of the same code, inputs and engine."""
    versions = {record.method.name: (record.identity.code, record.identity.engine) for record in new}
    encoders = {record.identity.config.settings["encoder"]: record.identity.encoder for record in new}
    places = {record.identity.place for record in new}
    inputs = {name: value for record in new for name, value in record.inputs.items()}
    kept, dropped = [], Counter[str]()
    for record in (record for record in old if record.identity.place not in places):
        run = record.identity
        is_same_code = versions.get(record.method.name, (run.code, run.engine)) == (run.code, run.engine)
        is_same_code &= record.method.name not in versions or record.agrees_with(inputs)
        if is_same_code and encoders.get(run.config.settings["encoder"], run.encoder) == run.encoder:
            kept.append(record)
        else:
            dropped[record.method.name] += 1
    for name, count in dropped.items():
        say(f"{count} published run(s) of {name} are taken down, because they are outdated.")
    return kept + new


def _publish_searches(experiment: Experiment, records: list[Record], store: Store) -> None:
    """A winner that has no runs yet must not displace a published one that has."""
    request, folder = experiment.request, experiment.store
    has_winners = stored_tuning(folder.folder) or published_winners(request, folder)
    if tuning := experiment.grid.tuning or (has_winners and tuning_of(replace(request, tuned=True), folder)):
        if not experiment.grid.tuning:
            tuning = with_all_runs(tuning, experiment.records)
        grid = replace(experiment.grid, tuning=tuning)
        names = {run.method.name for run in records if grid.has_winner(run.method, run.identity.config)}
        if searches := {name: search for name, search in tuning.methods.items() if name in names}:
            add_searches(store.folder, searches)
