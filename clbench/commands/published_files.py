"""What follows from a published board's records: its report, and the tables and pictures that are shown."""

import re
from pathlib import Path

from clbench.records.store import Store
from clbench.records.tuning import stored_tuning
from clbench.reports.gathering import published_results
from clbench.reports.report import Report, build_report, comparable_text
from clbench.reports.tables.formats import markdown_grid
from clbench.reports.tables.table import Table
from clbench.support.files import atomic, write_text

# A table in the manual: <!-- published: BENCHMARK/PROFILE/TABLE --> ... <!-- end -->
_EXCERPT = re.compile(r"(<!-- published: (\S+) -->\n)(.*?)(<!-- end -->)", re.DOTALL)
_PICTURES = (".png", ".pdf")


class Board:
    """Besides the report, it has the files that the manual links to, and any that it holds already."""

    def __init__(self, root: Path, store: Store, render: bool) -> None:
        self._name = store.folder.relative_to(root).as_posix()
        link = re.compile(rf"{re.escape(root.name)}/{re.escape(self._name)}/([\w.-]+)\)")
        self.linked = {name for text in _pages(root).values() for name in link.findall(text)}
        self._wanted = {
            *self.linked,
            *store.manifest([]).written,
            *(path.name for path in store.folder.iterdir()),
        }
        views = [published_results(store)]
        if tuning := stored_tuning(store.folder):
            tuned = published_results(store, tuning=tuning)
            # A method whose defaults won has runs in both, which alone make no untuned report.
            has_own = {run.run_id for run in views[0].records} - {run.run_id for run in tuned.records}
            views = [*views, tuned] if has_own else [tuned]
        pictures = {Path(name).stem for name in self._wanted if name.endswith(".png")}
        self._reports: list[Report] = [build_report(view, render, pictures) for view in views if view.records]

    @property
    def files(self) -> dict[str, bytes]:
        return {
            name: content
            for report in self._reports
            for name, content in report.files().items()
            if name in self._wanted or name == f"{report.name}.md"
        }

    @property
    def tables(self) -> dict[str, Table]:
        """By the names that the manual knows them by."""
        return {f"{self._name}/{table.name}": table for report in self._reports for table in report.tables}


def withdraw_files(store: Store) -> None:
    """Before the records change, so that a kill never leaves old tables beside new runs."""
    for name in store.manifest([]).written:
        (store.folder / Path(name).name).unlink(missing_ok=True)


def refresh(root: Path, store: Store) -> None:
    board = Board(root, store, render=True)
    files = board.files
    store.update_manifest(written=sorted(files))
    for name, content in files.items():
        with atomic(store.folder / name) as file:
            file.write(content)
    for page, old in _pages(root).items():
        if (new := _with_excerpts(old, board.tables)) != old:
            write_text(page, new)


def stale_files(root: Path) -> dict[str, str | None]:
    """For each table and page in the folder or the manual, why it does not follow from the records."""
    findings: dict[str, str | None] = {}
    tables: dict[str, Table] = {}
    for store in Store.all_under(root):
        board = Board(root, store, render=False)
        files, linked = board.files, {name for name in board.linked if not (store.folder / name).exists()}
        for name in sorted({*files, *linked, *store.manifest([]).written}):
            findings[str(store.folder / name)] = _staleness(store.folder / name, files.get(name))
        tables |= board.tables
    for page, text in _pages(root).items():
        if names := {match[2] for match in _EXCERPT.finditer(text)}:
            follows = names <= tables.keys() and _with_excerpts(text, tables) == text
            findings[str(page)] = None if follows else "a table in it does not follow from the records"
    return findings


def _staleness(path: Path, content: bytes | None) -> str | None:
    if content is None or not path.is_file():
        return "no record gives it" if content is None else "it is missing"
    same = path.suffix in _PICTURES or comparable_text(path.read_bytes()) == comparable_text(content)
    return None if same else "it does not follow from the records"


def _pages(root: Path) -> dict[Path, str]:
    """The pages of the project's manual that speak of it, for a folder at results/published."""
    project = root.absolute().parent.parent
    return {
        page: page.read_text(encoding="utf-8")
        for page in [*project.glob("README.md"), *sorted(project.glob("docs/*.md"))]
        if b"<!-- published: " in (text := page.read_bytes()) or f"/{root.name}/".encode() in text
    }


def _with_excerpts(text: str, tables: dict[str, Table]) -> str:
    def filled(match: re.Match[str]) -> str:
        return (
            f"{match[1]}\n{markdown_grid(tables[match[2]])}\n{match[4]}" if match[2] in tables else match[0]
        )

    return _EXCERPT.sub(filled, text)
