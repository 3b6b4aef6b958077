"""Cached inputs as tensors. The server keeps the last data it loaded."""

from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from clbench.data.streams import TaskExamples
from clbench.models.inputs import SplitInputs, load_blocks
from clbench.models.tokens import on_host
from clbench.support.files import read_checked
from clbench.training.method.rows import Numbers, numbered, numbers_of
from clbench.training.method.stream import Task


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
def load_data(inputs: tuple[SplitInputs, ...], examples: tuple[TaskExamples, ...]) -> Data:
    """Joined, the inputs hold each example at its number."""
    x = np.concatenate(
        [load_blocks(list(part.blocks))[np.frombuffer(part.places, np.int32)] for part in inputs]
    )
    y = np.concatenate([np.frombuffer(part.labels, np.int32) for part in inputs]).astype(np.int64)

    def task(name: str, numbers: Numbers) -> Task:
        return Task(name, numbered(torch.from_numpy(x[numbers]), numbers), torch.from_numpy(y[numbers]))

    return Data(
        [task(one.name, one.train) for one in examples],
        [task(one.name, one.test) for one in examples],
        [part.text_file for part in inputs],
    )
