"""A folder for each class, with a text file for each example."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from clbench.data.readers.layout import ONE_TABLE
from clbench.data.readers.notes import Notes
from clbench.data.readers.rows import MAX_FIELD_CHARACTERS, Extent, Row, cell_text
from clbench.data.readers.text_files import open_text
from clbench.support.errors import InputError
from clbench.support.files import stamp

_TEXT_SUFFIXES = ("", ".txt", ".text", ".md", ".eml")
# What operating systems leave in folders, besides names that start with a dot.
_LITTER = ("thumbs.db", "desktop.ini", "__macosx")


@dataclass(frozen=True)
class ClassFolders:
    path: Path
    encoding_of: Callable[[Path], str | None]

    @property
    def name(self) -> str:
        return str(self.path)

    @cached_property
    def _files(self) -> list[Path]:
        files = _class_files(self.path)
        if strays := [file for file in files if not _is_text_file(file)]:
            raise InputError(
                f"{self.path} is read as a folder for each class, with a text file for each example, "
                f"but {strays[0]} is not a text file ({', '.join(_TEXT_SUFFIXES[1:])} or no ending). "
                f"{ONE_TABLE}"
            )
        if not files:
            raise InputError(
                f"{self.path} holds {', '.join(path.name for path in _entries(self.path)[:8]) or 'nothing'}, "
                "and not a folder of text files for each class. For tables, name a file or a pattern such as "
                f'"{self.path.name}/*.csv". {ONE_TABLE}'
            )
        return files

    def extents(self) -> list[Extent]:
        return [Extent(self.path)]

    def cache_key(self) -> Any:
        return [[str(file), stamp(file), self.encoding_of(file)] for file in self._files]

    def place(self, number: int) -> str:
        return str(self._files[number])

    def rows(self, notes: Notes) -> Iterator[Row]:
        for entry in _entries(self.path):
            if not entry.is_dir():
                notes.add("skipped {} file(s) outside the folders of the classes", str(entry))
            elif not _entries(entry):
                notes.add("skipped {} empty folder(s)", str(entry))
        for number, path in enumerate(self._files):
            with open_text(path, self.encoding_of(path)) as file:
                text = file.read(MAX_FIELD_CHARACTERS + 1)
            try:
                text = cell_text(text, "text")
            except ValueError as error:
                raise InputError(f"{path}: {error}") from error
            yield number, path.parent.name, text.strip()


def holds_class_folders(path: Path) -> bool:
    return path.is_dir() and bool(files := _class_files(path)) and all(map(_is_text_file, files))


def _class_files(path: Path) -> list[Path]:
    return [file for folder in _entries(path) if folder.is_dir() for file in _entries(folder)]


def _entries(folder: Path) -> list[Path]:
    entries = (path for path in folder.iterdir() if not path.name.startswith("."))
    return sorted((path for path in entries if path.name.lower() not in _LITTER), key=lambda path: path.name)


def _is_text_file(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in _TEXT_SUFFIXES
