"""Every stored variant that the leaderboard has no row for."""

from dataclasses import replace

from clbench.planning.grid import show
from clbench.records.identity import Config
from clbench.reports.captions import provenance
from clbench.reports.results import Results
from clbench.reports.standings import standing_of, standings
from clbench.reports.tables.statistics import interval_text
from clbench.reports.tables.table import DASH, Block, Entry, Row, Table
from clbench.reports.wording import number_list


def variants(results: Results) -> Table:
    grid, metric, shown = results.grid, results.metric, {one.config.key for one in standings(results)}
    configs = {
        run.identity.config.key: run.identity.config
        for run in results.records
        if run.method.name in (results.only or results.methods)
        and (grid.is_based_on_winner(run) if grid.tuning else not run.tuned)
    }
    # A variant may have had seeds of its own.
    every = replace(results, seeds=sorted({run.identity.seed for run in results.records}))
    rows = []
    for config in (config for key, config in configs.items() if key not in shown):
        if mean := (one := standing_of(every, config)).mean:
            texts = [
                metric.text(mean.value),
                interval_text(mean, metric=metric),
                number_list(sorted(one.orders)),
                str(mean.seeds),
            ]
            rows.append(Row([one.label, _other_experiment(results, config)], list(map(Entry, texts))))
    return Table(
        "variants",
        "Variants",
        f"{metric.axis} of every other stored variant, over all of its orders and seeds.",
        ["Method", "Experiment", metric.title, "95% interval", "Orders", "Seeds"],
        [Block(sorted(rows, key=lambda row: row.labels))],
        ["Orders differ in difficulty, so compare only rows that have the same ones."],
        provenance=provenance(results),
    )


def _other_experiment(results: Results, config: Config) -> str:
    usual = results.grid.experiment
    return show({key: config.settings[key] for key in usual if config.settings[key] != usual[key]}) or DASH
