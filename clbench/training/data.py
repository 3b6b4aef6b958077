"""Cached inputs as tensors. The server keeps the last data it loaded."""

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
from clbench.training.method.rows import numbered, numbers_of
from clbench.training.method.stream import Task
from clbench.training.ordering import grouped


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
    """Recognises examples by their content, wherever they are kept."""

    def __init__(self, tasks: list[Task]) -> None:
        self._width, self._dtype = tasks[0].x.shape[1], tasks[0].x.dtype
        self._numbers: dict[int, list[int]] = {}
        for task in tasks:
            numbers = numbers_of(task.x)
            assert numbers is not None
            for key, number in zip(row_keys(task.x), numbers.tolist(), strict=True):
                self._numbers.setdefault(key, []).append(number)

    def candidates(self, values: Tensor) -> list[list[int]]:
        """For each row, the examples that give it. Nothing for a tensor of another shape than rows have."""
        is_plain = values.layout == torch.strided and not values.is_complex()
        if not (is_plain and values.numel() and values.shape[-1:] == (self._width,)):
            return []
        keys = row_keys(values.detach().to("cpu", self._dtype).reshape(-1, self._width))
        return [self._numbers.get(key, []) for key in keys]

    def find(self, values: Tensor) -> list[int]:
        """The first example that gives each row, for the rows that are examples."""
        return [numbers[0] for numbers in self.candidates(values) if numbers]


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
    def test_index(self) -> RowIndex:
        return RowIndex(self.test)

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
        rows = torch.from_numpy(load_blocks(list(split.blocks))[np.frombuffer(split.places, np.int32)])
        return Task(name, numbered(rows, np.arange(count - len(labels), count)), labels)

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
