"""A benchmark's rows: its label space, its fingerprint and its samples."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from clbench.data.cleaning import clean
from clbench.data.sampling import sample_order
from clbench.data.scan import Scan, check_is_label_column, class_order, scan
from clbench.data.sources import needs_download, open_source
from clbench.data.spec import Benchmark, Split, TaskSpec
from clbench.records.settings import Settings
from clbench.support.errors import InputError
from clbench.support.files import digest


@dataclass(frozen=True)
class Texts:
    """Rows in sample order: every prefix is a stratified sample."""

    texts: list[str]
    labels: NDArray[np.int64]


@dataclass(frozen=True)
class TaskTexts:
    name: str
    train: Texts
    # Under validation there are no test rows, and the last `held_out` training rows stand in for them.
    test: Texts | None
    held_out: int


class Corpus:
    def __init__(self, benchmark: Benchmark, folder: Path, data: Path | None, validation: bool) -> None:
        """With `validation`, no test split is opened."""
        self.benchmark = benchmark
        self._folder, self._data, self._validation = folder, data, validation

    @property
    def is_local(self) -> bool:
        return not any(needs_download(task, self._folder, self._data) for task in self.benchmark.tasks)

    @cached_property
    def scans(self) -> dict[tuple[str, Split], Scan]:
        scans: dict[tuple[str, Split], Scan] = {}
        for task in self.benchmark.tasks:
            scans[task.name, "train"] = self._scan(task, "train")
            check_is_label_column(scans[task.name, "train"])
            if task.has_test_split and not self._validation:
                scans[task.name, "test"] = self._scan(task, "test")
        return scans

    def _scan(self, task: TaskSpec, split: Split) -> Scan:
        found = scan(open_source(task, split, self._folder, self._data))
        expected = task.public_rows.get(split, len(found.labels))
        if self._data is None and len(found.labels) != expected:
            raise InputError(
                f"the download of {task.name} has {len(found.labels):,} {split} rows, not {expected:,}; "
                "pass --data DIR with Zhang's files"
            )
        return found

    @cached_property
    def classes(self) -> dict[tuple[str, str], int]:
        """The head's output for each (label space, label)."""
        spaces: dict[str, set[str]] = {}
        for task in self.benchmark.tasks:
            spaces.setdefault(_space(task), set()).update(self.scans[task.name, "train"].classes)
        keys = [
            (space, label) for space, labels in spaces.items() for label in sorted(labels, key=class_order)
        ]
        if len(keys) < 2:
            raise InputError(f"the benchmark has a single class, '{keys[0][1]}'; it needs two or more")
        classes = {key: index for index, key in enumerate(keys)}
        for task in self.benchmark.tasks:
            test = self.scans.get((task.name, "test"))
            for label, row in zip(test.classes, test.first_rows, strict=True) if test else ():
                if test and (_space(task), label) not in classes:
                    raise InputError(f"{test.source.place(row)}: the label '{label}' is in no training row")
        return classes

    @cached_property
    def fingerprint(self) -> str:
        """Of the rows as read, whatever their format, place or sample size."""
        tasks = [
            [
                task.name,
                None if task.has_test_split else task.test_share,
                [
                    [found.content_hash, self._outputs(task, found).tolist()]
                    for (name, _), found in self.scans.items()
                    if name == task.name
                ],
            ]
            for task in self.benchmark.tasks
        ]
        return digest([self.benchmark.clean, tasks])

    def training_rows(self) -> dict[str, int]:
        """How many rows each task has to sample from."""
        counts = {task.name: len(self.scans[task.name, "train"].labels) for task in self.benchmark.tasks}
        return {task.name: counts[task.name] - self._test_count(task) for task in self.benchmark.tasks}

    def sample(self, settings: Settings) -> list[TaskTexts]:
        return [self._sample_task(task, settings) for task in self.benchmark.tasks]

    def _test_count(self, task: TaskSpec) -> int:
        """How many rows of the training file are held out as the test set."""
        train = self.scans[task.name, "train"]
        return 0 if task.has_test_split else _share(train, len(train.labels), task.test_share, task.name)

    def _sample_task(self, task: TaskSpec, settings: Settings) -> TaskTexts:
        source = self.scans[task.name, "train"]
        order = sample_order(source.labels, settings.sample_seed)
        rows, spare = np.split(order, [len(order) - self._test_count(task)])
        train = self._texts(task, source, rows, "train_size", settings.train_size)
        if self._validation:
            return TaskTexts(
                task.name, train, None, _share(source, len(train.texts), settings.validation_share, task.name)
            )
        if task.has_test_split:
            source = self.scans[task.name, "test"]
            spare = sample_order(source.labels, settings.sample_seed)
        return TaskTexts(
            task.name, train, self._texts(task, source, spare, "test_size", settings.test_size), 0
        )

    def _texts(
        self, task: TaskSpec, source: Scan, rows: NDArray[np.int64], key: str, size: int | None
    ) -> Texts:
        if size and size > len(rows) and self.benchmark.exact_sizes:
            raise InputError(
                f"{key} is {size:,}, but {task.name} has {len(rows):,} rows; try --set {key}={len(rows)}"
            )
        rows = rows[:size]
        texts = source.texts(rows)
        labels = self._outputs(task, source)[source.labels[rows]]
        return Texts([clean(text) for text in texts] if self.benchmark.clean else texts, labels)

    def _outputs(self, task: TaskSpec, source: Scan) -> NDArray[np.int64]:
        return np.array([self.classes[_space(task), label] for label in source.classes], dtype=np.int64)


def _space(task: TaskSpec) -> str:
    return task.label_space or task.name


def _share(source: Scan, rows: int, share: float, name: str) -> int:
    """The number of rows to hold out, leaving each class one."""
    count = min(max(round(rows * share), 1), rows - len(source.classes))
    if count < 1:
        raise InputError(f"task '{name}' has too few training rows ({rows}) to hold any out")
    return count
