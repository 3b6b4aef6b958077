"""The whole report: every table and figure, as files and as one page."""

import base64
import re
from dataclasses import dataclass, replace
from pathlib import Path

import jinja2

from clbench.reports.captions import provenance
from clbench.reports.drawing import Picture
from clbench.reports.figures import draw_all
from clbench.reports.formats import markdown_text, to_markdown
from clbench.reports.paper.printed import has_papers_tasks
from clbench.reports.results import Results
from clbench.reports.table import Table
from clbench.reports.table_names import PAPER_TABLES, build_table, table_files
from clbench.support.files import atomic


@dataclass(frozen=True)
class Report:
    title: str
    summary: str
    # Tables by heading.
    sections: dict[str, list[Table]]
    pictures: list[Picture]

    @property
    def tables(self) -> list[Table]:
        return [table for tables in self.sections.values() for table in tables]

    def files(self) -> dict[str, bytes]:
        texts = table_files(self.tables) | {"report.md": self._markdown(), "report.html": self._html()}
        files = {name: text.encode() for name, text in texts.items()}
        for picture in self.pictures:
            files |= {f"{picture.name}.png": picture.png, f"{picture.name}.pdf": picture.pdf}
        return files

    def _markdown(self) -> str:
        parts = [f"# {markdown_text(self.title)}\n", f"{markdown_text(self.summary)}\n"]
        for heading, tables in self.sections.items():
            parts += [f"## {heading}\n", *map(to_markdown, tables)]
        parts += ["## Figures\n"] * bool(self.pictures)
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


def build_report(results: Results, render: bool = True) -> Report:
    every_seed = replace(results, all_seeds=True)
    main = [name for name in PAPER_TABLES if int(name) <= 6]
    sections = {
        "What the results mean": [
            build_table(name, results) for name in ("claims", "statistics", "comparisons")
        ],
        "The paper's tables": [build_table(name, results) for name in main],
        "The appendix": [build_table(name, results) for name in PAPER_TABLES if name not in main],
    }
    # The other views of a table without runs would add nothing.
    filled = [
        name
        for name in PAPER_TABLES
        if any(entry.value is not None for row in build_table(name, results).rows for entry in row.entries)
    ]
    sections["Without the best-3 selection"] = [build_table(name, every_seed) for name in filled]
    if has_papers_tasks(results):
        sections["Beside the paper"] = [build_table(name, results, compare_paper=True) for name in filled]
    finished = sum(record.outcome is not None for record in results.records)
    failed = len(results.records) - finished
    runs = f"{finished:,} finished run(s)" + (f" and {failed} failed" if failed else "")
    summary = f"{provenance(results)} {runs}; a dash has none."
    name = results.benchmark.name + " (synthetic)" * results.benchmark.synthetic
    title = f"clbench: {name}, profile {results.profile}"
    sections = {heading: tables for heading, tables in sections.items() if tables}
    return Report(title, summary, sections, draw_all(results, render))


def write_report(report: Report, folder: Path) -> None:
    for name, content in report.files().items():
        with atomic(folder / name) as file:
            file.write(content)


def comparable_text(content: bytes) -> bytes:
    """A report file without its pictures, whose bytes depend on Matplotlib's version."""
    return re.sub(rb"data:image/png;base64,[^\"]*", b"", content.replace(b"\r\n", b"\n"))
