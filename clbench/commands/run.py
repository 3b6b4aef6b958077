"""`clbench run`: training what is missing."""

from clbench.commands.tune import review_winners
from clbench.execution.scheduler import Summary
from clbench.execution.sweep import Execution, open_sweep
from clbench.planning.grid import Grid
from clbench.planning.request import Numbers, Request
from clbench.records.record import Record, run_title


def run_sweep(
    request: Request, execution: Execution, orders: Numbers | None, seeds: Numbers
) -> tuple[list[Record], Grid, Summary]:
    """Gives the finished runs among those asked for, and the grid that names their variants."""
    with open_sweep(request, execution, trains=True) as sweep:
        experiment = sweep.experiment
        runs = experiment.plan(orders, seeds)
        review_winners(experiment)
        summary = sweep.train(runs)
        return experiment.finished(runs), experiment.grid, summary


def list_missing(request: Request, execution: Execution, orders: Numbers | None, seeds: Numbers) -> str:
    with open_sweep(request, execution) as sweep:
        experiment = sweep.experiment
        runs = experiment.plan(orders, seeds)
        missing, lines = experiment.missing(runs), []
    for config, order, seed in missing:
        differences = experiment.grid.differences(experiment.catalog.methods[config.method], config)
        lines.append(run_title(config.method, differences, order, seed))
    return "\n".join(
        [*lines, f"{len(missing)} run(s) would be trained; {len(runs) - len(missing)} are done."]
    )
