"""Reading a source in two passes, so that only its labels and the sampled texts are ever in memory."""

import hashlib
import json
from array import array
from collections.abc import Callable
from dataclasses import astuple, dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from clbench.data.readers.combined import declared_labels
from clbench.data.readers.label_checks import refuse_label_lists, refuse_minus_one
from clbench.data.readers.notes import Notes
from clbench.data.readers.rows import MAX_CLASSES, MAX_LABEL_CHARACTERS, Source, label_key
from clbench.support.console import say
from clbench.support.errors import InputError
from clbench.support.files import atomic, cache_dir, cached_json, digest, read_cached

# Raise this when a reader's output changes.
READER_VERSION = 4
_PROGRESS_ROWS = 1_000_000
_SKIPPED = -1
_T = TypeVar("_T")
_WRONG_COLUMN = "Does `label` name a column of text or ids?"


@dataclass(frozen=True)
class LabelRules:
    case_sensitive: bool = False
    # The labels that mean "none". None where the user has not said.
    unlabelled: tuple[str, ...] | None = None
    compound_labels: bool = False
    is_trained_on: bool = True

    def key(self, label: str) -> str:
        return label_key(label, self.case_sensitive)


@dataclass(frozen=True)
class Scan:
    source: Source
    # For all that the source yields: an index into `classes`, which is sorted, or _SKIPPED.
    codes: NDArray[np.int32]
    classes: list[str]
    first_rows: list[int]
    # Of labels and texts alone: the same examples give the same hash in any format.
    content_hash: str
    notes: list[str]
    # Whether the labels are class names that the files declare.
    named: bool
    # Each class in the letter case of its first example.
    spelt: list[str]

    @cached_property
    def labels(self) -> NDArray[np.int32]:
        """Of the examples that are kept."""
        return self.codes[self.codes != _SKIPPED]

    def texts(self, rows: NDArray[np.int64]) -> list[str]:
        return self.gather(rows, str, "samples")

    def gather(self, rows: NDArray[np.int64], convert: Callable[[str], _T], cache: str) -> list[_T]:
        """Each row's text as `convert` gives it. `cache` names the conversion."""

        def read() -> list[_T]:
            wanted = np.flatnonzero(self.codes != _SKIPPED)[rows].tolist()
            found = dict.fromkeys(wanted, convert(""))
            for row, (_, _, text) in enumerate(self.source.rows(Notes())):
                if row in found:
                    found[row] = convert(text)
            return [found[row] for row in wanted]

        return cached_json(cache, [self.content_hash, hashlib.sha256(rows.tobytes()).hexdigest()], read)


def class_order(label: str) -> tuple[bool, int, str]:
    return (False, int(label), label) if label.isdecimal() else (True, 0, label)


def scan(source: Source, rules: LabelRules | None = None) -> Scan:
    rules = rules or LabelRules()
    path = cache_dir() / "scans" / f"{digest([READER_VERSION, source.cache_key(), astuple(rules)])}.npz"

    def load(file: Path) -> Scan:
        with file.open("rb") as handle, np.load(handle, allow_pickle=False) as stored:
            return Scan(source, stored["codes"], *json.loads(stored["facts"].item()))

    if cached := read_cached(path, load):
        return cached
    fresh = _read(source, rules)
    facts = json.dumps(
        [fresh.classes, fresh.first_rows, fresh.content_hash, fresh.notes, fresh.named, fresh.spelt]
    )
    with atomic(path) as file:
        np.savez(file, codes=fresh.codes, facts=facts)
    return fresh


def _read(source: Source, rules: LabelRules) -> Scan:
    notes = Notes()
    codes = array("i")
    unlabelled = set(map(rules.key, rules.unlabelled or ()))
    spellings: dict[str | None, tuple[int, str]] = {None: (_SKIPPED, "")}
    # Each class's code, in order of appearance, and its first row.
    seen: dict[str, tuple[int, int]] = {}
    first_spelt: dict[str, int] = {}
    content = hashlib.sha256()
    for number, label, text in source.rows(notes):
        if label not in spellings:
            key = rules.key(str(label))
            if key not in unlabelled:
                seen.setdefault(key, (len(seen), number))
                first_spelt[str(label)] = number
                _check_label(key, len(seen), source.place(number))
            spellings[label] = seen[key][0] if key in seen else _SKIPPED, key
        code, key = spellings[label]
        codes.append(code)
        if code == _SKIPPED:
            notes.add("skipped {} unlabelled example(s)", source.place(number))
            continue
        content.update(f"{key}\0{text}\0".encode())
        if not text:
            notes.add("kept {} example(s) with an empty text", source.place(number))
        if len(codes) % _PROGRESS_ROWS == 0:
            say(f"Reading {source.place(number)}")
    if not codes:
        raise InputError(f"{source.name}: the file has no rows")
    if (spelt := sum(code != _SKIPPED for code, _ in spellings.values())) > len(seen):
        advice = "" if rules.case_sensitive else "; case_sensitive = true keeps cases apart"
        notes.add(f"{spelt} spellings of labels (case, spaces, 3.0 for 3) are {len(seen)} classes{advice}")
    declared = declared_labels(source)
    _check_declared(declared, rules, source.name)
    if rules.unlabelled is None and not declared:
        refuse_minus_one({key: row for key, (_, row) in seen.items()}, source.place)
    if not (rules.compound_labels or declared):
        refuse_label_lists(first_spelt, source.place, rules.is_trained_on)
    classes = sorted(seen, key=class_order)
    rank = {key: index for index, key in enumerate(classes)}
    # The last entry is what _SKIPPED indexes.
    ranked = np.array([*(rank[key] for key in seen), _SKIPPED], dtype=np.int32)[np.asarray(codes)]
    first_rows = [seen[key][1] for key in classes]
    names = {rules.key(label): label_key(label, keep_case=True) for label in reversed(first_spelt)}
    facts = content.hexdigest(), notes.lines(source.name), bool(declared), [names[key] for key in classes]
    return Scan(source, ranked, classes, first_rows, *facts)


def _check_label(key: str, classes: int, place: str) -> None:
    if not key:
        raise InputError(
            f'{place}: the label is empty; give it one, or skip such examples with unlabelled = ""'
        )
    if len(key) > MAX_LABEL_CHARACTERS:
        raise InputError(
            f"{place}: the label is over {MAX_LABEL_CHARACTERS} characters long. {_WRONG_COLUMN}"
        )
    if classes > MAX_CLASSES:
        raise InputError(f"{place}: there are over {MAX_CLASSES:,} different labels. {_WRONG_COLUMN}")


def _check_declared(declared: list[list[str]], rules: LabelRules, file: str) -> None:
    """Classes that a file declares as two are never merged as spellings of one."""
    for names in declared:
        first: dict[str, int] = {}
        for index, name in enumerate(names):
            if (other := first.setdefault(rules.key(name), index)) != index:
                raise InputError(
                    f"{file} declares the classes '{names[other]}' and '{name}', which would be read as one; "
                    "set case_sensitive = true, or class_names = false to use their numbers"
                )


def check_is_label_column(train: Scan) -> None:
    """Catches a wrong column in files too small to reach the limit on classes."""
    rows, classes = len(train.labels), len(train.classes)
    if rows >= 10 and classes > 0.8 * rows:
        place = train.source.place(min(train.first_rows))
        raise InputError(f"{place}: {rows:,} rows have {classes:,} different labels. {_WRONG_COLUMN}")


def lone_examples(train: Scan) -> list[str]:
    """A note on classes of one example, which is how a row of totals or a mistyped label shows."""
    notes = Notes()
    for index in np.flatnonzero(np.bincount(train.labels) == 1):
        place = f"{train.source.place(train.first_rows[index])}, '{train.classes[index]}'"
        notes.add("{} label(s) have a single example; check that they are classes", place)
    return notes.lines(train.source.name)
