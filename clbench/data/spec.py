"""Benchmark files: which tasks, from where, in which orders."""

import itertools
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field, ValidationError, model_validator

from clbench.data.class_splits import DEFAULT_ORDERS, order_count
from clbench.data.task_spec import Name, Section, SplitSpec, TaskSpec
from clbench.records.toml_files import read_toml
from clbench.support.console import warn
from clbench.support.errors import InputError, first_problem, unknown

FORMAT_VERSION = 1
BUILT_IN = Path(__file__).parent / "benchmarks"


class Benchmark(Section):
    format: int = FORMAT_VERSION
    name: Name
    description: str = ""
    clean: bool = False
    exact_sizes: bool = False
    # Whether a task's examples come as they stand in its file, and not shuffled.
    keep_order: bool = False
    orders: tuple[tuple[str, ...], ...] = ()
    settings: dict[str, Any] = Field(default_factory=dict)
    listed_tasks: tuple[TaskSpec, ...] = Field((), alias="tasks")
    split: SplitSpec | None = None

    @model_validator(mode="after")
    def _has_tasks_or_a_split(self) -> Self:
        if bool(self.listed_tasks) == bool(self.split):
            raise ValueError("a benchmark needs either [[tasks]] or one [split]")
        if self.split and self.orders:
            raise ValueError("a [split] takes no `orders`; its `classes` can give order 1")
        cases: dict[str, bool] = {}
        for task in self.tasks:
            if cases.setdefault(task.space, task.case_sensitive) != task.case_sensitive:
                raise ValueError(f"the tasks of the label space '{task.space}' differ in `case_sensitive`")
        return self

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
    def tasks(self) -> tuple[TaskSpec, ...]:
        """The sources to read. A split has one, the pool of all its tasks."""
        return (self.split,) if self.split else self.listed_tasks

    @property
    def titles(self) -> dict[str, str]:
        """The tasks that a run meets, by name."""
        return (
            self.split.titles if self.split else {task.name: task.title or task.name for task in self.tasks}
        )

    @property
    def task_orders(self) -> tuple[tuple[str, ...], ...]:
        if self.split:
            return (tuple(self.titles),) * order_count(self.split)
        return self.orders or default_orders(list(self.titles))

    @property
    def tasks_per_source(self) -> int:
        return self.split.tasks if self.split else 1

    @property
    def synthetic(self) -> bool:
        return any(task.generator for task in self.tasks)

    @property
    def expected_classes(self) -> int:
        """For commands that cannot see the data. A task that does not say counts as two."""
        return sum({task.space: task.classes or 2 * self.tasks_per_source for task in self.tasks}.values())

    @property
    def expected_training_rows(self) -> int:
        """Of the smallest task, for commands that cannot see the data; 0 if the file does not say."""
        return min(task.public_rows.get("train", 0) for task in self.tasks) // self.tasks_per_source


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
    if isinstance(encoder := benchmark.settings.get("encoder"), str) and encoder:
        settings = benchmark.settings | {"encoder": _locate_encoder(encoder, path)}
        return benchmark.model_copy(update={"settings": settings})
    return benchmark


def _locate_encoder(encoder: str, path: Path) -> str:
    """A folder is relative to the benchmark file. One in the working folder is never taken for a Hub name."""
    beside, here = path.parent / encoder, Path(encoder).absolute()
    if not here.is_dir():
        return str(beside) if beside.is_dir() or encoder.startswith(".") else encoder
    if not beside.is_dir():
        warn(
            f"{path}: the encoder '{encoder}' is not beside this file, so {here} is used; write its full path"
        )
        return str(here)
    if not beside.samefile(here):
        raise InputError(f"{path}: the encoder '{encoder}' may be {beside} or {here}; write its full path")
    return str(beside)


def _read(path: Path) -> dict[str, Any]:
    values = read_toml(path)
    if "extends" not in values:
        return values
    parent = str(values.pop("extends"))
    if parent not in built_in_names():
        raise unknown(f"benchmark (`extends` in {path})", parent, built_in_names())
    base = _read(BUILT_IN / f"{parent}.toml")
    merged = base | values
    for key, kind in (("tasks", list), ("split", dict), ("settings", dict)):
        if not isinstance(values.get(key, kind()), kind):
            raise InputError(
                f"{path}: write each task under [[tasks]], and the rest under [split] or [settings]"
            )
        if key in base and key in values:
            merged[key] = base[key] + values[key] if kind is list else base[key] | values[key]
    # The parent's orders and description are of its own tasks.
    if values.get("tasks") or values.get("split"):
        return {key: merged[key] for key in merged if key in values or key not in ("orders", "description")}
    return merged
