"""`clbench tables`: training what tables lack, then writing them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from clbench.execution.scheduler import Summary
from clbench.execution.sweep import Execution, open_sweep
from clbench.planning.experiment import Experiment
from clbench.planning.request import Request
from clbench.records.store import is_published
from clbench.reports.formats import FORMATS
from clbench.reports.gathering import explain_gaps, results_of
from clbench.reports.results import Results
from clbench.reports.table import Table, planned_runs
from clbench.reports.table_names import build_table, parse_table_names, table_files
from clbench.support.console import say
from clbench.support.errors import unknown
from clbench.support.files import write_text


@dataclass(frozen=True)
class TableChoice:
    names: Sequence[str]
    output: str
    all_seeds: bool
    compare_paper: bool
    versus: str | None
    orders: str | None
    seeds: str

    def build(self, experiment: Experiment) -> tuple[Results, list[Table]]:
        results = replace(results_of(experiment, self.orders, self.seeds), all_seeds=self.all_seeds)
        return results, [
            build_table(name, results, self.compare_paper, self.versus)
            for name in parse_table_names(self.names)
        ]


def make_tables(
    request: Request, choice: TableChoice, execution: Execution, run: bool
) -> tuple[str, Summary]:
    if choice.output not in FORMATS:
        raise unknown("format", choice.output, FORMATS)
    parse_table_names(choice.names)
    summary = Summary()
    with open_sweep(request, execution, trains=run) as sweep:
        experiment = sweep.experiment
        if run:
            # A typo is refused before the data is read or downloaded.
            experiment.catalog.select(request.methods)
            experiment.orders(choice.orders)
            experiment.check_overrides(list(experiment.catalog.methods.values()))
            planned = planned_runs(choice.build(experiment)[1])
            summary = sweep.train([run for run in planned if run.config.method in experiment.catalog.methods])
        results, tables = choice.build(experiment)
        # A published folder's tables change only with its records.
        if not is_published(experiment.root):
            explain_gaps(experiment, results, planned_runs(tables))
            for name, text in table_files(tables, dict.fromkeys(["md", "latex", choice.output])).items():
                write_text(experiment.store.folder / name, text)
            say(f"Wrote {', '.join(table.name for table in tables)} to {experiment.store.folder}")
    return "\n".join(map(FORMATS[choice.output][1], tables)), summary
