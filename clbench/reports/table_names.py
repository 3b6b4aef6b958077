"""Every table by name, and the files that it is written to."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from clbench.planning.metrics import ACCURACY
from clbench.reports.captions import machine_notes
from clbench.reports.paper import tables as paper_tables
from clbench.reports.paper.claims import claims
from clbench.reports.paper.printed import beside_paper, has_papers_tasks
from clbench.reports.paper.protocol import BEST_METHOD
from clbench.reports.results import Results
from clbench.reports.standings import ranked_among, standings
from clbench.reports.tables.errors import errors
from clbench.reports.tables.formats import FORMATS
from clbench.reports.tables.leaderboard import leaderboard
from clbench.reports.tables.statistics import comparisons, statistics
from clbench.reports.tables.table import Table
from clbench.reports.tables.variants import variants
from clbench.support.errors import InputError, unknown

PAPER_TABLES: dict[str, Callable[[Results], Table]] = {
    "1": paper_tables.table1,
    "2": paper_tables.table2,
    "3": paper_tables.table3,
    "4": paper_tables.table4,
    "5": paper_tables.table5,
    "6": paper_tables.table6,
    "8": paper_tables.table8,
    "9": paper_tables.table9,
}
TABLE_NAMES = [*PAPER_TABLES, "statistics", "comparisons", "claims", "leaderboard", "variants", "errors"]
# It spans boards, so "all" leaves it out.
SUMMARY = "summary"
_OF_ACCURACY_ALONE = ("3", "4", "5", "6", "8", "9", "claims")


def parse_table_names(given: Sequence[str]) -> list[str]:
    names: list[str] = []
    for part in ",".join(given).split(","):
        if span := re.fullmatch(r"([1-9])-([1-9])", part):
            names += [name for name in PAPER_TABLES if span[1] <= name <= span[2]] or [part]
        else:
            names += TABLE_NAMES if part == "all" else [part]
    if "7" in names:
        raise InputError("unknown table '7': the paper's Table 7 compares ideas, and has no figures")
    for name in names:
        if name not in (*TABLE_NAMES, SUMMARY):
            raise unknown("table", name, [*TABLE_NAMES, SUMMARY, "all"])
    return list(dict.fromkeys(names))


def build_table(name: str, results: Results, compare_paper: bool = False, versus: str | None = None) -> Table:
    if results.metric is not ACCURACY and (compare_paper or not suits_any_metric(name)):
        what = "--compare-paper" if compare_paper else f"table {name}"
        raise InputError(f"{what} is about accuracy; --metric suits tables 1, 2, leaderboard and summary")
    if name in PAPER_TABLES:
        table = _paper_table(name, results, compare_paper)
    elif name == "comparisons":
        if versus and versus != BEST_METHOD and versus not in results.methods:
            raise unknown("method", versus, results.methods)
        table = comparisons(results, versus or _usual_rival(results))
    else:
        builders = (statistics, claims, leaderboard, variants, errors)
        table = {build.__name__: build for build in builders}[name](results)
    table.name += results.suffix
    table.notes += machine_notes(results, (run for row in table.rows for run in row.planned))
    return table


def suits_any_metric(name: str) -> bool:
    return name not in _OF_ACCURACY_ALONE


def _usual_rival(results: Results) -> str:
    """The paper's best on its own benchmark, and elsewhere the best row."""
    ranked = [] if has_papers_tasks(results) else ranked_among(results, standings(results))
    return ranked[0].config.method if ranked else BEST_METHOD


def _paper_table(name: str, results: Results, compare_paper: bool) -> Table:
    table = PAPER_TABLES[name](results)
    if compare_paper:
        if not has_papers_tasks(results):
            raise InputError(
                f"the paper has no figures for {results.benchmark.name}; leave --compare-paper out"
            )
        table = beside_paper(table, results)
    if results.all_seeds:
        table.name += "-all-seeds"
    if compare_paper:
        table.name += "-compare-paper"
    return table


def table_files(table: Table, stem: str, folder: Path | None, *more_formats: str) -> dict[str, str]:
    """Markdown, LaTeX, and any format that the folder holds already, so that no older file stays."""
    return {
        f"{stem}.{suffix}": write(table)
        for name, (suffix, write) in FORMATS.items()
        if name in ("md", "latex", *more_formats) or (folder and (folder / f"{stem}.{suffix}").exists())
    }
