"""One table file as a source, whatever its format and however the benchmark names it."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from clbench.data.readers.arrow_table import declared_classes, read_arrow_table
from clbench.data.readers.delimited_table import read_delimited
from clbench.data.readers.json_table import WholeNumber, read_json_table
from clbench.data.readers.layout import ONE_TABLE, Layout
from clbench.data.readers.notes import Notes
from clbench.data.readers.rows import Cells, Extent, Row, cell_text, join_label, join_text, label_key
from clbench.data.readers.workbook import read_workbook, sheet_name
from clbench.support.errors import InputError
from clbench.support.files import stamp

FORMATS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".txt": "csv",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
    ".parquet": "parquet",
    ".arrow": "arrow",
    ".xlsx": "xlsx",
}


def format_of(name: str) -> str | None:
    return FORMATS.get(Path(name.lower().removesuffix(".gz")).suffix)


@dataclass(frozen=True)
class TableFile:
    path: Path
    layout: Layout
    # For a copy in the cache: what the user calls it, and the format that its own name may not show.
    shown: str | None = None
    stored_as: str | None = None

    def __post_init__(self) -> None:
        if not self.path.is_file():
            raise InputError(f"the data file {self.name} does not exist")
        if not self._format:
            raise InputError(
                f"{self.name}: the name must end in one of {', '.join(FORMATS)}, with or without .gz. "
                + ONE_TABLE
            )
        if not (self.layout.text and self.layout.label):
            raise InputError(
                f"{self.name} is a table, so its task needs `text` and `label`, which are columns. "
                + ONE_TABLE
            )

    @property
    def name(self) -> str:
        return self.shown or str(self.path)

    @property
    def _format(self) -> str | None:
        return self.stored_as or format_of(self.path.name)

    @property
    def _is_binary(self) -> bool:
        return self._format in ("parquet", "arrow")

    @cached_property
    def declared(self) -> dict[int, list[str]]:
        """The class names that numbers stand for, by index into the layout's columns."""
        if not self.layout.class_names:
            return {}
        own = declared_classes(self.path, self.layout, self._format == "parquet") if self._is_binary else {}
        return own | self.layout.declared

    def extents(self) -> list[Extent]:
        if self._format == "xlsx":
            return [Extent(self.path, sheet=sheet_name(self.path, self.layout))]
        return [Extent(self.path, self.layout.keys if self._format == "json" else (), self.layout.encoding)]

    def cache_key(self) -> Any:
        return [stamp(self.path), self.name, astuple(self.layout)]

    def place(self, number: int) -> str:
        return f"{self.name}, {'row' if self._is_binary else 'line'} {number}"

    def rows(self, notes: Notes) -> Iterator[Row]:
        try:
            yield from self._rows(notes)
        except InputError as error:
            if not self.shown:
                raise
            raise InputError(str(error).replace(str(self.path), self.shown)) from error
        finally:
            notes.rename(str(self.path), self.name)

    def _rows(self, notes: Notes) -> Iterator[Row]:
        columns, parts = self.layout.columns, len(self.layout.label)
        namers = {index: _ClassNames(names) for index, names in self.declared.items()}
        make_text = self.layout.prompt.filled if self.layout.prompt else join_text
        for number, values in self._cells(notes):
            try:
                cells = list(map(cell_text, values, columns))
                for index, namer in namers.items():
                    cells[index] = namer.name(
                        cells[index], isinstance(values[index], int | float | WholeNumber)
                    )
            except ValueError as error:
                raise InputError(f"{self.place(number)}: {error}") from error
            labelled = all(cells[index] for index in namers if index < parts)
            yield number, join_label(cells[:parts]) if labelled else None, make_text(cells[parts:])

    def _cells(self, notes: Notes) -> Cells:
        if self._is_binary:
            return read_arrow_table(self.path, self.layout, self._format == "parquet")
        if self._format == "json":
            return read_json_table(self.path, self.layout)
        if self._format == "xlsx":
            return read_workbook(self.path, self.layout, notes)
        return read_delimited(self.path, self.layout, notes, tabbed=self._format == "tsv")


class _ClassNames:
    def __init__(self, names: list[str]) -> None:
        self._by_number = {"": "", "-1": ""} | {str(number): name for number, name in enumerate(names)}
        # Where names are numbers themselves, a text can only be a name: both readings would merge classes.
        numbers = {"": "", "-1": ""} if any(name.isdecimal() for name in names) else self._by_number
        self._by_text = numbers | {name: name for name in names}

    def name(self, cell: str, is_number: bool) -> str:
        """Empty for an example that is marked as having no class."""
        known = self._by_number if is_number else self._by_text
        if (name := known.get(cell)) is None and (name := known.get(label_key(cell))) is None:
            raise ValueError(
                f"'{cell[:40]}' is none of the declared classes; set class_names = false to ignore those"
            )
        return name
