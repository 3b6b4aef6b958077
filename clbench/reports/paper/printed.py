"""Our figures beside the paper's."""

import tomllib
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from clbench.data.spec import load_benchmark
from clbench.records.settings import PROFILES
from clbench.reports.results import Results
from clbench.reports.tables.table import DASH, Block, Entry, Row, Table, signed


@cache
def paper_figures() -> dict[str, Any]:
    return tomllib.loads((Path(__file__).parent / "printed.toml").read_text(encoding="utf-8"))


def has_papers_tasks(results: Results) -> bool:
    return results.benchmark.orders == [list(order) for order in load_benchmark("maml-cl").task_orders]


def differences_from_paper(results: Results) -> str:
    settings, theirs = results.grid.experiment, load_benchmark("maml-cl").settings
    differences = []
    if settings["encoder"] != PROFILES["paper"]["encoder"] or settings["frozen"]:
        state = "frozen" if settings["frozen"] else "fine-tuned"
        differences.append(
            f"the encoder is {settings['encoder']}, {state}, where the paper fine-tunes ALBERT-base-v2"
        )
    differences.append(
        {
            "synthetic": "the data is synthetic",
            "local": "the examples come from local files, and are not the paper's sample",
            "public": "the examples are our own sample of the public data sets, since the paper's is unknown",
        }[results.data.origin]
    )
    if any(settings[key] != theirs[key] for key in ("train_size", "test_size")):
        differences.append(
            f"the sizes are not the paper's {theirs['train_size']:,} and {theirs['test_size']:,}"
        )
    if results.grid.tuning:
        differences.append("each method is at the winner of our own search")
    if results.all_seeds:
        differences.append("the paper takes the best 3 of 5 seeds")
    return f"This differs from the paper's experiment: {'; '.join(differences)}."


def beside_paper(table: Table, results: Results) -> Table:
    """Keeps the rows that the paper has."""
    printed = paper_figures()[table.name]
    is_narrow = len(table.header) == table.label_columns + 1
    blocks = []
    for block in table.blocks:
        rows: list[Row] = []
        for row in block.rows:
            if theirs := printed["rows"].get(row.key):
                ours = [replace(entry, bold=False) for entry in row.entries]
                paper = [Entry(theirs[entry.slot or 0]) for entry in ours]
                gaps = [_difference(mine, other) for mine, other in zip(ours, paper, strict=True)]
                blank = [""] * len(row.labels)
                stacked = [
                    Row([*row.labels, "ours"], ours, planned=row.planned, asked=row.asked),
                    Row([*blank, "paper"], paper),
                    Row([*blank, "difference"], gaps),
                ]
                rows += [replace(row, entries=ours + paper + gaps)] if is_narrow else stacked
        if rows:
            blocks.append(Block(rows, block.header and _with_source(block.header, table)))
    header = (
        [*table.header[:-1], "Ours", "Paper", "Difference"]
        if is_narrow
        else _with_source(table.header, table)
    )
    notes = [differences_from_paper(results), *filter(None, [printed.get("note")])]
    notes += [note for note in table.notes if "is a ceiling" not in note]
    if any(entry.lacks_orders for block in blocks for row in block.rows for entry in row.entries):
        notes.append("An overall figure that lacks an order has no difference, since the paper's covers all.")
    return Table(
        table.name,
        f"{table.title} beside the paper's",
        table.what,
        header,
        blocks,
        notes,
        table.legend,
        table.provenance,
    )


def _with_source(header: list[str], table: Table) -> list[str]:
    return [*header[: table.label_columns], "Source", *header[table.label_columns :]]


def _difference(ours: Entry, paper: Entry) -> Entry:
    if ours.value is None or ours.lacks_orders:
        return Entry(DASH)
    return Entry(signed(round(ours.value, 2) - float(paper.text.split()[0])))
