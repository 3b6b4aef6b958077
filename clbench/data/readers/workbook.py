"""The wanted columns of an Excel workbook."""

import itertools
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from clbench.data.readers.delimited import Record, without_blanks
from clbench.data.readers.delimited_table import TITLE_ROWS, wanted_cells
from clbench.data.readers.layout import Layout
from clbench.data.readers.notes import Notes
from clbench.data.readers.rows import Cells, fold
from clbench.data.readers.text_files import open_bytes
from clbench.support.errors import InputError


def read_workbook(path: Path, layout: Layout, notes: Notes) -> Cells:
    with _open(path) as book:
        sheet = _sheet(book, path, layout)
        if len(book.worksheets) > 1:
            notes.add(f"read the sheet '{sheet.title}' alone", str(path))
        # A sheet leaves out the empty cells at the end of a row.
        width = max((len(cells) for _, cells in _records(sheet)), default=0)
        padded = ((row, cells + [""] * (width - len(cells))) for row, cells in _records(sheet))
        yield from wanted_cells(without_blanks(padded, path, notes), path, layout, notes)


def sheet_name(path: Path, layout: Layout) -> str:
    with _open(path) as book:
        return str(_sheet(book, path, layout).title)


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    import openpyxl

    with open_bytes(path) as file, warnings.catch_warnings():
        # They are about styles and other parts that are not read.
        warnings.filterwarnings("ignore", module="openpyxl")
        try:
            # A formula gives the value that it had when the file was saved.
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
                yield book
        except (zipfile.BadZipFile, zlib.error, KeyError, SyntaxError, OSError) as error:
            raise InputError(f"{path} is not a whole Excel workbook, or has a password ({error})") from error


def _sheet(book: Any, path: Path, layout: Layout) -> Any:
    """The one that the task names, the one with the split's name, or the only one with the columns."""
    names = [layout.sheet] if layout.sheet else layout.keys
    fitting = [sheet for sheet in book.worksheets if _has_columns(sheet, layout)] or book.worksheets[:1]
    named = [sheet for sheet in book.worksheets if fold(sheet.title) in map(fold, names)]
    if len(chosen := named if named or layout.sheet else fitting) != 1:
        raise InputError(
            f"{path} has the sheets {', '.join(repr(sheet.title) for sheet in book.worksheets[:20])}; "
            'choose one with sheet = "...", or one a split with sheet = { train = "...", test = "..." }'
        )
    return chosen[0]


def _has_columns(sheet: Any, layout: Layout) -> bool:
    filled = (cells for _, cells in _records(sheet) if any(cells))
    opening = itertools.islice(filled, TITLE_ROWS + 1)
    return any(set(map(fold, layout.names)) <= set(map(fold, cells)) for cells in opening)


def _records(sheet: Any) -> Iterator[Record]:
    # Some programs state a wrong size, and rows beyond it would be lost.
    sheet.reset_dimensions()
    for row, cells in enumerate(sheet.iter_rows(), 1):
        yield row, list(map(_as_shown, cells))


def _as_shown(cell: Any) -> str:
    """An error such as #N/A is no value. The labels 1.1 and 1.10 are one number in two formats."""
    from openpyxl.utils.escape import unescape

    if cell.value is None or cell.data_type == "e":
        return ""
    if type(cell.value) is float and (decimals := re.fullmatch(r"0\.(0+)", cell.number_format)):
        padded = f"{cell.value:.{len(decimals[1])}f}"
        return padded if float(padded) == cell.value else str(cell.value)
    return str(unescape(str(cell.value)))
