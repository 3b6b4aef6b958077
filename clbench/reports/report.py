"""The whole report: every table and figure, as files and as one page."""

import base64
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import jinja2

from clbench.planning.metrics import ACCURACY
from clbench.reports.captions import provenance
from clbench.reports.figure_list import draw_all
from clbench.reports.figures.drawing import Picture
from clbench.reports.figures.tuning import draw_tuning
from clbench.reports.paper.printed import has_papers_tasks
from clbench.reports.results import Results
from clbench.reports.table_names import PAPER_TABLES, build_table, suits_any_metric, table_files
from clbench.reports.tables.formats import FORMATS, markdown_text, to_markdown
from clbench.reports.tables.table import Table
from clbench.reports.wording import counted
from clbench.support.files import write_files

_DETAILS = "Errors and variants"


@dataclass(frozen=True)
class Report:
    name: str
    title: str
    summary: str
    # Tables by heading.
    sections: dict[str, list[Table]]
    pictures: list[Picture]
    # The names of the tables that would be all dashes.
    omitted: list[str]

    @property
    def tables(self) -> list[Table]:
        return [table for tables in self.sections.values() for table in tables]

    def files(self, folder: Path | None = None) -> dict[str, bytes]:
        texts = {f"{self.name}.md": self._markdown(), f"{self.name}.html": self._html()}
        for table in self.tables:
            texts |= table_files(table, table.name, folder)
        files = {name: text.encode() for name, text in texts.items()}
        for picture in self.pictures:
            files |= picture.files()
        return files

    def _markdown(self) -> str:
        parts = [f"# {markdown_text(self.title)}\n", f"{markdown_text(self.summary)}\n"]
        for heading, tables in self.sections.items():
            parts += [f"## {heading}\n", *map(to_markdown, tables)]
        if self.pictures:
            parts.append("## Figures\n")
        parts += [
            f"**{picture.title}.** {markdown_text(picture.caption)}\n\n"
            f"![{picture.title}]({picture.name}.png)\n"
            for picture in self.pictures
        ]
        return "\n".join(parts)

    def _html(self) -> str:
        loader = jinja2.FileSystemLoader(Path(__file__).parent / "templates")
        environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
        environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
        return environment.get_template("report.html").render(report=self) + "\n"


def build_report(
    results: Results,
    render: bool = True,
    only_pictures: Collection[str] | None = None,
    paper_tables: bool = False,
) -> Report:
    """Without `render`, which takes seconds, pictures have no bytes."""
    sections = _sections(results, paper_tables)
    # Only a working report on the paper's tasks keeps an empty table, as a list of what is left to run.
    keeps_empty = has_papers_tasks(results) and not results.is_published
    omitted = [
        table.name
        for heading, tables in sections.items()
        for table in tables
        if table.is_empty and (heading == _DETAILS or not keeps_empty)
    ]
    sections = {
        heading: kept
        for heading, tables in sections.items()
        if (kept := [table for table in tables if table.name not in omitted])
    }
    pictures = draw_all(results, render, only_pictures, paper_tables)
    if results.searches and (only_pictures is None or "tuning" in only_pictures):
        labels = {name: results.label(name, None) for name in results.searches}
        pictures.append(draw_tuning(results.searches, labels, render=render))
    finished = sum(record.outcome is not None for record in results.records)
    failed = len(results.records) - finished
    runs = counted(finished, "finished run") + (f" and {failed} failed" if failed else "")
    summary = f"{provenance(results)} {runs}; a dash has none."
    name = results.benchmark.name + (" (synthetic)" if results.benchmark.synthetic else "")
    title = f"clbench: {name}, profile {results.profile}" + (", tuned" if results.grid.tuning else "")
    return Report(f"report{results.suffix}", title, summary, sections, pictures, omitted)


def _sections(results: Results, paper_tables: bool) -> dict[str, list[Table]]:
    is_papers, trained = has_papers_tasks(results), {run.method.name for run in results.records}
    with_runs = replace(results, only=[name for name in results.only or results.methods if name in trained])
    shown = results if is_papers else with_runs

    def tables(*names: str) -> dict[str, Table]:
        return {
            name: build_table(name, shown)
            for name in names
            if results.metric is ACCURACY or suits_any_metric(name)
        }

    numbered = tables(*PAPER_TABLES) if is_papers or paper_tables else {}
    claims = list(tables("claims").values()) if numbered else []
    # The other views of a table without runs would add nothing.
    filled = [name for name, table in numbered.items() if not table.is_empty]
    every_seed, is_comparable = replace(shown, all_seeds=True), is_papers and results.metric is ACCURACY
    return {
        "What the results mean": [
            *(claims if is_papers else []),
            build_table("leaderboard", with_runs),
            *tables("statistics", "comparisons").values(),
        ],
        _DETAILS: [build_table(name, with_runs) for name in ("errors", "variants")],
        "The paper's tables": [table for name, table in numbered.items() if int(name) <= 6],
        "The appendix": [table for name, table in numbered.items() if int(name) > 6],
        "Without the best-3 selection": [
            build_table(name, every_seed) for name in filled if not results.all_seeds
        ],
        "Beside the paper": [
            build_table(name, results, compare_paper=True) for name in filled if is_comparable
        ],
        "The paper's claims on this benchmark": [] if is_papers else claims,
    }


def write_report(report: Report, folder: Path) -> Path:
    """Gives the page. An older file of a table that is now empty would mislead, so it is removed."""
    write_files(folder, report.files(folder))
    for name in report.omitted:
        for suffix, _ in FORMATS.values():
            (folder / f"{name}.{suffix}").unlink(missing_ok=True)
    return folder / f"{report.name}.html"


def comparable_text(content: bytes) -> bytes:
    """A report file without its pictures, whose bytes depend on Matplotlib's version."""
    return re.sub(rb'(<img alt="[^"]*") src="[^"]*"', rb"\1", content.replace(b"\r\n", b"\n"))
