"""Counting the training rows that a method holds outside `strategy.memory`."""

import types
from collections import deque
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from avalanche.benchmarks.utils import AvalancheDataset
from torch import Tensor, nn

from clbench.training.attributes import Transient, Waiting, marked
from clbench.training.strategy import Strategy
from clbench.training.stream import Experience, Task

_OPAQUE = (type, types.ModuleType, types.FunctionType, nn.Parameter, torch.optim.Optimizer, str, int, float)


class RowIndex:
    """Recognises training rows by their content, wherever and however they are kept."""

    def __init__(self, tasks: list[Task]) -> None:
        self._tasks = tasks
        self._width, self._dtype = tasks[0].x.shape[1], tasks[0].x.dtype

    @cached_property
    def _places(self) -> dict[int, tuple[int, int]]:
        return {
            hash(row.tobytes()): (number, index)
            for number, task in enumerate(self._tasks)
            for index, row in enumerate(task.x.numpy())
        }

    def find(self, values: Tensor) -> list[tuple[int, int]]:
        """(task, row) for each training row among `values`."""
        if values.ndim == 0 or values.shape[-1] != self._width or values.layout != torch.strided:
            return []
        rows = values.detach().to("cpu", self._dtype).reshape(-1, self._width).numpy()
        return [place for row in rows if (place := self._places.get(hash(row.tobytes())))]


def rows_outside_memory(strategy: Strategy, index: RowIndex) -> int:
    """How many distinct training rows the method or its plugins hold, in tensors, arrays or data sets."""
    in_transit = marked(type(strategy), Transient, Waiting)
    roots = [value for key, value in vars(strategy).items() if key not in in_transit]
    held: set[tuple[int, int]] = set()
    for values in _tensors(roots, {id(strategy), id(strategy.evaluator), id(strategy.memory)}):
        held.update(index.find(values))
    return len(held)


def _tensors(roots: list[Any], seen: set[int]) -> Iterator[Tensor]:
    while roots:
        value = roots.pop()
        if id(value) in seen or isinstance(value, _OPAQUE):
            continue
        seen.add(id(value))
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, np.ndarray):
            if value.dtype.kind in "iuf":
                yield torch.from_numpy(np.array(value))
        elif isinstance(value, AvalancheDataset):
            # Not walked: a small subset refers to the whole task that it was taken from.
            yield from (torch.as_tensor(value[row][0]) for row in range(len(value)))
        elif isinstance(value, Experience):
            yield value.task.x
        elif isinstance(value, dict):
            roots.extend(value.values())
        elif isinstance(value, list | tuple | set | deque):
            roots.extend(value)
        else:
            roots.extend(getattr(value, "__dict__", {}).values())
