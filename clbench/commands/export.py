"""`clbench export`: a results folder's runs, one row each."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from clbench.data.spec import load_benchmark
from clbench.discovery.finding import discover
from clbench.discovery.groups import table_position
from clbench.execution.pool import Pool
from clbench.execution.sweep import describer, open_sweep
from clbench.planning.current import current_by_manifest
from clbench.planning.grid import Grid, own_names, show
from clbench.planning.request import DEFAULT_BENCHMARK, Request, profile_name
from clbench.records.record import MethodFacts
from clbench.records.settings import PROFILES
from clbench.records.store import Store, is_published, results_root
from clbench.reports.export import run_row
from clbench.support.console import say
from clbench.support.errors import InputError


def export_rows(request: Request, validation: bool, failed: bool, outdated: bool) -> list[dict[str, Any]]:
    """Every benchmark and profile of the folder, unless the request names one."""
    root = results_root(request.results)
    if request.results and not root.is_dir():
        raise InputError(f"the results folder {root} does not exist")
    stores = [store for store in Store.all_under(root) if store.folder.name in PROFILES]
    if request.profile:
        stores = [store for store in stores if store.folder.name == profile_name(request.profile)]
    if request.benchmark:
        name = load_benchmark(request.benchmark).name
        stores = [store for store in stores if store == Store.under(root, name, store.folder.name)]
    with Pool() as pool:
        found = (
            None
            if is_published(root) or not stores
            else discover(request.methods_dirs, describer(pool), retry_broken=False).methods
        )
    stored = [
        row
        for store in stores
        for row in _store_rows(store, request, found)
        if validation or row["split"] == "test"
    ]
    wanted = {"finished": True, "failed": failed, "outdated": outdated}
    rows = [row for row in stored if wanted[row["status"]]]
    for status, count in Counter(row["status"] for row in stored if not wanted[row["status"]]).items():
        say(f"{count:,} {status} run(s) are left out; --{status} adds them.")
    keys = ("benchmark", "profile", "split", "variant", "order", "seed")
    return sorted(
        rows,
        key=lambda row: (
            row["benchmark"],
            row["profile"],
            table_position(row["method"]),
            row["train_size"] or 0,
            *map(row.get, keys),
            row["run_id"],
        ),
    )


def _store_rows(
    store: Store, request: Request, found: Mapping[str, MethodFacts] | None
) -> Iterator[dict[str, Any]]:
    if not (records := store.load()):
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
    shadowed = own_names(record.method for record in records)
    for record in records:
        config = record.identity.config
        grid = Grid(manifest.defaults or config.settings, request.overrides, record.data.classes, shadowed)
        if grid.admits(record.method, config):
            variant = show(grid.variant(record.method, config)) if manifest.defaults else record.variant
            status = "outdated" if record not in current else "finished" if record.outcome else "failed"
            yield run_row(record, variant, status)
