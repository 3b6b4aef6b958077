from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Option

from clbench.cli.options import (
    Methods,
    Orders,
    Seeds,
    Tuned,
    TunedFrom,
    Validation,
    WithPublished,
    with_shared_options,
)

if TYPE_CHECKING:
    from clbench.execution.sweep import Execution
    from clbench.planning.request import Request


@with_shared_options
def run(
    request: "Request",
    execution: "Execution",
    methods: Methods = None,
    orders: Orders = None,
    seeds: Seeds = "0-4",
    validation: Validation = False,
    dry_run: Annotated[bool, Option("--dry-run", help="List what would be trained.")] = False,
    tuned: Tuned = False,
    tuned_from: TunedFrom = None,
    with_published: WithPublished = False,
) -> None:
    """Train the runs that are not finished yet."""
    from clbench.commands.run import list_missing, run_sweep
    from clbench.reports.sweep_summary import summarise_sweep

    request = replace(
        request,
        validation=validation,
        methods=methods,
        tuned=tuned_from or tuned,
        with_published=with_published,
    )
    if dry_run:
        print(list_missing(request, execution, orders, seeds))
        return
    records, grid, summary = run_sweep(request, execution, orders, seeds)
    print(summarise_sweep(records, grid), end="")
    summary.raise_on_failure()
