"""Dealing the classes of a [split] to its tasks, once for each order."""

import json
import math

import numpy as np

from clbench.data.readers.rows import label_key
from clbench.data.task_spec import SplitSpec
from clbench.support.errors import InputError, unknown

DEFAULT_ORDERS = 6

# For each task, the indices of its classes.
Assignment = list[list[int]]


def order_count(split: SplitSpec) -> int:
    """Known without the data, so that commands which only read records can list the orders."""
    return _distinct(split.given_sizes) if split.given_sizes else DEFAULT_ORDERS


def assignments(split: SplitSpec, labels: list[str]) -> list[Assignment]:
    """Papers cite these by their order's number, so they must never change."""
    if split.tasks > len(labels):
        raise InputError(f"[split] has {split.tasks} tasks but only {len(labels)} classes; lower `tasks`")
    by_hand = _by_hand(split, labels)
    even = [group.tolist() for group in np.array_split(np.arange(len(labels)), split.tasks)]
    sizes = split.given_sizes or list(map(len, even))
    if sum(sizes) != len(labels):
        raise InputError(
            f"`tasks` of [split] adds up to {sum(sizes)} classes, but the data has {len(labels)}"
        )
    count = order_count(split)
    if _distinct(sizes) < count:
        listed = json.dumps([[labels[index] for index in group] for group in even], ensure_ascii=False)
        raise InputError(
            f"{len(labels)} classes form {split.tasks} tasks in only {_distinct(sizes)} ways, not {count}. "
            f"Add classes = {listed} to [split] to have that many orders."
        )
    # RandomState's stream is frozen across NumPy versions; Generator's is not.
    random = np.random.RandomState(0)
    drawn: list[Assignment] = []
    while len(drawn) < count:
        groups = np.split(random.permutation(len(labels)), np.cumsum(sizes)[:-1])
        if (assignment := [sorted(group.tolist()) for group in groups]) not in drawn:
            drawn.append(assignment)
    if not by_hand:
        return drawn
    return [by_hand, *(drawn[0] if assignment == by_hand else assignment for assignment in drawn[1:])]


def _distinct(sizes: list[int]) -> int:
    ways = math.factorial(sum(sizes)) // math.prod(map(math.factorial, sizes))
    return min(ways, DEFAULT_ORDERS)


def _by_hand(split: SplitSpec, labels: list[str]) -> Assignment:
    groups = [[label_key(label, split.case_sensitive) for label in group] for group in split.first_order]
    left = {label: index for index, label in enumerate(labels)}
    for label in (label for group in groups for label in group):
        if label not in labels:
            raise unknown("label in `classes` of [split]:", label, labels)
        if left.pop(label, None) is None:
            raise InputError(f"`classes` of [split] lists '{label}' twice")
    if groups and left:
        raise InputError(
            f"`classes` of [split] leaves out {len(left)} class(es), such as '{next(iter(left))}'"
        )
    return [sorted(map(labels.index, group)) for group in groups]
