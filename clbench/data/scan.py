"""Reading a source in two passes, so that only its labels and the sampled texts are ever in memory."""

import hashlib
import json
from array import array
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from clbench.data.rows import MAX_CLASSES, MAX_LABEL_CHARACTERS, Source, label_key
from clbench.support.console import say
from clbench.support.errors import InputError
from clbench.support.files import atomic, cache_dir, cached_json, digest, read_cached

# Raise this when a reader's output changes.
READER_VERSION = 1
_PROGRESS_ROWS = 1_000_000
_WRONG_COLUMN = "Does `label` name a column of text or ids?"


@dataclass(frozen=True)
class Scan:
    source: Source
    # Each row's index into `classes`, which is sorted.
    labels: NDArray[np.int32]
    classes: list[str]
    first_rows: list[int]
    # Of labels and texts alone: the same rows give the same hash in any format.
    content_hash: str
    notes: list[str]

    def texts(self, rows: NDArray[np.int64]) -> list[str]:
        def read() -> list[str]:
            slots = {row: slot for slot, row in enumerate(rows.tolist())}
            texts = [""] * len(rows)
            for row, (_, _, text) in enumerate(self.source.rows([])):
                if row in slots:
                    texts[slots[row]] = text
            return texts

        return cached_json("samples", [self.content_hash, hashlib.sha256(rows.tobytes()).hexdigest()], read)


def class_order(label: str) -> tuple[bool, int, str]:
    return (False, int(label), label) if label.isdecimal() else (True, 0, label)


def scan(source: Source) -> Scan:
    path = cache_dir() / "scans" / f"{digest([READER_VERSION, source.cache_key()])}.npz"

    def load(file: Path) -> Scan:
        with file.open("rb") as handle, np.load(handle, allow_pickle=False) as stored:
            return Scan(source, stored["labels"], *json.loads(stored["facts"].item()))

    if cached := read_cached(path, load):
        return cached
    fresh = _read(source)
    facts = json.dumps([fresh.classes, fresh.first_rows, fresh.content_hash, fresh.notes])
    with atomic(path) as file:
        np.savez(file, labels=fresh.labels, facts=facts)
    return fresh


def _read(source: Source) -> Scan:
    notes: list[str] = []
    codes = array("i")
    spellings: dict[str, tuple[int, str]] = {}
    first_rows: dict[str, int] = {}
    content = hashlib.sha256()
    empty = 0
    for number, label, text in source.rows(notes):
        if label not in spellings:
            key = label_key(label)
            first_rows.setdefault(key, number)
            _check_label(key, len(first_rows), source.place(number))
            spellings[label] = list(first_rows).index(key), key
        code, key = spellings[label]
        codes.append(code)
        content.update(f"{key}\0{text}\0".encode())
        empty += not text
        if len(codes) % _PROGRESS_ROWS == 0:
            say(f"Reading {source.place(number)}")
    if not codes:
        raise InputError(f"{source.place(1)}: the file has no rows")
    if empty:
        notes.append(f"kept {empty:,} row(s) with an empty text")
    if len(spellings) > len(first_rows):
        notes.append(
            f"{len(spellings)} spellings of labels (case, spaces, 3.0 for 3) are {len(first_rows)} classes"
        )
    classes = sorted(first_rows, key=class_order)
    rank = {key: index for index, key in enumerate(classes)}
    labels = np.array([rank[key] for key in first_rows], dtype=np.int32)[np.asarray(codes)]
    return Scan(source, labels, classes, [first_rows[key] for key in classes], content.hexdigest(), notes)


def _check_label(key: str, classes: int, place: str) -> None:
    if not key:
        raise InputError(f"{place}: the label is empty; give the row a label or remove it")
    if len(key) > MAX_LABEL_CHARACTERS:
        raise InputError(
            f"{place}: the label is over {MAX_LABEL_CHARACTERS} characters long. {_WRONG_COLUMN}"
        )
    if classes > MAX_CLASSES:
        raise InputError(f"{place}: there are over {MAX_CLASSES:,} different labels. {_WRONG_COLUMN}")


def check_is_label_column(train: Scan) -> None:
    """Catches a wrong column in files too small to reach the limit on classes."""
    rows, classes = len(train.labels), len(train.classes)
    if rows >= 10 and classes > 0.8 * rows:
        place = train.source.place(min(train.first_rows))
        raise InputError(f"{place}: {rows:,} rows have {classes:,} different labels. {_WRONG_COLUMN}")
