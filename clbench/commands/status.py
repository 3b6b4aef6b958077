"""`clbench status`: how far a sweep has come."""

from collections import Counter
from contextlib import suppress

from tabulate import tabulate

from clbench.commands.tune import review_winners
from clbench.execution.sweep import open_sweep
from clbench.planning.experiment import Experiment
from clbench.planning.request import Numbers, Request
from clbench.records.identity import Planned
from clbench.reports.gathering import results_of
from clbench.reports.results import Results

STATES = ("done", "running", "failed", "outdated", "missing")


def show_status(request: Request, orders: Numbers | None, seeds: Numbers) -> str:
    with open_sweep(request) as sweep:
        review_winners(sweep.experiment)
        return _status_grid(sweep.experiment, results_of(sweep.experiment, orders, seeds))


def _status_grid(experiment: Experiment, results: Results) -> str:
    current = {record.identity.place: record for record in results.records}
    stored = {
        record.identity.place
        for record in experiment.records
        if record.outcome and record.identity.split == experiment.split
    }

    def state(run: Planned) -> str:
        place = (run.config.key, run.order, run.seed)
        if place in current and current[place].outcome:
            return "done"
        identity = experiment.identity(run, results.methods[run.config.method].code)
        # A lock cannot be tried in a read-only folder.
        with suppress(OSError):
            if experiment.store.files(identity).is_running():
                return "running"
        return "failed" if place in current else "outdated" if place in stored else "missing"

    rows, total = [], Counter[str]()
    for config, _ in results.rows:
        cells = [
            Counter(state(Planned(config, order, seed)) for seed in results.seeds) for order in results.orders
        ]
        total += sum(cells, Counter())
        differences = results.grid.differences(results.methods[config.method], config)
        texts = [", ".join(f"{cell[name]} {name}" for name in STATES if cell[name]) for cell in cells]
        rows.append([config.method + (f" ({differences})" if differences else ""), *texts])
    lines = [
        tabulate(rows, ["Method", *(f"Order {order}" for order in results.orders)], disable_numparse=True),
        ", ".join(f"{total[name]} {name}" for name in STATES),
    ]
    if others := sum(record.outcome is not None for record in results.records) - total["done"]:
        lines.append(f"{others} more are done with other methods, orders, seeds or settings.")
    if total["outdated"]:
        lines.append("`clbench tables --outdated` shows the outdated runs as they were.")
    if total["failed"]:
        lines.append(f"The failed runs' logs are in {experiment.store.folder / 'logs'}")
    return "\n".join(lines)
