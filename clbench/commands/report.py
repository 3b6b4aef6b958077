"""`clbench report`: every table and figure on one page."""

from pathlib import Path

from clbench.execution.sweep import open_sweep
from clbench.planning.request import Numbers, Request
from clbench.reports.gathering import results_of
from clbench.reports.report import build_report, write_report


def make_report(request: Request, orders: Numbers | None, seeds: Numbers, output: Path | None) -> Path:
    with open_sweep(request) as sweep:
        folder = output or sweep.experiment.store.folder
        write_report(build_report(results_of(sweep.experiment, orders, seeds)), folder)
    return folder / "report.html"
