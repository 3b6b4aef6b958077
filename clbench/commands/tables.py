"""`clbench tables`: training what tables lack, then writing them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from clbench.commands.output import require_results_folder, view_name
from clbench.commands.tune import review_winners, tune
from clbench.execution.scheduler import Summary
from clbench.execution.sweep import Execution, Sweep, open_sweep
from clbench.planning.experiment import Experiment
from clbench.planning.metrics import find_metric
from clbench.planning.request import DEFAULT_SEEDS, Request, parse_seeds
from clbench.records.store import is_published
from clbench.reports.gathering import explain_gaps, explain_unused, refuse_if_all_are_outdated, results_of
from clbench.reports.results import Results
from clbench.reports.table_names import SUMMARY, build_table, parse_table_names, table_files
from clbench.reports.tables.formats import FORMATS
from clbench.reports.tables.table import Table, planned_runs
from clbench.support.console import say, warn
from clbench.support.errors import InputError, unknown
from clbench.support.files import safe_name, write_files, write_text


@dataclass(frozen=True)
class TableChoice:
    names: Sequence[str]
    output: str
    all_seeds: bool
    compare_paper: bool
    versus: str | None
    orders: str | None
    seeds: str | None

    def __post_init__(self) -> None:
        if self.output not in FORMATS:
            raise unknown("format", self.output, FORMATS)
        if self.is_summary and len(parse_table_names(self.names)) > 1:
            raise InputError("summary spans boards, so ask for it alone")
        parse_seeds(DEFAULT_SEEDS if self.seeds is None else self.seeds)

    @property
    def has_leaderboard(self) -> bool:
        return self.is_summary or "leaderboard" in parse_table_names(self.names)

    @property
    def is_summary(self) -> bool:
        return SUMMARY in parse_table_names(self.names)

    def build(self, experiment: Experiment) -> tuple[Results, list[Table]]:
        results = results_of(experiment, self.orders, self.seeds)
        results = replace(results, all_seeds=self.all_seeds or results.all_seeds)
        return results, [
            build_table(name, results, self.compare_paper, self.versus)
            for name in parse_table_names(self.names)
        ]


def tune_first(
    request: Request, choice: TableChoice, execution: Execution, run: bool, trials: int, seeds: str
) -> bool:
    """Whether the winners are ready, which they are not while a cluster has the trials."""
    if not run or request.tuned is not True:
        raise InputError("--trials needs --run and --tuned, and no --tuned-from")
    if winners := tune(request, execution, trials, choice.orders, seeds):
        say(winners)
    return winners is not None


def make_tables(
    request: Request, choice: TableChoice, execution: Execution, run: bool
) -> tuple[str, Summary]:
    with open_sweep(request, execution, trains=run) as sweep:
        experiment = sweep.experiment
        results, tables, summary = gather(sweep, choice)
        # A published folder's tables change only with its records.
        if experiment.records and not is_published(experiment.root):
            write_tables(tables, view_name(experiment, results), choice, experiment.store.folder)
    return "\n".join(map(FORMATS[choice.output][1], tables)), summary


def gather(sweep: Sweep, choice: TableChoice) -> tuple[Results, list[Table], Summary]:
    """A sweep that trains first trains what the tables lack."""
    experiment, summary = sweep.experiment, Summary()
    if experiment.trains:
        # A typo is refused before the data is read or downloaded.
        experiment.catalog.select(experiment.request.methods)
        experiment.orders(choice.orders)
        experiment.check_overrides(list(experiment.catalog.methods.values()))
        find_metric(experiment.request.metric, experiment.catalog)
    else:
        require_results_folder(experiment)
        refuse_if_all_are_outdated(experiment)
    review_winners(experiment)
    if experiment.trains:
        planned = planned_runs(choice.build(experiment)[1])
        summary = sweep.train([run for run in planned if run.config.method in experiment.catalog.methods])
    results, tables = choice.build(experiment)
    explain_unused(experiment, results)
    if not (is_published(experiment.root) or experiment.request.outdated):
        explain_gaps(experiment, results, planned_runs(tables))
    return results, tables, summary


def write_tables(
    tables: list[Table],
    view: str,
    choice: TableChoice,
    folder: Path,
    pictures: dict[str, bytes] | None = None,
) -> None:
    stems = []
    try:
        write_files(folder, pictures or {})
        for table in tables:
            versus = choice.versus if table.name.startswith("comparisons") else None
            stems.append("-".join(filter(None, [table.name, versus and f"versus-{safe_name(versus)}", view])))
            for name, text in table_files(table, stems[-1], folder, choice.output).items():
                write_text(folder / name, text)
    except OSError as error:
        warn(f"the tables are only printed, because {folder} cannot be written to: {error.strerror}")
    else:
        say(f"Wrote {', '.join(stems)} to {folder}")
