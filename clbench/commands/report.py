"""`clbench report`: every table and figure on one page."""

import tempfile
from pathlib import Path

from clbench.commands.output import require_results_folder, view_name
from clbench.commands.tune import review_winners
from clbench.execution.sweep import open_sweep
from clbench.planning.request import Numbers, Request
from clbench.reports.gathering import explain_unused, refuse_if_all_are_outdated, results_of
from clbench.reports.report import build_report, write_report
from clbench.support.console import warn
from clbench.support.errors import InputError


def make_report(
    request: Request, orders: Numbers | None, seeds: Numbers | None, output: Path | None, paper_tables: bool
) -> Path:
    with open_sweep(request) as sweep:
        experiment = sweep.experiment
        require_results_folder(experiment)
        refuse_if_all_are_outdated(experiment)
        results = results_of(experiment, orders, seeds)
        if not experiment.records:
            raise InputError(f"{experiment.store.folder} holds no runs to report on")
        review_winners(experiment)
        explain_unused(experiment, results)
        report = build_report(results, paper_tables=paper_tables)
        if output:
            return write_report(report, output)
        folder = experiment.store.folder / view_name(experiment, results)
    try:
        return write_report(report, folder)
    except OSError as error:
        warn(f"{folder} cannot be written to ({error.strerror}); choose a lasting place with --output")
        return write_report(report, Path(tempfile.mkdtemp(prefix="clbench-report-")))
