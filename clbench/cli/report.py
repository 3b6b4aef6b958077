from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from clbench.cli.options import Methods, Orders, Seeds, with_shared_options

if TYPE_CHECKING:
    from clbench.planning.experiment import Request


@with_shared_options
def report(
    request: "Request",
    output: Annotated[
        Path | None, Option(metavar="DIR", help="Where to write. Beside the records by default.")
    ] = None,
    methods: Methods = "all",
    orders: Orders = None,
    seeds: Seeds = "0-4",
) -> None:
    """Write every table, statistic and figure as one HTML page, and as Markdown."""
    from clbench.execution.sweep import open_experiment
    from clbench.planning.current import results_of
    from clbench.reports.report import build_report, write_report

    with open_experiment(request) as experiment:
        folder = output or experiment.store.folder
        write_report(build_report(results_of(experiment, methods, orders, seeds)), folder)
    print(folder / "report.html")
