"""A task's prompt: a template over its columns, of which only some may be cut."""

from collections.abc import Sequence
from dataclasses import dataclass
from string import Formatter
from typing import Self

from clbench.data.readers.rows import Column, column_key

# A text in pieces. The first is fixed, the second may be cut, and so on by turns.
Pieces = tuple[str, ...]
# Unicode reserves it for a program's own use, so it is in no text.
_BETWEEN_PIECES = "\ufdd0"
_BRACES = "put a column's name between braces, and write {{ and }} for the braces themselves"


@dataclass(frozen=True)
class Prompt:
    # One more than there are slots.
    wording: tuple[str, ...]
    # Indexes into `columns`.
    slots: tuple[int, ...]
    columns: tuple[Column, ...]
    may_be_cut: tuple[bool, ...]

    @classmethod
    def parse(cls, template: str, text: Sequence[Column]) -> Self:
        """`text` names the columns that may be cut, or none for all. Raises ValueError."""
        wording, slots, columns = [""], [], dict[Column, Column]()
        try:
            parsed = list(Formatter().parse(template))
        except ValueError:
            raise ValueError(f"has a brace without its partner; {_BRACES}") from None
        for words, name, *more in parsed:
            wording[-1] += words
            if name is None:
                continue
            if any(more) or name.strip() in ("", "0"):
                raise ValueError(f"has braces that name no column; {_BRACES}")
            column = int(name) if name.strip().isdecimal() else name
            columns.setdefault(column_key(column), column)
            slots.append(list(columns).index(column_key(column)))
            wording.append("")
        if not columns:
            raise ValueError("names no column, so all examples would be alike; write one as {name}")
        if unused := [column for column in text if column_key(column) not in columns]:
            raise ValueError(f"lacks the column '{unused[0]}', which `text` names")
        may_be_cut = tuple(not text or key in map(column_key, text) for key in columns)
        return cls(tuple(wording), tuple(slots), tuple(columns.values()), may_be_cut)

    def filled(self, cells: list[str]) -> str:
        """One string, since that is what sources yield. `pieces_of` takes it apart."""
        text = self.wording[0]
        for slot, words in zip(self.slots, self.wording[1:], strict=True):
            mark = _BETWEEN_PIECES if self.may_be_cut[slot] else ""
            text += mark + cells[slot].replace(_BETWEEN_PIECES, "").strip() + mark + words
        return text


def pieces_of(filled: str) -> Pieces:
    return tuple(filled.split(_BETWEEN_PIECES))
