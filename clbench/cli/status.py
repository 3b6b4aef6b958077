from dataclasses import replace
from typing import TYPE_CHECKING

from clbench.cli.options import Methods, Orders, Seeds, Validation, with_shared_options

if TYPE_CHECKING:
    from clbench.planning.experiment import Request


@with_shared_options
def status(
    request: "Request",
    methods: Methods = "all",
    orders: Orders = None,
    seeds: Seeds = "0-4",
    validation: Validation = False,
) -> None:
    """Show done, running, failed, outdated and missing runs."""
    from clbench.commands.status import status_grid
    from clbench.execution.sweep import open_experiment

    with open_experiment(replace(request, validation=validation)) as experiment:
        print(status_grid(experiment, methods, orders, seeds))
