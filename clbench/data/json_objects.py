"""The objects of a JSON array or of JSON Lines, with their line numbers."""

import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from clbench.support.errors import InputError

_BETWEEN_ITEMS = re.compile(r"[\s,]*")


class Pairs(list[tuple[str, Any]]):
    """An object's keys and values. A dict would hide a key that is there twice."""


# Numbers keep their spelling: as floats, the labels 1.1 and 1.10 would merge.
_DECODER = json.JSONDecoder(object_pairs_hook=Pairs, parse_float=str, parse_int=str, strict=False)


def read_objects(file: TextIO, path: Path) -> Iterator[tuple[int, Pairs]]:
    lines = ((number, line) for number, line in enumerate(file, 1) if line.strip())
    first = next(lines, None)
    if first is None:
        return
    if first[1].lstrip().startswith("["):
        values = _array_items("\n" * (first[0] - 1) + first[1] + file.read(), path)
    else:
        values = (
            (number, _decode(line.rstrip(), path, number)) for number, line in itertools.chain([first], lines)
        )
    for number, value in values:
        if not isinstance(value, Pairs):
            raise InputError(
                f'{path}, line {number}: expected an object such as {{"text": ..., "label": ...}}'
            )
        yield number, value


def _decode(text: str, path: Path, first_line: int) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {first_line + error.lineno - 1}: not valid JSON ({error.msg}). "
            "The file must be one array of objects, or one object a line."
        ) from error
    except RecursionError as error:
        raise InputError(f"{path}, line {first_line}: the JSON is nested too deeply") from error


def _array_items(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    count = len(_decode(text, path, 1))
    line, counted, position = 1, 0, text.index("[") + 1
    for _ in range(count):
        position += len(_BETWEEN_ITEMS.match(text, position)[0])  # type: ignore[index]
        line += text.count("\n", counted, position)
        counted = position
        value, position = _DECODER.raw_decode(text, position)
        yield line, value
