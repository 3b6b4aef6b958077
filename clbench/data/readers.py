"""Tables with named columns: CSV, TSV, JSON, JSON Lines and Parquet, gzipped or not."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clbench.data.delimited import fit, read_records
from clbench.data.json_objects import read_objects
from clbench.data.rows import Row, cell_text, find_columns, fold, join_text
from clbench.data.text_files import open_bytes, open_text
from clbench.support.errors import InputError
from clbench.support.files import stamp

_FORMATS = {
    ".csv": "delimited",
    ".tsv": "delimited",
    ".tab": "delimited",
    ".txt": "delimited",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
    ".parquet": "parquet",
}
_TITLE_ROWS = 20

Cells = Iterator[tuple[int, list[Any]]]


@dataclass(frozen=True)
class TableFile:
    path: Path
    text: tuple[str, ...]
    label: str
    encoding: str | None = None

    def __post_init__(self) -> None:
        if not self.path.is_file():
            raise InputError(f"the data file {self.path} does not exist")
        if self._suffix not in _FORMATS:
            raise InputError(
                f"{self.path}: the name must end in one of {', '.join(_FORMATS)}, with or without .gz"
            )

    @property
    def _suffix(self) -> str:
        return Path(self.path.name.lower().removesuffix(".gz")).suffix

    @property
    def _columns(self) -> tuple[str, ...]:
        return (self.label, *self.text)

    def cache_key(self) -> Any:
        return [stamp(self.path), self._columns, self.encoding]

    def place(self, number: int) -> str:
        return f"{self.path}, {'row' if self._suffix == '.parquet' else 'line'} {number}"

    def rows(self, notes: list[str]) -> Iterator[Row]:
        read = {"delimited": self._delimited, "json": self._json, "parquet": self._parquet}
        for number, values in read[_FORMATS[self._suffix]](notes):
            try:
                label, *texts = map(cell_text, values, self._columns)
            except ValueError as error:
                raise InputError(f"{self.place(number)}: {error}") from error
            yield number, label, join_text(texts)

    def _delimited(self, notes: list[str]) -> Cells:
        wanted = set(map(fold, self._columns))

        def likeness(cells: list[str]) -> int:
            return len(wanted.intersection(map(fold, cells)))

        records = read_records(self.path, self.encoding, notes, likeness)
        opening = list(itertools.islice(records, _TITLE_ROWS + 1))
        if not opening:
            return
        start = max(range(len(opening)), key=lambda index: likeness(opening[index][1]))
        line, header = opening[start]
        columns = find_columns(header, self._columns, self.place(line))
        if start:
            notes.append(f"skipped {start} row(s) above the header on line {line}")
        while not header[-1].strip():
            header.pop()
        for record in itertools.chain(opening[start + 1 :], records):
            cells = fit(record, len(header), self.path)
            if all(fold(cells[column]) == fold(header[column]) for column in columns):
                notes.append(f"skipped a repeated header on line {record[0]}")
            else:
                yield record[0], [cells[column] for column in columns]

    def _json(self, notes: list[str]) -> Cells:
        with open_text(self.path, self.encoding, notes) as file:
            for line, pairs in read_objects(file, self.path):
                columns = find_columns([key for key, _ in pairs], self._columns, self.place(line))
                yield line, [pairs[column][1] for column in columns]

    def _parquet(self, notes: list[str]) -> Cells:
        import pyarrow
        import pyarrow.parquet

        with open_bytes(self.path) as file:
            try:
                table = pyarrow.parquet.ParquetFile(file)
                header = table.schema_arrow.names
                names = [header[column] for column in find_columns(header, self._columns, str(self.path))]
                batches = table.iter_batches(batch_size=4096, columns=names)
                rows = (row for batch in batches for row in batch.to_pylist())
                for number, row in enumerate(rows, 1):
                    yield number, [row[name] for name in names]
            except (pyarrow.ArrowException, OSError) as error:
                raise InputError(f"{self.path} is not a whole Parquet file ({error})") from error
