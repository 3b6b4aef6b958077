"""Sources that are made of other sources."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from clbench.data.readers.notes import Notes
from clbench.data.readers.rows import Extent, Row, Source
from clbench.data.readers.table_file import TableFile


@dataclass(frozen=True)
class Joined:
    """One part after another. A row's number holds both its part and its number there."""

    name: str
    parts: list[Source]

    def extents(self) -> list[Extent]:
        return [extent for part in self.parts for extent in part.extents()]

    def cache_key(self) -> Any:
        return [self.name, [part.cache_key() for part in self.parts]]

    def place(self, number: int) -> str:
        inner, index = divmod(number, len(self.parts))
        return self.parts[index].place(inner)

    def rows(self, notes: Notes) -> Iterator[Row]:
        for index, part in enumerate(self.parts):
            for number, label, text in part.rows(notes):
                yield number * len(self.parts) + index, label, text


@dataclass(frozen=True)
class Sliced:
    name: str
    whole: Source
    span: range

    def extents(self) -> list[Extent]:
        return [extent._replace(span=self.span) for extent in self.whole.extents()]

    def cache_key(self) -> Any:
        return [self.whole.cache_key(), self.span.start, self.span.stop]

    def place(self, number: int) -> str:
        return self.whole.place(number)

    def rows(self, notes: Notes) -> Iterator[Row]:
        return itertools.islice(self.whole.rows(notes), self.span.start, self.span.stop)


def join(name: str, parts: list[Source]) -> Source:
    return parts[0] if len(parts) == 1 else Joined(name, parts)


def declared_labels(source: Source) -> list[list[str]]:
    """Each list of class names that the source's files declare for a label column."""
    if isinstance(source, Joined):
        return [names for part in source.parts for names in declared_labels(part)]
    if isinstance(source, Sliced):
        return declared_labels(source.whole)
    if isinstance(source, TableFile):
        return [names for index, names in source.declared.items() if index < len(source.layout.label)]
    return []
