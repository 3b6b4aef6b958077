"""The published folder: its records, and the tables, report and README figures that follow from them."""

import re
from pathlib import Path

from clbench.execution.sweep import open_sweep
from clbench.planning.current import current_in
from clbench.planning.experiment import Experiment
from clbench.planning.request import Request
from clbench.records.store import PUBLISHED_MARKER, Store, is_published
from clbench.reports.formats import markdown_grid
from clbench.reports.gathering import published_results
from clbench.reports.report import Report, build_report, comparable_text, write_report
from clbench.support.errors import InputError
from clbench.support.files import write_text

DEFAULT_PUBLISHED = Path("results/published")
# A table in the README: <!-- published: BENCHMARK/PROFILE/TABLE --> ... <!-- end -->
_EXCERPT = re.compile(r"(<!-- published: (\S+) -->\n)(.*?)(<!-- end -->)", re.DOTALL)
_MARKER_TEXT = "clbench shows these records as they are, and never uses them in place of training.\n"
_PICTURES = (".png", ".pdf")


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
    for record in records:
        store.files(record.identity).finish(record)
    replaced = {record.identity.place: record.run_id for record in records}
    for record in old:
        if replaced.get(record.identity.place, record.run_id) != record.run_id:
            store.files(record.identity).record.unlink()
    store.save_manifest(experiment.manifest.model_copy(update={"data": {"test": experiment.data}}))
    refresh(root, store)
    return len(records)


def refresh(root: Path, store: Store) -> None:
    report = build_report(published_results(store))
    for name in _derived_files(store) - report.files().keys():
        (store.folder / name).unlink()
    write_report(report, store.folder)
    if (readme := _readme(root)).is_file():
        old = readme.read_text(encoding="utf-8")
        if (new := _with_excerpts(old, root, store, report)) != old:
            write_text(readme, new)


def stale_files(root: Path) -> dict[str, str | None]:
    """For each table and page in the folder, and for the README, why it does not follow from the records."""
    findings: dict[str, str | None] = {}
    readme = _readme(root)
    text = readme.read_text(encoding="utf-8") if readme.is_file() else ""
    expected, known = text, set()
    for store in Store.all_under(root):
        report = build_report(published_results(store), render=False)
        files = report.files()
        for name in sorted(files.keys() | _derived_files(store)):
            findings[str(store.folder / name)] = _staleness(store.folder / name, files.get(name))
        expected = _with_excerpts(expected, root, store, report)
        known |= {f"{store.folder.relative_to(root).as_posix()}/{table.name}" for table in report.tables}
    if names := {match[2] for match in _EXCERPT.finditer(text)}:
        findings[str(readme)] = (
            None if expected == text and names <= known else "a table in it does not follow from the records"
        )
    return findings


def _staleness(path: Path, content: bytes | None) -> str | None:
    if content is None or not path.is_file():
        return "no record gives it" if content is None else "it is missing"
    same = path.suffix in _PICTURES or comparable_text(path.read_bytes()) == comparable_text(content)
    return None if same else "it does not follow from the records"


def _derived_files(store: Store) -> set[str]:
    return {
        path.name
        for pattern in ("table*.md", "table*.tex", "figure*.png", "figure*.pdf")
        for path in store.folder.glob(pattern)
    }


def _readme(root: Path) -> Path:
    """The project's, for a folder at results/published."""
    return root.absolute().parent.parent / "README.md"


def _with_excerpts(text: str, root: Path, store: Store, report: Report) -> str:
    tables = {f"{store.folder.relative_to(root).as_posix()}/{table.name}": table for table in report.tables}
    return _EXCERPT.sub(
        lambda match: (
            f"{match[1]}\n{markdown_grid(tables[match[2]])}\n{match[4]}" if match[2] in tables else match[0]
        ),
        text,
    )
