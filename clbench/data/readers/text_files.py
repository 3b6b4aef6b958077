"""Opening text files, gzipped or not. They are UTF-8 unless the benchmark names another encoding."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TextIO, cast

from clbench.data.readers.rows import MAX_FIELD_CHARACTERS
from clbench.support.errors import InputError

_BLOCK_BYTES = 1 << 20


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    try:
        with path.open("rb") as file:
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if file.peek(2)[:2] == b"\x1f\x8b" else file
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path}: the gzip data is cut short or damaged ({error})") from error
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[TextIO]:
    """Every line ending reads as a line feed, also inside quotes."""
    encoding = codecs.lookup(encoding or "utf-8").name
    with open_bytes(path) as file:
        # UTF-16 without its mark is valid UTF-8 too, with a zero between the letters.
        if encoding == "utf-8" and b"\0" in cast(io.BufferedReader, file).peek(4)[:4]:
            raise _undecodable(path, encoding)
        try:
            yield io.TextIOWrapper(file, "utf-8-sig" if encoding == "utf-8" else encoding)
        except UnicodeError as error:
            raise _undecodable(path, encoding) from error


def lines_of(file: TextIO, path: Path) -> Iterator[str]:
    """No more than the limit is ever read of one line."""
    for number, line in enumerate(iter(lambda: file.readline(MAX_FIELD_CHARACTERS + 1), ""), 1):
        if len(line) > MAX_FIELD_CHARACTERS:
            raise InputError(
                f"{path}, line {number} is over the limit of {MAX_FIELD_CHARACTERS:,} characters"
            )
        yield line


def _first_bad_line(path: Path, encoding: str) -> int:
    decoder = codecs.getincrementaldecoder(encoding)()
    line = 1
    with open_bytes(path) as file:
        try:
            while block := file.read(_BLOCK_BYTES):
                line += decoder.decode(block).count("\n")
            decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            return line + error.object[: error.start].count(b"\n")
        except UnicodeError:
            return line
    return 1


def _undecodable(path: Path, encoding: str) -> InputError:
    return InputError(
        f"{path}, line {_first_bad_line(path, encoding)}: not valid {encoding} text. Save the file as UTF-8, "
        'or give the task its `encoding`: often "cp1252" for Western text from Windows, "cp1250" for Central '
        'European, "cp1251" for Cyrillic, "gb18030" for Chinese, or "utf-16" for Excel\'s Unicode text.'
    )
