from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from clbench.cli.options import Methods, Orders, Outdated, TableSeeds, Tuned, TunedFrom, with_shared_options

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
) -> None:
    """Write every table, statistic and figure as one HTML page, and as Markdown."""
    from clbench.commands.report import make_report

    request = replace(request, methods=methods, tuned=tuned_from or tuned, outdated=outdated)
    print(make_report(request, orders, seeds, output))
