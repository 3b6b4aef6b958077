"""What every source yields, and how cells become labels and text."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any, Protocol

from clbench.support.errors import InputError

MAX_FIELD_CHARACTERS = 10_000_000
MAX_LABEL_CHARACTERS = 200
MAX_CLASSES = 5_000

# Line (or row) number, label, text.
Row = tuple[int, str, str]

_WHOLE_NUMBER = re.compile(r"([+-]?\d+)[.,]0{1,2}")
# As NumPy and spreadsheets write numbers.
_WITH_EXPONENT = re.compile(r"-?\d(\.\d+)?e\+0\d")


class Source(Protocol):
    """One split of one task."""

    def rows(self, notes: list[str]) -> Iterator[Row]:
        """Yields every row, and adds to `notes` whatever was skipped or assumed."""

    def place(self, number: int) -> str:
        """Names a row for a message."""

    def cache_key(self) -> Any:
        """JSON that changes whenever the rows may have."""


def fold(name: str) -> str:
    """A header or label without differences of case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def label_key(label: str) -> str:
    """Labels with the same key are one class: `3.0` is `3`, and ` Billing` is `billing`."""
    key = fold(label)
    if _WITH_EXPONENT.fullmatch(key) and float(key).is_integer():
        return str(int(float(key)))
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(key)) else key


def join_text(cells: Iterable[str]) -> str:
    return ". ".join(filter(None, map(str.strip, cells)))


def cell_text(value: Any, column: str) -> str:
    """A JSON or Parquet value as the text that a CSV file would hold. Raises ValueError for other values."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, list | dict | bytes):
        raise ValueError(f"'{column}' holds a {type(value).__name__}, not a text or a number")
    text = str(value)
    if len(text) > MAX_FIELD_CHARACTERS:
        raise ValueError(f"'{column}' is longer than the limit of {MAX_FIELD_CHARACTERS:,} characters")
    return text.replace("\r\n", "\n").replace("\r", "\n").encode(errors="replace").decode()


def find_columns(header: list[str], wanted: Iterable[str], place: str) -> list[int]:
    folded = [fold(name) for name in header]
    found = []
    for name in wanted:
        if fold(name) not in folded:
            shown = ", ".join(repr(column.strip()[:40]) for column in header[:20])
            raise InputError(f"{place}: no column '{name}'; the columns are {shown}")
        if folded.count(fold(name)) > 1:
            raise InputError(f"{place}: more than one column is named '{name}'")
        found.append(folded.index(fold(name)))
    return found
