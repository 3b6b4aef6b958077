"""A task's rows as a stream of batches, and as an Avalanche experience."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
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

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Tensor | slice) -> "Task":
        return Task(self.name, self.x[rows], self.y[rows])


def shuffled(task: Task, seed: int) -> Task:
    """Depends on the seed and the task alone, so that every method and order sees the same stream."""
    generator = torch.Generator().manual_seed(derive_seed("shuffle", seed, task.name))
    return task.take(torch.randperm(len(task), generator=generator))


def class_balanced(task: Task, rows_per_class: int) -> tuple[Task, list[int]]:
    """Regroups a task into batches with equal rows of each class that has any left, and their sizes."""
    batch = torch.empty_like(task.y)
    for label in task.y.unique():
        rows = task.y == label
        batch[rows] = torch.arange(int(rows.sum())) // rows_per_class
    return task.take(batch.argsort(stable=True)), batch.bincount().tolist()


class Batches:
    """Serves (x, y, task label) by slicing. Avalanche's loaders fetch row by row."""

    def __init__(self, task: Task, sizes: int | list[int], start: int = 0) -> None:
        columns = (task.x, task.y, torch.zeros_like(task.y))
        self._batches = list(zip(*(column.split(sizes) for column in columns), strict=True))
        self._start = self.position = start

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[list[Tensor]]:
        start, self._start = self._start, 0
        for position, batch in enumerate(self._batches[start:], start + 1):
            self.position = position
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
        self.dataset: Any = TaskAwareSupervisedClassificationDataset(
            [TensorDataset(task.x, task.y)], data_attributes=attributes
        )
