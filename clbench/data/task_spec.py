"""The tables of a benchmark file that say where examples come from: [[tasks]] and [split]."""

import codecs
import itertools
import posixpath
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from clbench.data.readers.prompts import Prompt
from clbench.data.readers.rows import Column, column_key
from clbench.data.readers.scan import LabelRules
from clbench.support.errors import unknown

Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = ("train", "validation", "test")
Name = Annotated[str, Field(min_length=1, max_length=200)]


def _listed(values: Any) -> list[Any]:
    return list(values) if isinstance(values, list | tuple) else [values]


def _columns(values: Any) -> list[Any]:
    for column in _listed(values):
        if not (isinstance(column, str) or (type(column) is int and column >= 1)):
            raise ValueError(f"a column is a name, or a position counted from 1, and {column!r} is neither")
    return _listed(values)


Columns = Annotated[tuple[Column, ...], BeforeValidator(_columns)]
Labels = Annotated[tuple[str, ...], BeforeValidator(lambda labels: list(map(str, _listed(labels))))]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        keys = [field.alias or name for name, field in cls.model_fields.items()]
        for key in values if isinstance(values, dict) else ():
            if key not in keys:
                raise unknown("key", key, keys)
        return values


class Archive(Section):
    url: str
    md5: str
    # For the progress bar alone: publishers' lists disagree on sizes.
    bytes: int = 0


class PinnedFile(Section):
    url: str
    sha256: str


class HubCopy(Section):
    """A copy of one of Zhang's data sets on the Hub, with a `label` column counted from 0."""

    dataset: str
    revision: str | None = None
    text: Columns


class TaskSpec(Section):
    name: Name
    title: Name | None = None
    label_space: str | None = None
    # Files, patterns or folders; or the splits of `dataset`.
    train: str | None = None
    validation: str | None = None
    test: str | None = None
    text: Columns = ()
    label: Columns = ()
    prompt: str | None = None
    test_share: float = Field(0.2, gt=0, lt=1)
    # One for all files, or one for each split or file name.
    encoding: str | dict[str, str] | None = None
    delimiter: str | None = Field(None, pattern=r'^[^"\r\n]$')
    header: bool | None = None
    # Of a workbook: one for all splits, or one for each.
    sheet: str | dict[Split, str] | None = None
    case_sensitive: bool = False
    compound_labels: bool = False
    class_names: bool | None = None
    unlabelled: Labels | None = None
    dataset: str | None = None
    config: str | None = None
    revision: str | None = None
    # The folder under --data that holds the files, and where to get each of them otherwise.
    folder: str | None = None
    files: dict[str, PinnedFile] = {}
    # A folder in Zhang's layout under --data, and where to get it otherwise.
    zhang: str | None = None
    classes: int | None = Field(None, ge=2)
    public_rows: dict[Split, int] = {}
    downloads: tuple[Archive | HubCopy, ...] = ()
    generator: Literal["places", "products", "topics"] | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        sources = [bool(self.zhang), bool(self.generator), bool(self.train or self.dataset)]
        if sum(sources) != 1 or (self.folder and (self.dataset or not self.train)):
            raise ValueError(f"{self.subject} needs one source: a `train` file or a `dataset`")
        if self.zhang and not self.classes:
            raise ValueError(f"{self.subject} needs `classes`")
        if self.validation and not sources[2]:
            raise ValueError(f"{self.subject} can have `validation` only beside `train` or `dataset`")
        if self.files and not self.folder:
            raise ValueError(f"{self.subject} needs `folder`, which holds its `files` under --data")
        return self

    @model_validator(mode="after")
    def _can_be_read(self) -> Self:
        if self.prompt is not None and (self.zhang or self.generator):
            raise ValueError(f"{self.subject} can have a `prompt` only beside `train` or `dataset`")
        read = self.text_columns + self.label
        for column in self.label:
            if column_key(column) in map(column_key, self.text_columns):
                raise ValueError(f"{self.subject} names the column '{column}' as both text and label")
        if self.header is False and any(isinstance(column, str) for column in read):
            raise ValueError(f"{self.subject} has no header, so `text` and `label` must be positions")
        for key, encoding in self._encodings.items():
            if key not in SPLITS and not set(key) & set(".*"):
                raise ValueError(f"`encoding` of {self.subject} has '{key}', which is no split or file name")
            try:
                codecs.lookup(encoding)
            except LookupError:
                raise ValueError(f"{self.subject} has the unknown encoding '{encoding}'") from None
        return self

    @model_validator(mode="after")
    def _splits_differ(self) -> Self:
        """As far as names tell. A JSON file or workbook may hold all splits, which shows when it is read."""
        for first, second in itertools.combinations(SPLITS, 2):
            suffixes = Path(self.source_name(first).lower()).suffixes
            if self.same_name(first, second) and {".json", ".xlsx"}.isdisjoint(suffixes):
                raise ValueError(self.overlap_message(first, second))
        return self

    @property
    def subject(self) -> str:
        return f"task '{self.name}'"

    @property
    def parsed_prompt(self) -> Prompt | None:
        try:
            return None if self.prompt is None else Prompt.parse(self.prompt, self.text)
        except ValueError as error:
            raise ValueError(f"the `prompt` of {self.subject} {error}") from None

    @property
    def text_columns(self) -> tuple[Column, ...]:
        return prompt.columns if (prompt := self.parsed_prompt) else self.text

    @property
    def has_test_split(self) -> bool:
        return bool(self.test or self.zhang or self.generator)

    @property
    def space(self) -> str:
        return self.label_space or self.name

    def label_rules(self, split: Split) -> LabelRules:
        return LabelRules(self.case_sensitive, self.unlabelled, self.compound_labels, split == "train")

    @property
    def _encodings(self) -> dict[str, str]:
        if isinstance(self.encoding, dict):
            return self.encoding
        return dict.fromkeys(SPLITS, self.encoding) if self.encoding else {}

    def encoding_of(self, split: Split, path: Path) -> str | None:
        named = [key for key in self._encodings if key not in SPLITS and path.match(key)]
        return self._encodings.get(named[0] if named else split)

    def source_name(self, split: Split) -> str:
        name = getattr(self, split) or ("train" if split == "train" and self.dataset else "")
        return name.replace("\\", "/")

    def same_name(self, first: Split, second: Split) -> bool:
        names = self.source_name(first), self.source_name(second)
        return all(names) and posixpath.normpath(names[0]) == posixpath.normpath(names[1])

    def overlap_message(self, first: Split, second: Split) -> str:
        if first == "validation":
            return f"{self.subject} would be tuned on its test examples; leave `validation` out"
        done = "tested" if second == "test" else "validated"
        return (
            f"{self.subject} would be {done} on its training examples; "
            f"leave `{second}` out, or name other data"
        )


class SplitSpec(TaskSpec):
    """One pool of examples, whose classes are dealt to `tasks` tasks."""

    name: Literal["split"] = "split"
    tasks: int = Field(ge=2, le=5000)
    # Order 1, where `classes` lists it. `classes` is then their number, as in a task.
    first_order: tuple[Labels, ...] = ()
    # The classes in each task, where `tasks` lists them. `tasks` is then their number.
    sizes: tuple[int, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _sizes_by_hand(cls, values: Any) -> Any:
        if not (isinstance(values, dict) and isinstance(sizes := values.get("tasks"), list)):
            return values
        if len(sizes) < 2 or not all(type(size) is int and size > 0 for size in sizes):
            raise ValueError(
                "a list in `tasks` gives each task's number of classes, such as [41, 12, 12, 12]"
            )
        return values | {"tasks": len(sizes), "sizes": sizes}

    @model_validator(mode="before")
    @classmethod
    def _classes_by_hand(cls, values: Any) -> Any:
        if not (isinstance(values, dict) and isinstance(groups := values.get("classes"), list)):
            return values
        if len(groups) < 2 or not all(isinstance(group, list) and group for group in groups):
            raise ValueError('`classes` must list the labels of each task, such as [["a", "b"], ["c", "d"]]')
        return {"tasks": len(groups)} | values | {"first_order": groups, "classes": sum(map(len, groups))}

    @model_validator(mode="after")
    def _lists_every_task(self) -> Self:
        if self.first_order and len(self.first_order) != self.tasks:
            raise ValueError(f"`classes` lists {len(self.first_order)} tasks, but `tasks` is {self.tasks}")
        if self.sizes and self.given_sizes != list(self.sizes):
            raise ValueError(
                f"`classes` lists tasks of {self.given_sizes} classes, but `tasks` is {list(self.sizes)}"
            )
        return self

    @property
    def given_sizes(self) -> list[int]:
        """The classes in each task, or nothing for an even split."""
        return [len(group) for group in self.first_order] or list(self.sizes)

    @property
    def has_large_first_task(self) -> bool:
        return bool(sizes := self.given_sizes) and sizes[0] > max(sizes[1:])

    @property
    def subject(self) -> str:
        return "[split]"

    @property
    def titles(self) -> dict[str, str]:
        return {f"task{number}": f"Task {number}" for number in range(1, self.tasks + 1)}
