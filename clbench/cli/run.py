from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Option

from clbench.cli.options import Methods, Orders, Seeds, Validation, with_shared_options

if TYPE_CHECKING:
    from clbench.execution.sweep import Execution
    from clbench.planning.experiment import Request


@with_shared_options
def run(
    request: "Request",
    execution: "Execution",
    methods: Methods = "all",
    orders: Orders = None,
    seeds: Seeds = "0-4",
    validation: Validation = False,
    dry_run: Annotated[bool, Option("--dry-run", help="List what would be trained.")] = False,
) -> None:
    """Train the runs that are not finished yet."""
    from clbench.execution.sweep import list_missing, open_experiment, train
    from clbench.reports.summary import summarise_sweep

    with open_experiment(
        replace(request, validation=validation), execution, trains=not dry_run
    ) as experiment:
        runs = experiment.plan(methods, orders, seeds)
        if dry_run:
            print(list_missing(experiment, runs))
            return
        summary = train(experiment, runs, execution)
        print(summarise_sweep(experiment.finished(runs), experiment.grid), end="")
    summary.raise_on_failure()
