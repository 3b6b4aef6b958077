"""The pages of a project's manual that quote its published folder."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from clbench.reports.tables.formats import markdown_grid
from clbench.reports.tables.table import Table
from clbench.support.files import write_text

# <!-- published: TABLE --> ... <!-- end -->. "TABLE: A; B" shows only the rows with those labels.
_EXCERPT = re.compile(
    r"(?P<start><!-- published: (?P<name>\S+)(?:: (?P<rows>[^\n]+?))? -->\n).*?(?P<end><!-- end -->)",
    re.DOTALL,
)


def linked_files(root: Path, board: str) -> set[str]:
    link = re.compile(rf"{re.escape(root.name)}/{re.escape(board)}/([\w.-]+)\)")
    return {name for text in _pages(root).values() for name in link.findall(text)}


def rewrite_excerpts(root: Path, tables: Mapping[str, Table]) -> None:
    for page, old in _pages(root).items():
        if (new := _EXCERPT.sub(lambda match: _filled(match, tables) or match[0], old)) != old:
            write_text(page, new)


def stale_pages(root: Path, tables: Mapping[str, Table]) -> dict[str, str | None]:
    """For each page that quotes a table, why it does not follow from the records."""
    findings: dict[str, str | None] = {}
    for page, text in _pages(root).items():
        if matches := list(_EXCERPT.finditer(text)):
            follows = all(_filled(match, tables) == match[0] for match in matches)
            findings[str(page)] = None if follows else "a table in it does not follow from the records"
    return findings


def _pages(root: Path) -> dict[Path, str]:
    """Those that speak of the folder, if it is at results/published."""
    project = root.absolute().parent.parent
    return {
        page: page.read_text(encoding="utf-8")
        for page in [*project.glob("README.md"), *sorted(project.glob("docs/*.md"))]
        if b"<!-- published: " in (text := page.read_bytes()) or f"/{root.name}/".encode() in text
    }


def _filled(match: re.Match[str], tables: Mapping[str, Table]) -> str | None:
    """None if there is no such table, or no such row."""
    if not (table := tables.get(match["name"])):
        return None
    if match["rows"]:
        labels = set(match["rows"].split("; "))
        if labels - {row.labels[-1] for row in table.rows}:
            return None
        blocks = [
            replace(block, rows=[row for row in block.rows if row.labels[-1] in labels])
            for block in table.blocks
        ]
        table = replace(table, blocks=[block for block in blocks if block.rows])
    return f"{match['start']}\n{markdown_grid(table)}\n{match['end']}"
