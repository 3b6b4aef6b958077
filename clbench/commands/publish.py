"""The published folder: its records, and the tables, report and excerpts that follow from them."""

import re
from dataclasses import replace
from pathlib import Path

from clbench.execution.sweep import open_sweep
from clbench.planning.current import current_in
from clbench.planning.experiment import Experiment
from clbench.planning.request import Request
from clbench.records.record import Record
from clbench.records.store import PUBLISHED_MARKER, Store, is_published
from clbench.records.tuning import add_searches, stored_tuning
from clbench.reports.gathering import published_results
from clbench.reports.report import Report, build_report, comparable_text, write_report
from clbench.reports.table_names import TABLE_NAMES
from clbench.reports.tables.formats import markdown_grid
from clbench.reports.tables.table import Table
from clbench.support.console import say
from clbench.support.errors import InputError
from clbench.support.files import write_text

DEFAULT_PUBLISHED = Path("results/published")
# A table in the manual: <!-- published: BENCHMARK/PROFILE/TABLE --> ... <!-- end -->
_OPENING = "<!-- published: "
_EXCERPT = re.compile(rf"({_OPENING}(\S+) -->\n)(.*?)(<!-- end -->)", re.DOTALL)
_MARKER_TEXT = "clbench shows these records as they are, and never uses them in place of training.\n"
_PICTURES = (".png", ".pdf")
_DERIVED = re.compile(
    rf"({'|'.join(['table', 'report', *filter(str.isalpha, TABLE_NAMES)])}).*\.(md|tex|html)"
    r"|(figure|accuracy-|learning-curves|memory-size|tuning).*\.(png|pdf)"
)


def publish(request: Request, root: Path) -> int:
    """Adds the experiment's current runs, in place of the same runs on older code. Gives their number."""
    with open_sweep(request) as sweep:
        return _publish(sweep.experiment, root)


def _publish(experiment: Experiment, root: Path) -> int:
    if Store.all_under(root) and not is_published(root):
        raise InputError(f"{root} is a working results folder; publish into another one")
    current = current_in(experiment)
    records = [record for record in experiment.records if record.outcome and record in current]
    if not records:
        raise InputError(f"{experiment.store.folder} holds no finished, current runs to publish")
    store = Store.under(root, experiment.benchmark.name, experiment.profile)
    old = store.load()
    if any(record.identity.data != experiment.data.fingerprint for record in old):
        raise InputError(
            f"{store.folder} holds records of other data; remove it, or choose another folder with --to"
        )
    write_text(root / PUBLISHED_MARKER, _MARKER_TEXT)
    _publish_searches(experiment, records, store)
    grid = replace(experiment.grid, tuning=stored_tuning(store.folder))

    def is_of_a_past_winner(record: Record) -> bool:
        return record.tuned and not grid.has_winner(record.method, record.identity.config)

    if past := sum(map(is_of_a_past_winner, records)):
        say(f"{past} run(s) of other winners are left out; --tuned-from FILE names the winners to publish.")
    records = [record for record in records if not is_of_a_past_winner(record)]
    for record in records:
        store.files(record.identity).finish(record)
    replaced = {record.identity.place: record.run_id for record in records}
    for record in old:
        if replaced.get(record.identity.place, record.run_id) != record.run_id or is_of_a_past_winner(record):
            store.files(record.identity).record.unlink()
    store.save_manifest(experiment.manifest.model_copy(update={"data": {"test": experiment.data}}))
    refresh(root, store)
    return len(records)


def _publish_searches(experiment: Experiment, records: list[Record], store: Store) -> None:
    """A winner that has no runs yet must not displace a published one that has."""
    if tuning := experiment.grid.tuning or stored_tuning(experiment.store.folder):
        grid = replace(experiment.grid, tuning=tuning)
        names = {run.method.name for run in records if grid.has_winner(run.method, run.identity.config)}
        if searches := {name: search for name, search in tuning.methods.items() if name in names}:
            add_searches(store.folder, searches)


def refresh(root: Path, store: Store) -> None:
    reports = _reports(store, render=True)
    for name in _derived_files(store) - _files(reports).keys():
        (store.folder / name).unlink()
    for report in reports:
        write_report(report, store.folder)
    tables = _tables(root, store, reports)
    for page, old in _pages(root).items():
        if (new := _with_excerpts(old, tables)) != old:
            write_text(page, new)


def stale_files(root: Path) -> dict[str, str | None]:
    """For each table and page in the folder or the manual, why it does not follow from the records."""
    findings: dict[str, str | None] = {}
    tables: dict[str, Table] = {}
    for store in Store.all_under(root):
        reports = _reports(store, render=False)
        files = _files(reports)
        for name in sorted(files.keys() | _derived_files(store)):
            findings[str(store.folder / name)] = _staleness(store.folder / name, files.get(name))
        tables |= _tables(root, store, reports)
    for page, text in _pages(root).items():
        names = {match[2] for match in _EXCERPT.finditer(text)}
        follows = names <= tables.keys() and _with_excerpts(text, tables) == text
        findings[str(page)] = None if follows else "a table in it does not follow from the records"
    return findings


def _reports(store: Store, render: bool) -> list[Report]:
    """The untuned report and the tuned one, as far as each has runs of its own."""
    views = [published_results(store)]
    if tuning := stored_tuning(store.folder):
        tuned = published_results(store, tuning=tuning)
        # A method whose defaults won has runs in both, which alone make no untuned report.
        if {record.run_id for record in views[0].records} <= {record.run_id for record in tuned.records}:
            views = []
        views.append(tuned)
    return [replace(build_report(view, render), links_pictures=True) for view in views if view.records]


def _files(reports: list[Report]) -> dict[str, bytes]:
    return {name: content for report in reports for name, content in report.files().items()}


def _tables(root: Path, store: Store, reports: list[Report]) -> dict[str, Table]:
    """By the names that the manual knows them by."""
    folder = store.folder.relative_to(root).as_posix()
    return {f"{folder}/{table.name}": table for report in reports for table in report.tables}


def _staleness(path: Path, content: bytes | None) -> str | None:
    if content is None or not path.is_file():
        return "no record gives it" if content is None else "it is missing"
    same = path.suffix in _PICTURES or comparable_text(path.read_bytes()) == comparable_text(content)
    return None if same else "it does not follow from the records"


def _derived_files(store: Store) -> set[str]:
    """Whatever has the form of one, so that none outlives its records."""
    return {path.name for path in store.folder.glob("*") if _DERIVED.fullmatch(path.name)}


def _pages(root: Path) -> dict[Path, str]:
    """The pages of the project's manual that quote a table, for a folder at results/published."""
    project = root.absolute().parent.parent
    return {
        page: page.read_text(encoding="utf-8")
        for page in [*project.glob("README.md"), *sorted(project.glob("docs/*.md"))]
        if _OPENING.encode() in page.read_bytes()
    }


def _with_excerpts(text: str, tables: dict[str, Table]) -> str:
    return _EXCERPT.sub(
        lambda match: (
            f"{match[1]}\n{markdown_grid(tables[match[2]])}\n{match[4]}" if match[2] in tables else match[0]
        ),
        text,
    )
