"""`clbench bench --project`: the time of Table 1, from a short sweep of the paper's methods."""

import tempfile
import time
from dataclasses import replace

from tabulate import tabulate

from clbench.execution.sweep import open_sweep
from clbench.planning.request import DEFAULT_SEEDS, Request
from clbench.records.settings import make_settings

_SHRINK = 10


def project_table1(request: Request) -> str:
    """The sweep has the usual number of workers, so that runs share a GPU as they would in the table."""
    with tempfile.TemporaryDirectory() as results:
        request = replace(request, methods="paper", results=results)
        with open_sweep(request, trains=True) as sweep:
            whole = sweep.experiment.plan(None, DEFAULT_SEEDS)
            settings = make_settings(whole[0].config.settings)
            sample = sweep.experiment.corpus.sample(settings)
        sizes = {
            "train_size": min(len(task.train.texts) for task in sample),
            "test_size": min(len(task.test.texts) for task in sample if task.test),
            "curve_size": settings.curve_size,
        }
        shrunk = {key: [max(size // _SHRINK, 1)] for key, size in sizes.items()}
        with open_sweep(replace(request, overrides=request.overrides | shrunk), trains=True) as sweep:
            runs = sweep.experiment.plan(1, 0)
            # Before the clock starts, since inputs are cached.
            sweep.prepare(runs)
            started = time.perf_counter()
            sweep.train(runs, announce=False).raise_on_failure()
            elapsed, records = time.perf_counter() - started, sweep.experiment.finished(runs)
            workers = min(sweep.pool.size, len(runs))
    training = sum(record.result.seconds for record in records) / workers
    # Starting a run takes as long at any size.
    minutes = (training * _SHRINK + max(elapsed - training, 0)) * len(whole) / len(runs) / 60
    rates = [
        [record.method.name, sum(rows for rows, _ in record.rows.values()) / record.result.seconds]
        for record in records
    ]
    return "\n\n".join(
        [
            tabulate(rates, ["Method", "Stream examples/s, with scoring"], "pipe", floatfmt=",.1f"),
            f"Table 1 would take about {minutes:,.0f} minutes: {len(whole)} runs, {workers} at a time, in "
            f"{settings.precision}. That is projected from {len(runs)} runs on a tenth of the examples.",
        ]
    )
