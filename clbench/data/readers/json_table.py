"""The wanted columns of JSON: an array, an object of splits, or one example a line."""

import itertools
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from clbench.data.readers.layout import BY_POSITION, ONE_TABLE, SPLIT_NAMES, Layout
from clbench.data.readers.rows import MAX_FIELD_CHARACTERS, Cells, find_columns, fold
from clbench.data.readers.text_files import open_text
from clbench.support.errors import InputError

_BETWEEN_VALUES = re.compile(r"[\s,:]*")
_NOT_SPACE = re.compile(r"\S")
_PIECE_CHARACTERS = 1 << 20
_LAYOUTS = (
    "clbench reads JSON as an array of examples, as one example a line, or as an object with an array of "
    'examples for each split. An example is an object such as {"text": ..., "label": ...}, or an array.'
)
_Values = Iterator[tuple[int, Any]]


class _Pairs(list[tuple[str, Any]]):
    """An object's keys and values. A dict would hide a key that is there twice."""


class WholeNumber(str):
    """Written without quotes, so it may stand for a class name."""


# Numbers keep their spelling: as floats, the labels 1.1 and 1.10 would merge.
_DECODER = json.JSONDecoder(object_pairs_hook=_Pairs, parse_float=str, parse_int=WholeNumber, strict=False)
# Checks the syntax and keeps no object, so that a large file is never in memory as objects.
_SKIMMER = json.JSONDecoder(object_pairs_hook=lambda _: None, parse_int=str, strict=False)


def read_json_table(path: Path, layout: Layout) -> Cells:
    known_header, columns = None, []
    for line, example in _examples(path, layout):
        place = f"{path}, line {line}"
        if isinstance(example, _Pairs):
            if len(layout.names) < len(layout.columns):
                raise InputError(f"{place}: the example is an object, so give `text` and `label` by name")
            header, values = [key for key, _ in example], [value for _, value in example]
        elif not isinstance(example, list):
            raise InputError(f"{place}: this is a single value, and no example. {_LAYOUTS} {ONE_TABLE}")
        elif layout.names:
            raise InputError(f"{place}: the example is an array, not an object with names; {BY_POSITION}")
        else:
            header, values = [""] * len(example), example
        if header != known_header:
            known_header, columns = header, find_columns(header, layout.columns, place)
        yield line, [values[column] for column in columns]


def holds_splits(path: Path, encoding: str | None) -> bool:
    with open_text(path, encoding) as file:
        text = "".join(_lines(file, path))
    try:
        document = _DECODER.decode(text)
    except json.JSONDecodeError:
        return False
    return isinstance(document, _Pairs) and any(_is_split(value) for _, value in document)


def _is_split(value: Any) -> bool:
    return type(value) is list and bool(value) and all(isinstance(example, list) for example in value)


def _examples(path: Path, layout: Layout) -> _Values:
    with open_text(path, layout.encoding) as file:
        lines = ((number, line) for number, line in enumerate(_lines(file, path), 1) if line.strip())
        opening = list(itertools.islice(lines, 2))
        if not opening:
            return
        if len(opening) == 2 and _is_whole(opening[0][1]):
            for number, line in itertools.chain(opening, lines):
                with _explained(path, number):
                    example = _DECODER.decode(line.rstrip())
                yield number, example
            return
        file.seek(0)
        text = "".join(_lines(file, path))
    with _explained(path, 1):
        start, *others = _top_level(text)
    if others:
        yield from _with_lines(text, ((at, _DECODER.raw_decode(text, at)[0]) for at in (start, *others)))
    elif text[start] == "[":
        yield from _with_lines(text, _members(text, start, _DECODER))
    elif text[start] == "{":
        yield from _in_object(text, start, path, layout)
    else:
        yield opening[0][0], None


def _lines(file: TextIO, path: Path) -> Iterator[str]:
    """One line may hold all examples, so the limit is on the stretch from one quotation mark to the next."""
    pieces, stretch, number = [], 0, 1
    while piece := file.readline(_PIECE_CHARACTERS):
        # An escape must stay in one piece.
        piece += file.read(1) if (len(piece) - len(piece.rstrip("\\"))) % 2 else ""
        _, mark, after = piece.replace("\\\\", "..").replace('\\"', "..").rpartition('"')
        if (stretch := len(after) + (0 if mark else stretch)) > MAX_FIELD_CHARACTERS:
            raise InputError(
                f"{path}, line {number}: a field is over the limit of {MAX_FIELD_CHARACTERS:,} characters"
            )
        pieces.append(piece)
        if piece.endswith("\n"):
            yield "".join(pieces)
            pieces, number = [], number + 1
    yield "".join(pieces)


def _top_level(text: str) -> Iterator[int]:
    """Where each value starts. There are several where JSON Lines were indented."""
    end = 0
    while value := _NOT_SPACE.search(text, end):
        yield value.start()
        end = _SKIMMER.raw_decode(text, value.start())[1]


def _in_object(text: str, start: int, path: Path, layout: Layout) -> _Values:
    starts = [position for position, _ in _members(text, start, _SKIMMER)]
    members = [
        (_DECODER.raw_decode(text, key)[0], value)
        for key, value in zip(starts[::2], starts[1::2], strict=True)
    ]
    wanted = [text[position] for key, position in members if fold(key) in map(fold, layout.names)]
    if set(wanted) - set("[{") or not any(text[position] in "[{" for _, position in members):
        yield text.count("\n", 0, start) + 1, _DECODER.decode(text)
        return
    lists = [(fold(key), position) for key, position in members if text[position] == "["]
    chosen = [position for key, position in lists if key in map(fold, layout.keys)]
    if len(chosen) != 1:
        keys = ", ".join(key[:40] for key, _ in members[:12]) + (", ..." if members[12:] else "")
        choice = "give this file as `dataset`, and their names as `train` and `test`"
        if any(name in key for key, _ in lists for name in itertools.chain(*SPLIT_NAMES.values())):
            raise InputError(
                f"{path} is an object of splits ({keys}), and {'more than one' if chosen else 'none'} "
                f"is named {' or '.join(layout.keys)}. To choose among them, {choice}."
            )
        raise InputError(
            f"{path} is one object, with the keys {keys}. {_LAYOUTS} If these keys are "
            f"{'columns' if wanted else 'classes or ids'}, convert the file."
            + (f" If they hold arrays of such examples, {choice}." if lists and not wanted else "")
        )
    yield from _with_lines(text, _members(text, chosen[0], _DECODER))


def _members(text: str, start: int, decoder: json.JSONDecoder) -> _Values:
    """The position and value of all that is in the valid array or object at `start`, keys included."""
    position = start + 1
    while text[position := _BETWEEN_VALUES.match(text, position).end()] not in "]}":  # type: ignore[union-attr]
        value, end = decoder.raw_decode(text, position)
        yield position, value
        position = end


def _with_lines(text: str, values: _Values) -> _Values:
    line, counted = 1, 0
    for position, value in values:
        line += text.count("\n", counted, position)
        counted = position
        yield line, value


def _is_whole(line: str) -> bool:
    try:
        _SKIMMER.decode(line)
    except (json.JSONDecodeError, RecursionError):
        return False
    return True


@contextmanager
def _explained(path: Path, first_line: int) -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {first_line + error.lineno - 1}: not valid JSON ({error.msg}). {_LAYOUTS}"
        ) from error
    except RecursionError as error:
        raise InputError(f"{path}, line {first_line}: the JSON is nested too deeply") from error
