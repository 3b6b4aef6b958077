"""Zhang's CSV layout: NAME/train.csv and NAME/test.csv, or an archive of that folder."""

import gzip
import itertools
import shutil
import tarfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from clbench.data.readers.delimited import Record, best_delimiter, fit, read_records
from clbench.data.readers.notes import Notes
from clbench.data.readers.rows import Extent, Row, join_text, label_key
from clbench.support.console import say
from clbench.support.errors import InputError
from clbench.support.files import atomic, cache_dir, digest, stamp

_ARCHIVE_SUFFIXES = (".tgz", ".tar.gz", ".tar")
_FILES = ("train.csv", "test.csv")
_LABEL_HEADINGS = ("class", "label", "star", "rating", "score", "topic", "categor", "target", "sentiment")
_TITLE_ROWS = 20


@dataclass(frozen=True)
class ZhangFile:
    path: Path
    classes: int
    encoding: str | None = None

    @property
    def name(self) -> str:
        return str(self.path)

    def extents(self) -> list[Extent]:
        return [Extent(self.path)]

    def cache_key(self) -> Any:
        return [stamp(self.path), self.classes, self.encoding]

    def place(self, number: int) -> str:
        return f"{self.path}, line {number}"

    def rows(self, notes: Notes) -> Iterator[Row]:
        records = read_records(
            self.path, self.encoding, notes, lambda opening: best_delimiter(opening, _is_row)
        )
        opening = list(itertools.islice(records, _TITLE_ROWS + 1))
        start = len(list(itertools.takewhile(_is_heading, opening)))
        if start:
            notes.add("skipped {} heading row(s)", self.place(opening[0][0]), start)
        # The commonest width, so that a ragged first row is the one that gets named.
        widths = [len(cells) for _, cells in opening[start:]]
        width = max(2, max(widths, key=widths.count, default=0))
        valid = {str(label) for label in range(1, self.classes + 1)}
        for record in itertools.chain(opening[start:], records):
            label, *texts = fit(record, width, self.path)
            if label not in valid and (label := label_key(label)) not in valid:
                hint = " Zhang's layout counts classes from 1: add 1 to every label." if label == "0" else ""
                raise InputError(
                    f"{self.place(record[0])}: the label '{label[:40]}' is not among 1-{self.classes}.{hint}"
                )
            yield record[0], label, join_text(texts)


def _is_row(cells: list[str]) -> bool:
    return len(cells) > 1 and label_key(cells[0]).isdigit()


def _is_heading(record: Record) -> bool:
    """A title alone on its row, or a header whose first column names the label."""
    first, *others = map(label_key, record[1])
    if first[:1].isdigit() and (first.isdigit() or any(others)):
        return False
    return not any(others) or any(heading in first for heading in _LABEL_HEADINGS)


def find_file(data: Path, name: str, split: str) -> Path:
    if not data.is_dir():
        raise InputError(f"the data folder {data} does not exist")
    if (data / name).is_dir():
        if not (path := data / name / f"{split}.csv").is_file():
            raise InputError(f"the data file {path} does not exist")
        return path
    for suffix in _ARCHIVE_SUFFIXES:
        if (archive := data / f"{name}{suffix}").is_file():
            return unpack(archive) / f"{split}.csv"
    raise InputError(f"{data} holds neither the folder {name} nor {name}.tgz or {name}.tar.gz")


def unpack(archive: Path) -> Path:
    """Copies train.csv and test.csv into the cache. No path in the archive decides where anything goes."""
    folder = cache_dir() / "unpacked" / f"{archive.name}-{digest(stamp(archive))}"
    marker = folder / "sizes"
    if marker.is_file() and marker.read_text() == _sizes(folder):
        return folder
    say(f"Unpacking {archive}")
    try:
        found = _copy_members(archive, folder)
    except (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{archive} is cut short or damaged ({error}); fetch it again") from error
    for name in _FILES:
        if found.count(name) != 1:
            raise InputError(f"{archive} must hold one {name}, and holds {found.count(name)}")
    marker.write_text(_sizes(folder))
    return folder


def _sizes(folder: Path) -> str:
    return str([path.stat().st_size for name in _FILES if (path := folder / name).is_file()])


def _copy_members(archive: Path, folder: Path) -> list[str]:
    found = []
    with tarfile.open(archive) as members:
        for member in members:
            name = PurePosixPath(member.name).name
            if name in _FILES and member.isfile() and (source := members.extractfile(member)):
                with atomic(folder / name) as target:
                    shutil.copyfileobj(source, target)
                found.append(name)
        # gzip checks its length and checksum only at the very end.
        while members.fileobj and members.fileobj.read(1 << 20):
            pass
    return found
