"""`clbench plot`: the metric against a swept setting."""

from dataclasses import replace
from pathlib import Path

from clbench.commands.output import require_results_folder, view_name
from clbench.commands.tune import review_winners
from clbench.execution.sweep import Execution, open_sweep
from clbench.planning.grid import Grid
from clbench.planning.request import DEFAULT_SEEDS, Numbers, Request
from clbench.records.record import Record
from clbench.records.settings import Settings
from clbench.reports.captions import provenance
from clbench.reports.figures.drawing import draw
from clbench.reports.figures.sweeps import sweep_figure, value_text
from clbench.reports.gathering import results_of
from clbench.reports.results import Results
from clbench.reports.sweeps import Sweeps, sweeps_over
from clbench.reports.tables.formats import to_markdown
from clbench.reports.tables.statistics import interval_text
from clbench.reports.tables.table import Block, Entry, Row, Table
from clbench.reports.wording import numbered
from clbench.support.console import say
from clbench.support.errors import InputError, unknown
from clbench.support.files import safe_name, write_files


def make_plot(
    request: Request,
    execution: Execution,
    target: str,
    run: bool,
    orders: Numbers | None,
    seeds: Numbers | None,
    output: Path | None,
) -> str:
    """`target` is KEY or METHOD.KEY. Gives the plotted figures as a table."""
    scope, _, setting = target.rpartition(".")
    request = replace(request, methods=scope or request.methods)
    swept = {name: values for name, values in request.overrides.items() if name.rpartition(".")[2] == setting}
    others = {name: values for name, values in request.overrides.items() if name not in swept}
    if several := [name for name, values in others.items() if len(values) > 1]:
        raise InputError(f"a plot of {setting} holds the other settings fixed; give {several[0]} one value")
    with open_sweep(request, execution, trains=run) as sweep:
        review_winners(sweep.experiment)
        if run:
            sweep.train(sweep.experiment.plan(orders, seeds or DEFAULT_SEEDS)).raise_on_failure()
        asked = replace(sweep.experiment.grid, overrides=swept, tuning=None)
    with open_sweep(replace(request, overrides=others), announce=False) as sweep:
        experiment = sweep.experiment
        require_results_folder(experiment)
        results = results_of(experiment, orders, seeds)
        name = "-".join(filter(None, [f"plot-{safe_name(target)}", view_name(experiment, results)]))
    sweeps = _sweeps(replace(results, records=_admitted(results, asked)), setting)
    (picture,) = draw(results, (sweep_figure(results, sweeps, name) for _ in range(1)), render=True)
    folder = output or experiment.store.folder
    write_files(folder, picture.files())
    say(f"Wrote {' and '.join(picture.files())} to {folder}")
    return to_markdown(_table(results, sweeps, picture.title))


def _admitted(results: Results, asked: Grid) -> list[Record]:
    """Where --set gives the setting's values, only those."""
    return [
        run
        for run in results.records
        if asked.admits(results.methods.get(run.method.name, run.method), run.identity.config)
    ]


def _sweeps(results: Results, setting: str) -> Sweeps:
    known = dict.fromkeys(
        [*Settings.model_fields, *(key for one in results.methods.values() for key in one.defaults)]
    )
    if setting not in known:
        raise unknown("setting", setting, known)
    if not (sweeps := sweeps_over(results, setting)).points:
        raise InputError(
            f"no method has runs that differ in {setting} alone; add --run --set {setting}=A,B,C, "
            "and give the --tuned, --set and --seeds that the runs had"
        )
    return sweeps


def _table(results: Results, sweeps: Sweeps, title: str) -> Table:
    metric = results.metric
    rows = [
        Row(
            [results.label(method, results.config(method), sweeps.setting), value_text(value)],
            [Entry(metric.text(one.mean.value) + one.mark), Entry(interval_text(one.mean, metric=metric))],
        )
        for method, points in sweeps.points.items()
        for value in sweeps.values
        if (one := points.get(value)) and one.mean
    ]
    what = f"{metric.axis} over {numbered('order', sweeps.orders)} and all seeds. The bars are 95% intervals."
    header = ["Method", sweeps.setting, metric.title, "95% interval"]
    return Table("plot", title, what, header, [Block(rows)], provenance=provenance(results))
