"""Benchmark files: which tasks, from where, in which orders."""

import codecs
import itertools
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from clbench.data.text_files import open_text
from clbench.support.errors import InputError, first_problem, unknown

FORMAT_VERSION = 1
BUILT_IN = Path(__file__).parent / "benchmarks"
DEFAULT_ORDERS = 6

Split = Literal["train", "test"]
Columns = Annotated[
    tuple[str, ...], BeforeValidator(lambda names: [names] if isinstance(names, str) else names)
]
Name = Annotated[str, Field(min_length=1, max_length=200)]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                raise unknown("key", key, cls.model_fields)
        return values


class Archive(_Section):
    url: str
    bytes: int
    md5: str


class HubCopy(_Section):
    """A copy of one of Zhang's data sets on the Hub, with a `label` column counted from 0."""

    dataset: str
    revision: str | None = None
    text: Columns


class TaskSpec(_Section):
    name: Name
    title: Name | None = None
    label_space: str | None = None
    # Files, or the splits of `dataset`.
    train: str | None = None
    test: str | None = None
    text: Columns = ()
    label: str | None = None
    test_share: float = Field(0.2, gt=0, lt=1)
    encoding: str | None = None
    dataset: str | None = None
    config: str | None = None
    revision: str | None = None
    # A folder in Zhang's layout under --data, and where to get it otherwise.
    zhang: str | None = None
    classes: int | None = Field(None, ge=2)
    public_rows: dict[Split, int] = {}
    downloads: tuple[Archive | HubCopy, ...] = ()
    generator: Literal["places", "products", "topics"] | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        sources = [bool(self.zhang), bool(self.generator), bool(self.train or self.dataset)]
        if sum(sources) != 1:
            raise ValueError(f"task '{self.name}' needs one source: a `train` file or a `dataset`")
        if self.zhang and not self.classes:
            raise ValueError(f"task '{self.name}' needs `classes`")
        if sources[2] and not (self.text and self.label):
            raise ValueError(f"task '{self.name}' needs `text` and `label`, the names of its columns")
        if self.label and self.label.strip().casefold() in (name.strip().casefold() for name in self.text):
            raise ValueError(f"task '{self.name}' names the column '{self.label}' as both text and label")
        if self.train and self.train == self.test:
            raise ValueError(f"task '{self.name}' would be tested on its training rows; leave `test` out")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"task '{self.name}' has the unknown encoding '{self.encoding}'") from None
        return self

    @property
    def has_test_split(self) -> bool:
        return bool(self.test or self.zhang or self.generator)


class Benchmark(_Section):
    format: int = FORMAT_VERSION
    name: Name
    description: str = ""
    clean: bool = False
    exact_sizes: bool = False
    orders: tuple[tuple[str, ...], ...] = ()
    settings: dict[str, Any] = {}
    tasks: tuple[TaskSpec, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _orders_cover_the_tasks(self) -> Self:
        names = [task.name for task in self.tasks]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two tasks are named '{repeated[0]}'")
        for number, order in enumerate(self.orders, 1):
            if sorted(order) != sorted(names):
                raise ValueError(f"order {number} must list each task once: {', '.join(names)}")
        if len(set(self.orders)) < len(self.orders):
            raise ValueError("an order is listed twice")
        return self

    @property
    def task_orders(self) -> tuple[tuple[str, ...], ...]:
        return self.orders or default_orders([task.name for task in self.tasks])

    @property
    def synthetic(self) -> bool:
        return any(task.generator for task in self.tasks)


def default_orders(names: list[str]) -> tuple[tuple[str, ...], ...]:
    """Every permutation of up to three tasks. Beyond that: as listed, reversed, and four fixed shuffles."""
    if len(names) <= 3:
        return tuple(itertools.permutations(names))
    orders = dict.fromkeys([tuple(names), tuple(reversed(names))])
    random = np.random.RandomState(0)
    while len(orders) < DEFAULT_ORDERS:
        orders[tuple(names[index] for index in random.permutation(len(names)))] = None
    return tuple(orders)


def built_in_names() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.toml"))


def benchmark_path(name: str | Path) -> Path:
    if str(name) in built_in_names():
        return BUILT_IN / f"{name}.toml"
    path = Path(name).expanduser()
    if path.is_file():
        return path.absolute()
    if path.suffix == ".toml":
        raise InputError(f"the benchmark file {path} does not exist")
    raise unknown("benchmark", str(name), [*built_in_names(), "FILE.toml"])


def load_benchmark(name: str | Path) -> Benchmark:
    path = benchmark_path(name)
    try:
        benchmark = Benchmark.model_validate({"name": path.stem} | _read(path))
    except ValidationError as error:
        raise InputError(f"{path}: {first_problem(error)}") from error
    if path.parent != BUILT_IN and benchmark.name in built_in_names():
        raise InputError(
            f"{path}: '{benchmark.name}' is a built-in benchmark; add a line name = \"...\" on top"
        )
    return benchmark


def _read(path: Path) -> dict[str, Any]:
    with open_text(path, None, []) as file:
        try:
            values = tomllib.loads(file.read())
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{path} is not valid TOML: {error}") from error
    if isinstance(version := values.get("format"), int) and version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, and this clbench reads up to {FORMAT_VERSION}; upgrade it"
        )
    if "extends" not in values:
        return values
    parent = str(values.pop("extends"))
    if parent not in built_in_names():
        raise unknown(f"benchmark (`extends` in {path})", parent, built_in_names())
    base = _read(BUILT_IN / f"{parent}.toml")
    tasks, settings = values.get("tasks", []), values.get("settings", {})
    if not (isinstance(tasks, list) and isinstance(settings, dict)):
        raise InputError(f"{path}: write each task under [[tasks]] and the settings under [settings]")
    if tasks:
        del base["orders"], base["description"]
    return base | values | {"tasks": base["tasks"] + tasks, "settings": base["settings"] | settings}
