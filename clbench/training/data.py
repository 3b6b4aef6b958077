"""Cached inputs as tensors. A worker keeps the last data it loaded."""

from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from clbench.models.inputs import ClassGroups, SplitInputs, TaskInputs, load_blocks
from clbench.models.tokens import on_host
from clbench.support.files import read_checked
from clbench.training.stream import Task, joined, numbers_of


def row_keys(rows: Tensor) -> list[int]:
    """A 64-bit hash of each row's bits."""
    words = on_host(rows).contiguous().view(torch.uint8).numpy()
    words = words.view(np.uint32) if words.shape[1] % 4 == 0 else words
    keys: list[int] = np.einsum("ij,j->i", words, _multipliers(words.shape[1])).tolist()
    return keys


@cache
def _multipliers(count: int) -> NDArray[np.uint64]:
    return np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64)


class RowIndex:
    """Recognises training examples by their content, wherever and however they are kept."""

    def __init__(self, tasks: list[Task]) -> None:
        self._width, self._dtype = tasks[0].x.shape[1], tasks[0].x.dtype
        # For each row's key, the first example that has it.
        self.first: dict[int, int] = {}
        for task in tasks:
            for key, number in zip(row_keys(task.x), numbers_of(task), strict=True):
                self.first.setdefault(key, number)

    def find(self, values: Tensor) -> list[int]:
        """The number of each training example among the rows of `values`."""
        if (
            values.ndim == 0
            or not values.numel()
            or values.shape[-1] != self._width
            or values.layout != torch.strided
            or values.is_complex()
        ):
            return []
        keys = row_keys(values.detach().to("cpu", self._dtype).reshape(-1, self._width))
        return [number for number in map(self.first.get, keys) if number is not None]


@dataclass(frozen=True)
class Data:
    train: list[Task]
    test: list[Task]
    # Joined, they hold each example's text at its number.
    text_files: list[Path]

    @cached_property
    def index(self) -> RowIndex:
        return RowIndex(self.train)

    @cached_property
    def keys(self) -> dict[int, int]:
        """Each example's row, by its number."""
        tasks = [*self.train, *self.test]
        return {
            number: key
            for task in tasks
            for number, key in zip(numbers_of(task), row_keys(task.x), strict=True)
        }

    @cached_property
    def texts(self) -> list[str]:
        return [text for path in self.text_files for text in read_checked(path)]

    @cached_property
    def text_bytes(self) -> NDArray[np.int64]:
        return np.array([len(text.encode()) for text in self.texts])


@lru_cache(maxsize=1)
def load_data(tasks: tuple[TaskInputs, ...], groups: ClassGroups | None = None) -> Data:
    """With `groups`, the one task is split by class."""
    train, test, files = [], [], []
    count = 0

    def load(name: str, split: SplitInputs) -> Task:
        nonlocal count
        labels = torch.frombuffer(bytearray(split.labels), dtype=torch.int32).long()
        files.append(split.text_file)
        count += len(labels)
        return Task(name, torch.from_numpy(load_blocks(list(split.blocks))), labels).numbered(
            count - len(labels)
        )

    for task in tasks:
        rows = load(task.name, task.train)
        if task.test is None:
            train.append(rows.take(slice(-task.held_out)))
            test.append(rows.take(slice(-task.held_out, None)))
        else:
            train.append(rows)
            test.append(load(task.name, task.test))
    if groups:
        train, test = grouped(train, groups), grouped(test, groups)
    return Data(train, test, files)


def grouped(tasks: list[Task], groups: ClassGroups) -> list[Task]:
    """The examples by their classes, in the order in which they were loaded."""
    pool = joined(tasks)
    pool = pool.gather(torch.tensor(numbers_of(pool)).argsort())
    return [pool.take(torch.isin(pool.y, torch.tensor(classes)), name) for name, classes in groups]
