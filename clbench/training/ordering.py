"""Putting a task's examples in order, and regrouping those of several."""

import torch

from clbench.models.inputs import ClassGroups
from clbench.training.method.rows import concatenated, numbers_of
from clbench.training.method.stream import Task
from clbench.training.seeding import derive_seed


def joined(tasks: list[Task]) -> Task:
    """The tasks' examples one after the other."""
    x = concatenated([task.x for task in tasks], torch.device("cpu"))
    return Task("all", x, torch.cat([task.y for task in tasks]))


def grouped(tasks: list[Task], groups: ClassGroups) -> list[Task]:
    """The examples by their classes, in the order in which they were loaded."""
    pool = joined(tasks)
    pool = pool.take(torch.from_numpy(numbers_of(pool.x)).argsort())
    return [pool.take(torch.isin(pool.y, torch.tensor(classes)), name) for name, classes in groups]


def shuffled(task: Task, seed: int, *again: int) -> Task:
    """Depends on the seed and the task alone, so that every method and order sees the same stream."""
    generator = torch.Generator().manual_seed(derive_seed("shuffle", seed, task.name, *again))
    return task.take(torch.randperm(len(task), generator=generator))


def class_balanced(task: Task, rows_per_class: int) -> tuple[Task, list[int]]:
    """Regroups a task into batches with equal rows of each class that has any left, and their sizes."""
    batch = torch.empty_like(task.y)
    for label in task.y.unique():
        rows = task.y == label
        batch[rows] = torch.arange(int(rows.sum())) // rows_per_class
    return task.take(batch.argsort(stable=True)), batch.bincount().tolist()
