"""What every source yields, and how cells become labels and text."""

import math
import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from clbench.data.readers.notes import Notes
from clbench.support.errors import InputError

MAX_FIELD_CHARACTERS = 10_000_000
MAX_LABEL_CHARACTERS = 200
MAX_CLASSES = 5_000

# Line (or row) number, label, text. The label is None where the file says that there is none.
Row = tuple[int, str | None, str]
# A name, or a position counted from 1.
Column = str | int
# Line (or row) number, and the values of the wanted columns.
Cells = Iterator[tuple[int, list[Any]]]

_WHOLE_NUMBER = re.compile(r"([+-]?\d+)[.,]0{1,2}")
# As NumPy and spreadsheets write numbers.
_WITH_EXPONENT = re.compile(r"-?\d(\.\d+)?e\+0\d")


class Extent(NamedTuple):
    """The part of a file or folder that a source reads."""

    path: Path
    # Which list it takes, should the file be a JSON object of splits.
    keys: tuple[str, ...] = ()
    encoding: str | None = None
    span: range = range(sys.maxsize)
    sheet: str | None = None


class Source(Protocol):
    """One split of one task."""

    @property
    def name(self) -> str:
        """As the user knows it: never a file in the cache."""

    def extents(self) -> list[Extent]: ...

    def rows(self, notes: Notes) -> Iterator[Row]:
        """Yields every row, and adds to `notes` whatever was skipped or assumed."""

    def place(self, number: int) -> str:
        """Names a row for a message."""

    def cache_key(self) -> Any:
        """JSON that changes whenever the rows may have."""


def fold(name: str, keep_case: bool = False) -> str:
    """A header or label without differences of case, spacing and Unicode form."""
    name = unicodedata.normalize("NFC", name)
    return " ".join((name if keep_case else name.casefold()).split())


def column_key(column: Column) -> Column:
    return fold(column) if isinstance(column, str) else column


def label_key(label: str, keep_case: bool = False) -> str:
    """Labels with the same key are one class: `3.0` is `3`, and ` Billing` is `billing`."""
    key = fold(label, keep_case)
    if _WITH_EXPONENT.fullmatch(key.lower()) and float(key).is_integer():
        return str(int(float(key)))
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(key)) else key


def join_label(cells: list[str]) -> str:
    """Empty if any part is. A separator inside a part is escaped, so that different pairs stay apart."""
    if len(cells) == 1:
        return cells[0]
    parts = [label_key(cell, keep_case=True).replace(" / ", r" \/ ") for cell in cells]
    return " / ".join(parts) if all(parts) else ""


def join_text(cells: Iterable[str]) -> str:
    return ". ".join(filter(None, map(str.strip, cells)))


def cell_text(value: Any, column: Column) -> str:
    """A JSON or Parquet value as the text that a CSV file would hold. Raises ValueError for other values."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, list | dict | bytes):
        kind = "bytes" if isinstance(value, bytes) else "a list or an object"
        raise ValueError(f"'{column}' holds {kind}, not a text or a number")
    text = str(value)
    if len(text) > MAX_FIELD_CHARACTERS:
        raise ValueError(f"'{column}' is longer than the limit of {MAX_FIELD_CHARACTERS:,} characters")
    return text.replace("\r\n", "\n").replace("\r", "\n").encode(errors="replace").decode()


def find_columns(header: list[str], wanted: Sequence[Column], place: str, advice: str = "") -> list[int]:
    folded = [fold(name) for name in header]
    found = []
    for name in wanted:
        if isinstance(name, int):
            if name > len(header):
                raise InputError(f"{place}: no column {name}; there are {len(header)}")
            found.append(name - 1)
            continue
        if fold(name) not in folded:
            shown = ", ".join(repr(column.strip()[:40]) for column in header[:20])
            raise InputError(f"{place}: no column '{name}'; the columns are {shown}{advice}")
        if folded.count(fold(name)) > 1:
            raise InputError(f"{place}: more than one column is named '{name}'")
        found.append(folded.index(fold(name)))
    if len({type(name) for name in wanted}) > 1 and len(set(found)) < len(found):
        raise InputError(f"{place}: `text` and `label` give one column by both its name and its position")
    return found
