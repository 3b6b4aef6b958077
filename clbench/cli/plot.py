from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from clbench.cli.options import (
    Methods,
    MetricName,
    Orders,
    TableSeeds,
    Tuned,
    TunedFrom,
    WithPublished,
    with_shared_options,
)

if TYPE_CHECKING:
    from clbench.execution.sweep import Execution
    from clbench.planning.request import Request


@with_shared_options
def plot(
    request: "Request",
    execution: "Execution",
    setting: Annotated[str, Argument(help="KEY, or METHOD.KEY for one method.")],
    run: Annotated[bool, Option("--run", help="First train the values of --set.")] = False,
    output: Annotated[
        Path | None, Option(metavar="DIR", help="Where to write. Beside the records by default.")
    ] = None,
    methods: Methods = None,
    orders: Orders = None,
    seeds: TableSeeds = None,
    tuned: Tuned = False,
    tuned_from: TunedFrom = None,
    metric: MetricName = "accuracy",
    with_published: WithPublished = False,
) -> None:
    """Draw the metric against a swept setting, as PNG and PDF, and print its figures."""
    from clbench.commands.plot import make_plot

    request = replace(
        request, methods=methods, tuned=tuned_from or tuned, metric=metric, with_published=with_published
    )
    print(make_plot(request, execution, setting, run, orders, seeds, output), end="")
