from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from clbench.cli.options import (
    Methods,
    MetricName,
    Orders,
    Outdated,
    TableSeeds,
    Tuned,
    TunedFrom,
    WithPublished,
    with_shared_options,
)

if TYPE_CHECKING:
    from clbench.planning.request import Request


@with_shared_options
def report(
    request: "Request",
    output: Annotated[
        Path | None, Option(metavar="DIR", help="Where to write. Beside the records by default.")
    ] = None,
    methods: Methods = None,
    orders: Orders = None,
    seeds: TableSeeds = None,
    tuned: Tuned = False,
    tuned_from: TunedFrom = None,
    outdated: Outdated = False,
    metric: MetricName = "accuracy",
    with_published: WithPublished = False,
    paper_tables: Annotated[
        bool, Option("--paper-tables", help="Add the paper's tables and claims on another benchmark.")
    ] = False,
) -> None:
    """Write every table, statistic and figure as one HTML page, and as Markdown."""
    from clbench.commands.report import make_report

    request = replace(
        request,
        methods=methods,
        tuned=tuned_from or tuned,
        outdated=outdated,
        metric=metric,
        with_published=with_published,
    )
    print(make_report(request, orders, seeds, output, paper_tables))
