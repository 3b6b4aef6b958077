"""`clbench export`: a results folder's runs, one row each."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from clbench.data.spec import load_benchmark
from clbench.discovery.finding import discover
from clbench.discovery.groups import table_position
from clbench.execution.pool import Pool
from clbench.execution.sweep import describer, open_sweep
from clbench.models.weights import find_weights, public_name
from clbench.planning.current import current_by_manifest
from clbench.planning.grid import Grid, show
from clbench.planning.request import DEFAULT_BENCHMARK, Request, profile_name
from clbench.planning.winners import published_winners, tuning_of
from clbench.records.record import MethodFacts
from clbench.records.settings import PROFILES
from clbench.records.store import Manifest, Store, is_published, results_root, shipped_root, with_published
from clbench.records.tuning import TUNED_FILE
from clbench.reports.export import run_row
from clbench.support.console import say
from clbench.support.errors import InputError


def export_rows(request: Request, validation: bool, failed: bool, outdated: bool) -> list[dict[str, Any]]:
    """Every benchmark and profile of the folder, unless the request names one."""
    root = results_root(request.results)
    if request.results and not root.is_dir():
        raise InputError(f"the results folder {root} does not exist")
    stores = [store for store in Store.all_under(root) if store.folder.name in PROFILES]
    if request.with_published:
        shipped = [Store(root.joinpath(*one.folder.parts[-2:])) for one in Store.all_under(shipped_root())]
        stores += [store for store in shipped if store not in stores]
    if request.profile:
        stores = [store for store in stores if store.folder.name == profile_name(request.profile)]
    if request.benchmark:
        name = load_benchmark(request.benchmark).name
        stores = [store for store in stores if store == Store.under(root, name, store.folder.name)]
    if request.tuned is True:
        stores = [
            store
            for store in stores
            if (store.folder / TUNED_FILE).exists() or published_winners(request, store)
        ]
        if not stores:
            raise InputError(
                f"there are no winners: no {TUNED_FILE} was found in {root}. `clbench tune` writes it."
            )
    with Pool() as pool:
        found = (
            None
            if is_published(root) or not stores
            else discover(request.methods_dirs, describer(pool), retry_broken=False).methods
        )
    placed = [pair for store in stores for pair in _store_rows(store, request, found)]
    placed = [(method, row) for method, row in placed if validation or row["split"] == "test"]
    keys = ("split", "variant", "order", "seed", "run_id")
    placed.sort(
        key=lambda pair: (
            pair[1]["benchmark"],
            pair[1]["profile"],
            table_position(pair[0]),
            pair[1]["train_size"] or 0,
            *map(pair[1].get, keys),
        )
    )
    if found is not None:
        _note_unverified([method for method, row in placed if row["status"] == "finished"], found)
    stored = [row for _, row in placed]
    wanted = {"finished": True, "failed": failed, "outdated": outdated}
    rows = [row for row in stored if wanted[row["status"]]]
    for status, count in Counter(row["status"] for row in stored if not wanted[row["status"]]).items():
        say(f"{count:,} {status} run(s) are left out; --{status} adds them.")
    return rows


def _note_unverified(methods: list[MethodFacts], found: Mapping[str, MethodFacts]) -> None:
    for name in sorted({method.name for method in methods} - found.keys()):
        say(f"The file of {name} was not found or did not load, so its latest runs are given as they are.")


def _store_rows(
    store: Store, request: Request, found: Mapping[str, MethodFacts] | None
) -> Iterator[tuple[MethodFacts, dict[str, Any]]]:
    records = store.load()
    if request.with_published:
        records = with_published(records, store.shipped.load())
    if not records:
        return
    manifest = store.manifest(records)
    current = current_by_manifest(manifest, records, found)
    if found is not None and (
        request.benchmark or (request.data and records[-1].benchmark.name == DEFAULT_BENCHMARK)
    ):
        for split in {record.identity.split for record in records}:
            asked = replace(request, profile=store.folder.name, validation=split == "validation")
            with open_sweep(asked, announce=False) as sweep:
                experiment = sweep.experiment
                data = {**current.data, split: experiment.data.fingerprint}
                current = replace(current, data=data, orders=experiment.facts.orders)
    if found is not None:
        current = replace(current, encoder=_weights_now(request, manifest))
    tuning = tuning_of(request, store)
    shown = set(map(id, current.among(records)))
    for record in records:
        config = record.identity.config
        grid = Grid(manifest.defaults or config.settings, request.overrides, record.data.classes, tuning)
        if grid.admits(record.method, config):
            variant = show(grid.variant(record.method, config)) if manifest.defaults else record.variant
            status = "outdated" if id(record) not in shown else "finished" if record.outcome else "failed"
            yield record.method, run_row(record, variant, status)


def _weights_now(request: Request, manifest: Manifest) -> Callable[[str], str | None]:
    """Each encoder's fingerprint. Where its files are out of sight, the last sweep's stands in."""
    settings = load_benchmark(request.benchmark).settings if request.benchmark else {}
    given = [*filter(None, [settings.get("encoder")]), *request.overrides.get("encoder", [])]
    folders = [str(Path(name).expanduser()) if name.startswith("~") else name for name in map(str, given)]
    places = {public_name(folder): folder for folder in folders}

    @cache
    def fingerprint(name: str) -> str | None:
        if weights := find_weights(places.get(name, name)):
            return weights.fingerprint
        say(f"The encoder {name} is not in sight, so it is taken as unchanged; --set encoder=DIR checks it.")
        return manifest.encoders.get(name)

    return fingerprint
