"""Opening text files as people save them: gzipped or not, in UTF-8, UTF-16 or Windows-1252."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TextIO, cast

from clbench.data.readers.notes import Notes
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
def open_text(path: Path, encoding: str | None, notes: Notes) -> Iterator[TextIO]:
    """Every line ending reads as a line feed, also inside quotes."""
    encoding = encoding or _encoding_of(path, notes)
    with open_bytes(path) as file:
        try:
            yield io.TextIOWrapper(file, "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding)
        except UnicodeError as error:
            raise _undecodable(path, encoding) from error


def _encoding_of(path: Path, notes: Notes) -> str:
    with open_bytes(path) as file:
        start = file.read(2)
    if start in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        return "utf-16"
    if b"\0" in start:
        return "utf-16-be" if start[0] == 0 else "utf-16-le"
    if _first_bad_line(path, "utf-8") is None:
        return "utf-8"
    with open_bytes(path) as file:
        if any(not line.isascii() and "\ufffd" not in line.decode(errors="replace") for line in file):
            # Some lines are UTF-8: reading them as anything else would garble them.
            raise _undecodable(path, "utf-8")
    notes.add('read {} file(s) as Windows-1252, not UTF-8; if that is wrong, set encoding = "..."', str(path))
    return "cp1252"


def _first_bad_line(path: Path, encoding: str) -> int | None:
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
    return None


def _undecodable(path: Path, encoding: str) -> InputError:
    return InputError(
        f"{path}, line {_first_bad_line(path, encoding)}: not valid {encoding} text. "
        'Save the file as UTF-8, or set encoding = "..." for the task.'
    )
