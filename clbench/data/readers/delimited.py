"""CSV and TSV: finding the delimiter and the first row, then reading records with their line numbers."""

import csv
import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from clbench.data.readers.notes import Notes
from clbench.data.readers.rows import MAX_FIELD_CHARACTERS
from clbench.data.readers.text_files import lines_of, open_text
from clbench.support.errors import InputError

Record = tuple[int, list[str]]

DELIMITERS = ",\t;|"
_OPENING_LINES = 50


def read_records(
    path: Path, encoding: str | None, notes: Notes, choose_delimiter: Callable[[list[str]], str]
) -> Iterator[Record]:
    """Yields the records that are not blank. `choose_delimiter` is given the opening lines."""
    csv.field_size_limit(MAX_FIELD_CHARACTERS)
    with open_text(path, encoding) as file:
        lines = lines_of(file, path)
        opening = list(itertools.islice(lines, _OPENING_LINES))
        delimiter = choose_delimiter(opening)
        quoted = delimiter != "\t" or _is_quoted_tsv(path, encoding)
        if not quoted:
            notes.add("quotation marks do not enclose fields, so they were read as text", str(path))
        yield from without_blanks(
            _records(path, itertools.chain(opening, lines), delimiter, quoted), path, notes
        )


def without_blanks(records: Iterable[Record], path: Path, notes: Notes) -> Iterator[Record]:
    for record in records:
        if any(map(str.strip, record[1])):
            yield record
        else:
            notes.add("skipped {} blank row(s)", f"{path}, line {record[0]}")


def fit(record: Record, width: int, path: Path) -> list[str]:
    """The record's cells, which must be `width`, apart from empty ones at the end."""
    line, cells = record
    if len(cells) < width or any(map(str.strip, cells[width:])):
        raise InputError(
            f"{path}, line {line}: {len(cells)} field(s) where {width} are expected. "
            "A text that holds the delimiter or a line break must be in double quotes."
        )
    return cells[:width]


def best_delimiter(opening: list[str], opens: Callable[[list[str]], int], among: str = DELIMITERS) -> str:
    """`opens` rates how well a record would start the table."""
    return max(among, key=lambda candidate: max(map(opens, split_lines(opening, candidate)), default=0))


def split_lines(opening: list[str], delimiter: str) -> list[list[str]]:
    try:
        return list(_reader(opening, delimiter, quoted=True, strict=False))
    except csv.Error:
        return []


def _reader(lines: Iterable[str], delimiter: str, quoted: bool, strict: bool) -> Iterator[list[str]]:
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    return csv.reader(lines, delimiter=delimiter, quoting=quoting, strict=strict, skipinitialspace=True)


def _records(path: Path, lines: Iterable[str], delimiter: str, quoted: bool) -> Iterator[Record]:
    reader = _reader(lines, delimiter, quoted, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1  # type: ignore[attr-defined]
    except csv.Error as error:
        if "field limit" in str(error):
            cause = (
                f"a field is over the limit of {MAX_FIELD_CHARACTERS:,} characters, or a quote is not closed"
            )
        elif "end of data" in str(error):
            cause = "a quote is never closed; is the file cut short?"
        else:
            cause = 'a quote is out of place; inside a quoted field, write " as ""'
        raise InputError(f"{path}, line {line}: {cause}") from error


def _is_quoted_tsv(path: Path, encoding: str | None) -> bool:
    """Spreadsheets quote TSV fields; most other programs leave quotation marks as they are."""
    with open_text(path, encoding) as file:
        try:
            # A field with both a tab and a line break is two rows joined by stray quotation marks.
            return not any(
                "\t" in cell and "\n" in cell
                for cells in _reader(lines_of(file, path), "\t", True, True)
                for cell in cells
            )
        except csv.Error:
            return False
