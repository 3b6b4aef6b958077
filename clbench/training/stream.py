"""A task's rows as a stream of batches, and as an Avalanche experience."""

import sys
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from avalanche.benchmarks import CLExperience, EagerCLStream
from avalanche.benchmarks.utils import DataAttribute
from avalanche.benchmarks.utils.classification_dataset import TaskAwareSupervisedClassificationDataset
from torch import Tensor
from torch.utils.data import TensorDataset

from clbench.training.seeding import derive_seed


@dataclass(frozen=True)
class Task:
    """Rows in the order in which they are served. `x` holds token ids or features; `y` holds classes."""

    name: str
    x: Tensor
    y: Tensor
    # Each example's number, which leads to its text. A task that a method has put together has none.
    numbers: Tensor | None = field(default=None, init=False, repr=False, compare=False)

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Tensor | slice, name: str | None = None) -> "Task":
        return self._with(self.x[rows], rows, name)

    def gather(self, rows: Tensor, name: str | None = None) -> "Task":
        """A copy of the rows with these numbers, made several times faster than by `take`."""
        return self._with(self.x.index_select(0, rows), rows, name)

    def _with(self, x: Tensor, rows: Tensor | slice, name: str | None) -> "Task":
        task = Task(name or self.name, x, self.y[rows])
        object.__setattr__(task, "numbers", None if self.numbers is None else self.numbers[rows])
        return task

    def numbered(self, first: int) -> "Task":
        object.__setattr__(self, "numbers", torch.arange(first, first + len(self)))
        return self


def numbers_of(task: Task) -> list[int]:
    return [] if task.numbers is None else task.numbers.tolist()


def joined(tasks: list[Task]) -> Task:
    """One after the other."""
    union = Task("all", torch.cat([task.x for task in tasks]), torch.cat([task.y for task in tasks]))
    numbers = [task.numbers for task in tasks if task.numbers is not None]
    object.__setattr__(union, "numbers", torch.cat(numbers) if len(numbers) == len(tasks) else None)
    return union


def shuffled(task: Task, seed: int, *again: int) -> Task:
    """Depends on the seed and the task alone, so that every method and order sees the same stream."""
    generator = torch.Generator().manual_seed(derive_seed("shuffle", seed, task.name, *again))
    return task.gather(torch.randperm(len(task), generator=generator))


def class_balanced(task: Task, rows_per_class: int) -> tuple[Task, list[int]]:
    """Regroups a task into batches with equal rows of each class that has any left, and their sizes."""
    batch = torch.empty_like(task.y)
    for label in task.y.unique():
        rows = task.y == label
        batch[rows] = torch.arange(int(rows.sum())) // rows_per_class
    return task.gather(batch.argsort(stable=True)), batch.bincount().tolist()


class Batches:
    """Serves (x, y, task label) by slicing. Avalanche's loaders fetch row by row."""

    def __init__(
        self, arrange: Callable[[int], tuple[Task, int | list[int]]], served: deque[list[int]], start: int = 0
    ) -> None:
        """`arrange` gives a pass's examples and batch sizes. `served` is told each batch's examples."""
        self._arrange, self._served, self._pass = arrange, served, -1
        self.begin_pass(0, start)

    def begin_pass(self, number: int, start: int = 0) -> None:
        if number != self._pass:
            self._pass, (self.task, sizes) = number, self._arrange(number)
            columns = (self.task.x, self.task.y, torch.zeros_like(self.task.y))
            self._batches = list(zip(*(column.split(sizes) for column in columns), strict=True))
            self._numbers = () if self.task.numbers is None else self.task.numbers.split(sizes)
        self._start = self.position = start
        # With more than one, `position` may not be the training loop's.
        self.readers = 0

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[list[Tensor]]:
        start, self._start = self._start, 0
        self.readers += 1
        for position, batch in enumerate(self._batches[start:], start + 1):
            self.position = position
            self._served.append(self._numbers[position - 1].tolist() if self._numbers else [])
            yield list(batch)


class Experience(CLExperience):
    """All that a run hands a strategy for one task. Every task label is 0: the protocol gives no task id."""

    def __init__(
        self, task: Task, batches: Batches, index: int, stream: str, report_progress: Callable[[], None]
    ) -> None:
        """The strategy calls `report_progress` after each step, and before and after each test batch."""
        super().__init__(index, EagerCLStream(stream, []))
        self.task = task
        self.batches = batches
        self.report_progress = report_progress
        labels = task.y.tolist()
        self.classes_in_this_experience = sorted(set(labels))
        attributes = [
            DataAttribute(labels, "targets"),
            DataAttribute([0] * len(labels), "targets_task_labels", use_in_getitem=True),
        ]
        # A plugin may put another one in place of `dataset`.
        self.served_dataset = self.dataset = TaskAwareSupervisedClassificationDataset(
            [TensorDataset(task.x, task.y)], data_attributes=attributes
        )


class ScoredExperience(Experience):
    """Notices when a method looks at which task it is being tested on."""

    was_identified = False

    def __getattribute__(self, name: str) -> Any:
        if name in ("task", "current_experience", "classes_in_this_experience"):
            reader = sys._getframe(1).f_globals.get("__name__", "")
            if not reader.startswith(("avalanche.", "clbench.training.")):
                self.was_identified = True
        return super().__getattribute__(name)
