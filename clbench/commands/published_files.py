"""What follows from published records: each board's report, a summary of the boards, and what is shown."""

from pathlib import Path

from clbench.commands.manual import linked_files, rewrite_excerpts, stale_pages
from clbench.planning.metrics import ACCURACY
from clbench.records.store import Store
from clbench.records.tuning import stored_tuning
from clbench.reports.figures.summary import draw_summary
from clbench.reports.gathering import published_results
from clbench.reports.report import Report, build_report, comparable_text
from clbench.reports.tables.summary import summary
from clbench.reports.tables.table import Table
from clbench.support.files import safe_name, write_files

_PICTURES = (".png", ".pdf")


class Board:
    """Besides the report, it has the files that the manual links to, and any that it holds already."""

    def __init__(self, root: Path, store: Store, render: bool) -> None:
        self._name = store.folder.relative_to(root).as_posix()
        self.linked = linked_files(root, self._name)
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


class Overview:
    """Of a profile's boards that have winners of their own, if there are several."""

    def __init__(self, root: Path, profile: str) -> None:
        self._name, self._profile = f"summary-{profile}", profile
        self._tunings = {
            store: tuning
            for store in Store.all_under(root)
            if store.folder.name == profile
            and (tuning := stored_tuning(store.folder))
            and all(
                safe_name(search.tuned_on.benchmark) == store.folder.parent.name
                for search in tuning.methods.values()
            )
        }
        self.file_names = [f"{self._name}.{end}" for end in ("md", "png") if len(self._tunings) > 1]

    def build(self, render: bool) -> tuple[dict[str, bytes], dict[str, Table]]:
        """Its files, and its table by the name that the manual knows it by."""
        if not self.file_names:
            return {}, {}
        views = [published_results(store, tuning=tuning) for store, tuning in self._tunings.items()]
        table = summary({view.benchmark.name: view for view in views})
        picture = draw_summary(table, ACCURACY.axis, self._name, render)
        title, lead = f"clbench: profile {self._profile}, tuned", "Each column is a board in this folder."
        files = Report(self._name, title, lead, {"All boards": [table]}, [picture], []).files()
        return {name: files[name] for name in self.file_names}, {self._name: table}


def withdraw_files(root: Path, store: Store) -> None:
    """Before the records change, so that a kill never leaves old tables beside new runs."""
    for name in store.manifest([]).written:
        (store.folder / Path(name).name).unlink(missing_ok=True)
    for name in Overview(root, store.folder.name).file_names:
        (root / name).unlink(missing_ok=True)


def refresh(root: Path, store: Store) -> None:
    board = Board(root, store, render=True)
    files = board.files
    store.update_manifest(written=sorted(files))
    write_files(store.folder, files)
    summary_files, summary_tables = Overview(root, store.folder.name).build(render=True)
    write_files(root, summary_files)
    rewrite_excerpts(root, board.tables | summary_tables)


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
    for profile in sorted({store.folder.name for store in Store.all_under(root)}):
        summary_files, summary_tables = Overview(root, profile).build(render=False)
        findings |= {
            str(root / name): _staleness(root / name, content) for name, content in summary_files.items()
        }
        tables |= summary_tables
    return findings | stale_pages(root, tables)


def _staleness(path: Path, content: bytes | None) -> str | None:
    if content is None or not path.is_file():
        return "no record gives it" if content is None else "it is missing"
    same = path.suffix in _PICTURES or comparable_text(path.read_bytes()) == comparable_text(content)
    return None if same else "it does not follow from the records"
