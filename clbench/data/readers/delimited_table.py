"""The wanted columns of a CSV or TSV file, with or without a header."""

import itertools
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from clbench.data.readers.delimited import DELIMITERS, Record, best_delimiter, fit, read_records, split_lines
from clbench.data.readers.layout import BY_POSITION, Layout
from clbench.data.readers.notes import Notes
from clbench.data.readers.rows import Cells, find_columns, fold, join_label, label_key
from clbench.support.errors import InputError

TITLE_ROWS = 20
# Longer cells are not compared with the columns' names, which would take long.
_LONGEST_HEADING = 1000


def read_delimited(path: Path, layout: Layout, notes: Notes, tabbed: bool) -> Cells:
    """`tabbed` is whether the file's name promises tabs, which settles a tie between delimiters."""

    def choose_delimiter(opening: list[str]) -> str:
        if layout.delimiter:
            return layout.delimiter
        if layout.names:
            return best_delimiter(opening, partial(_likeness, layout), "\t" * tabbed + DELIMITERS)
        if tabbed and any("\t" in line for line in opening):
            return "\t"
        return _only_delimiter(opening, path)

    return wanted_cells(read_records(path, layout.encoding, notes, choose_delimiter), path, layout, notes)


def _likeness(layout: Layout, cells: list[str]) -> int:
    """How many of the wanted names a row has."""
    return len(
        set(map(fold, layout.names)).intersection(
            fold(cell) for cell in cells if len(cell) <= _LONGEST_HEADING
        )
    )


def wanted_cells(records: Iterator[Record], path: Path, layout: Layout, notes: Notes) -> Cells:
    opening = list(itertools.islice(records, TITLE_ROWS + 1))
    if not opening:
        return
    if layout.names or layout.header:
        start = max(range(len(opening)), key=lambda index: _likeness(layout, opening[index][1]))
        if start:
            notes.add("skipped {} row(s) above the header", f"{path}, line {opening[0][0]}", start)
        cells = _under_header(
            opening[start], itertools.chain(opening[start + 1 :], records), path, layout, notes
        )
    else:
        cells = _without_header(opening, records, path, layout)
    # Only a name shows where the header is. In a test file, one is caught as an unknown label.
    in_doubt = not layout.names and layout.header is not False and "train" in layout.keys
    yield from _starting_with_an_example(cells, path, layout) if in_doubt else cells


def _starting_with_an_example(rows: Cells, path: Path, layout: Layout) -> Cells:
    """Refuses a first row whose label no other example has: a header would become a class."""
    if (first := next(rows, None)) is None:
        return
    yield first
    line, values = first
    label = label_key(join_label(values[: len(layout.label)]))
    for row in rows:
        yield row
        if row[1] != values and label_key(join_label(row[1][: len(layout.label)])) == label:
            yield from rows
            return
    advice = "give a column by its name" if layout.header else "set header = true or header = false"
    raise InputError(
        f"{path}, line {line}: no other example has the label '{label[:40]}', "
        f"so this line may be a header; {advice}"
    )


def _only_delimiter(opening: list[str], path: Path) -> str:
    """With no names to look for, the delimiter is the one that splits the most lines."""
    split = {
        candidate: sum(len(cells) > 1 for cells in split_lines(opening, candidate))
        for candidate in DELIMITERS
    }
    best, *rivals = [candidate for candidate in DELIMITERS if split[candidate] == max(split.values())]
    if rivals and split[best]:
        raise InputError(
            f'{path}: both {best!r} and {rivals[0]!r} may separate its columns; set delimiter = "..."'
        )
    return best


def _under_header(
    heading: Record, records: Iterator[Record], path: Path, layout: Layout, notes: Notes
) -> Cells:
    line, header = heading
    columns = find_columns(
        header, layout.columns, f"{path}, line {line}", f". If the file has no header, {BY_POSITION}."
    )
    used = 1 + max(*columns, *(index for index, name in enumerate(header) if name.strip()))
    # The labels of the rows that leave the unnamed columns empty, and the first row of each other label.
    plain: set[str] = set()
    overflowing: dict[str, Record] = {}
    for record in records:
        # Only a row as wide as the header may fill its unnamed columns: another has a stray delimiter.
        cells = record[1] if len(record[1]) == len(header) else fit(record, used, path)
        if any(map(str.strip, cells[used:])):
            notes.add("ignored what {} row(s) hold under no column name", f"{path}, line {record[0]}")
            overflowing.setdefault(cells[columns[0]], (record[0], cells[columns[0] :]))
        elif len(header) > used:
            plain.add(cells[columns[0]])
        if all(
            fold(cells[column][:_LONGEST_HEADING]) == fold(header[column][:_LONGEST_HEADING])
            for column in columns
        ):
            notes.add("skipped {} repeated header(s)", f"{path}, line {record[0]}")
        else:
            yield record[0], [cells[column] for column in columns]
    for line, (label, *later) in overflowing.values():
        if label not in plain and plain.intersection(later):
            raise InputError(
                f"{path}, line {line}: the label seems to have moved to the right, leaving '{label[:40]}' in "
                "its place. A text that holds the delimiter must be in double quotes."
            )


def _without_header(opening: list[Record], records: Iterator[Record], path: Path, layout: Layout) -> Cells:
    # The commonest width, so that a ragged first row is the one that gets named.
    widths = [len(cells) for _, cells in opening]
    line, usual = opening[widths.index(max(widths, key=widths.count))]
    columns = find_columns(usual, layout.columns, f"{path}, line {line}")
    filled = max(
        index for _, cells in opening for index, cell in enumerate(cells[: len(usual)]) if cell.strip()
    )
    width = 1 + max(filled, *columns)
    for record in itertools.chain(opening, records):
        cells = fit(record, width, path)
        yield record[0], [cells[column] for column in columns]
