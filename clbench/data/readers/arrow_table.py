"""The wanted columns of a Parquet or Arrow file, and the class names that it declares."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from clbench.data.readers.layout import Layout
from clbench.data.readers.rows import Cells, find_columns
from clbench.data.readers.text_files import open_bytes
from clbench.support.errors import InputError


def read_arrow_table(path: Path, layout: Layout, parquet: bool) -> Cells:
    with _open(path, layout, parquet) as (_, names, batches):
        rows = (row for batch in batches for row in batch.select(list(dict.fromkeys(names))).to_pylist())
        for number, row in enumerate(rows, 1):
            yield number, [row[name] for name in names]


def declared_classes(path: Path, layout: Layout, parquet: bool) -> dict[int, list[str]]:
    """As `datasets` stores them in the schema, by index into the layout's columns."""
    with _open(path, layout, parquet) as (schema, names, _):
        stored = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = stored.get("info", {}).get("features") or {}
    return {
        index: feature["names"]
        for index, name in enumerate(names)
        if isinstance(feature := features.get(name), dict) and feature.get("names")
    }


@contextmanager
def _open(path: Path, layout: Layout, parquet: bool) -> Iterator[tuple[Any, list[str], Any]]:
    import pyarrow
    import pyarrow.parquet

    with open_bytes(path) as file:
        try:
            if parquet:
                table = pyarrow.parquet.ParquetFile(file)
                schema = table.schema_arrow
            else:
                batches = _arrow_batches(file)
                schema = batches.schema
            names = [schema.names[column] for column in find_columns(schema.names, layout.columns, str(path))]
            yield schema, names, table.iter_batches(batch_size=4096, columns=names) if parquet else batches
        except (pyarrow.ArrowException, OSError) as error:
            raise InputError(
                f"{path} is not a whole {'Parquet' if parquet else 'Arrow'} file ({error})"
            ) from error


def _arrow_batches(file: Any) -> Any:
    import pyarrow

    # Arrow's file format is its stream format behind this mark, with an index at the end.
    if file.read(8) != b"ARROW1\0\0":
        file.seek(0)
        return pyarrow.ipc.open_stream(file)
    return pyarrow.ipc.open_file(file).read_all().to_reader(4096)
