"""Putting a task's examples in order, and regrouping those of several."""

import torch

from clbench.data.streams import TaskExamples
from clbench.training.method.rows import concatenated, numbers_of
from clbench.training.method.stream import Task
from clbench.training.seeding import derive_seed

# On a timeline, examples are regrouped only among this many, or a method would be served the future.
_WINDOW = 250


def joined(tasks: list[Task]) -> Task:
    """The tasks' examples one after the other."""
    x = concatenated([task.x for task in tasks], torch.device("cpu"))
    return Task("all", x, torch.cat([task.y for task in tasks]))


def regrouped(scored: list[Task], examples: tuple[TaskExamples, ...]) -> list[Task]:
    """The same test examples, as the tasks of another order."""
    pool = joined(scored)
    numbers = torch.from_numpy(numbers_of(pool.x))
    ordered, places = numbers.sort()
    return [
        pool.take(places[torch.searchsorted(ordered, torch.from_numpy(task.test))], task.name)
        for task in examples
    ]


def blurred(tasks: list[Task], share: float, seed: int) -> Task:
    """That share of each task is dealt evenly to the other tasks' periods, at random places in them."""
    generator = torch.Generator().manual_seed(derive_seed("blur", seed))
    times = []
    for period, task in enumerate(tasks):
        time = period + (torch.arange(len(task), dtype=torch.float64) + 0.5) / len(task)
        if len(tasks) > 1:
            moved = torch.randperm(len(task), generator=generator)[: round(share * len(task))]
            others = (period + 1 + torch.randperm(len(tasks) - 1, generator=generator)) % len(tasks)
            hosts = others[torch.arange(len(moved)) % len(others)]
            time[moved] = hosts + torch.rand(len(moved), generator=generator, dtype=torch.float64)
        times.append(time)
    return joined(tasks).take(torch.cat(times).argsort(stable=True), "stream")


def shuffled(task: Task, seed: int, *again: int) -> Task:
    """Depends on the seed and the task alone, so that every method and order sees the same stream."""
    generator = torch.Generator().manual_seed(derive_seed("shuffle", seed, task.name, *again))
    return task.take(torch.randperm(len(task), generator=generator))


def class_balanced(task: Task, rows_per_class: int, has_timeline: bool = False) -> tuple[Task, list[int]]:
    """Regroups a task into batches with equal rows of each class that has any left, and their sizes."""
    batch, count = torch.empty_like(task.y), 0
    window = _WINDOW if has_timeline else len(task)
    for labels, numbers in zip(task.y.split(window), batch.split(window), strict=True):
        for label in labels.unique():
            rows = labels == label
            numbers[rows] = count + torch.arange(int(rows.sum())) // rows_per_class
        count = int(numbers.max()) + 1
    return task.take(batch.argsort(stable=True)), batch.bincount().tolist()
