"""What must be known of a table to read it."""

from dataclasses import dataclass, field

from clbench.data.readers.prompts import Prompt
from clbench.data.readers.rows import Column

SPLIT_NAMES = {"train": ("train",), "validation": ("validation", "val", "valid", "dev"), "test": ("test",)}
BY_POSITION = "give the columns by position, counted from 1, such as text = 1 and label = 2"
ONE_TABLE = (
    "If texts and labels are in parallel files, join them into one table, as `paste TEXTS LABELS` does."
)


@dataclass(frozen=True)
class Layout:
    text: tuple[Column, ...]
    label: tuple[Column, ...]
    encoding: str | None = None
    delimiter: str | None = None
    # None: there is one if any column is given by name.
    header: bool | None = None
    sheet: str | None = None
    # The names under which a JSON object of splits or a workbook may hold the examples.
    keys: tuple[str, ...] = ("train",)
    # Whether numbers stand for the class names that the file declares.
    class_names: bool = True
    # Class names that a data set's card declares, by index into `columns`.
    declared: dict[int, list[str]] = field(default_factory=dict)
    # Of the columns in `text`. Without one, they are joined as sentences.
    prompt: Prompt | None = None

    @property
    def columns(self) -> tuple[Column, ...]:
        return (*self.label, *self.text)

    @property
    def names(self) -> list[str]:
        return [column for column in self.columns if isinstance(column, str)]
