"""Counting what a method holds: the training examples outside `strategy.memory`, and its bytes."""

from collections import deque
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from avalanche.benchmarks.utils import AvalancheDataset
from torch import Tensor, nn
from torch.optim import Optimizer

from clbench.models.classifier import size_of
from clbench.training.adam import Adam
from clbench.training.context import context
from clbench.training.data import Data
from clbench.training.graph import MODULE_TABLES
from clbench.training.memory import Memory
from clbench.training.optimizers import Follower, Origin
from clbench.training.snapshot import span_of
from clbench.training.strategy import Strategy, Tally
from clbench.training.stream import Experience

_NUMBER_BYTES = 8
_CONTAINERS = (dict, list, tuple, set, frozenset, deque)
_WHOLES = (Optimizer, Memory, AvalancheDataset, Experience, Follower, Origin, Tally)


class Census(NamedTuple):
    rows_outside_memory: int
    # Stored examples count as their text and label.
    state_bytes: int


def take_census(strategy: Strategy, data: Data) -> Census:
    in_model = {id(tensor): tensor for tensor in [*strategy.model.parameters(), *strategy.model.buffers()]}
    plain, adam_bytes = context(strategy).plain_size, 0
    outside: set[int] = set()
    spans: list[tuple[int, int]] = []
    total = 0

    def count(array: Any) -> None:
        nonlocal total
        numbers = [] if isinstance(array, nn.Parameter) else data.index.find(_as_tensor(array))
        outside.update(numbers)
        if numbers:
            total += array.nbytes - len(numbers) * array.shape[-1] * array.itemsize
        elif isinstance(array, Tensor) and array.layout != torch.strided:
            sparse = array.to_sparse_coo().coalesce()
            total += sparse.values().nbytes + sparse.indices().nbytes
        else:
            start, end = span_of(array)
            spans.append((start, min(end, start + array.nbytes)))

    # A library's own tables of names and options.
    internals: set[int] = set()
    for _, thing in context(strategy).graph.walk(opaque=_WHOLES):
        is_library = type(thing).__module__.startswith(("transformers.", "peft."))
        if is_library or isinstance(thing, nn.Module):
            is_torch = type(thing).__module__.startswith("torch.")
            attributes = context(strategy).graph.parts(thing).attributes.items()
            internals.update(
                id(value)
                for key, value in attributes
                if is_library or key in MODULE_TABLES or (is_torch and isinstance(value, tuple))
            )
        if isinstance(thing, Tensor | np.ndarray):
            if id(thing) not in in_model and getattr(thing, "dtype", None) != np.dtype(object):
                count(thing)
        elif isinstance(thing, Optimizer):
            # Asking our Adam for its state would end its fast path.
            for weight, state in (vars(thing)["state"] if isinstance(thing, Adam) else thing.state).items():
                arrays = [value for value in state.values() if isinstance(value, Tensor)]
                if id(weight) in in_model and thing is strategy.optimizer:
                    adam_bytes += sum(array.nbytes for array in arrays if array.ndim)
                else:
                    spans += map(span_of, arrays)
        elif isinstance(thing, AvalancheDataset):
            # Not entered: a small subset refers to the whole task that it was taken from.
            for row in range(len(thing)):
                values = torch.as_tensor(thing[row][0])
                outside.update(numbers := data.index.find(values))
                total += 0 if numbers else values.nbytes + _NUMBER_BYTES
        elif isinstance(thing, Experience):
            outside.update(data.index.find(thing.task.x))
        elif isinstance(thing, Memory):
            total += _memory_bytes(thing, data)
            if thing is not strategy.memory and len(thing):
                outside.update(numbers := data.index.find(thing.stored[0]))
                total -= _example_bytes(set(numbers), data)
        elif isinstance(thing, _CONTAINERS) and id(thing) in internals:
            internals.update(map(id, thing.values() if isinstance(thing, dict) else thing))
        elif isinstance(thing, _CONTAINERS):
            total += sum(map(_plain_bytes, [*thing, *thing.values()] if isinstance(thing, dict) else thing))
    total += _example_bytes(outside, data)
    # A layer that takes another's place costs only what it adds.
    total += max(size_of(strategy.model) - plain, 0) + max(adam_bytes - 2 * plain, 0)
    return Census(len(outside), total + _covered(spans, in_model.values()))


def _as_tensor(array: Any) -> Tensor:
    if isinstance(array, Tensor):
        return array
    return torch.from_numpy(np.array(array)) if array.dtype.kind in "iuf" else torch.empty(0)


def _example_bytes(numbers: Collection[int], data: Data) -> int:
    return int(data.text_bytes[list(numbers)].sum()) + len(numbers) * _NUMBER_BYTES if numbers else 0


def _memory_bytes(memory: Memory, data: Data) -> int:
    if not len(memory):
        return 0
    x, _, *more = memory.stored
    numbers = data.index.find(x)
    others = (len(x) - len(numbers)) * (x[0].nbytes + _NUMBER_BYTES)
    return _example_bytes(numbers, data) + others + sum(column.nbytes for column in more)


def _plain_bytes(value: Any) -> int:
    if isinstance(value, str | bytes):
        return len(value.encode(errors="replace") if isinstance(value, str) else value)
    return _NUMBER_BYTES if isinstance(value, int | float | np.number) else 0


def _covered(spans: list[tuple[int, int]], free: Iterable[Tensor]) -> int:
    """The bytes in any of the spans but not in `free`, so that a view adds nothing to its array."""

    def union(some: list[tuple[int, int]]) -> int:
        reach = total = 0
        for start, end in sorted(some):
            total, reach = total + max(end - max(start, reach), 0), max(reach, end)
        return total

    excluded = [span_of(tensor) for tensor in free]
    return union(spans + excluded) - union(excluded)
