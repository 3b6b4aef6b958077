"""What a method stores: its bytes beyond the plain model, and the examples that it keeps."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from clbench.training.data import Data
from clbench.training.method.memory import Memory
from clbench.training.method.rows import UNKNOWN
from clbench.training.method.strategy import Strategy
from clbench.training.optimizers import held_by, private_state
from clbench.training.state import Inventory, Unserialisable, file_variables, own_parts

_LABEL_BYTES = 8


class Stored(NamedTuple):
    # Of `strategy.memory`, whose examples count as their text and label.
    memory_bytes: int
    # Of each other part of the state, by its name.
    other_bytes: dict[str, int]
    # Training examples that are recognised outside that memory.
    examples_outside: int


class Scales:
    """Weighs a method's state. The plain model and its Adam state are the tare."""

    def __init__(self, plain: nn.Module, data: Data) -> None:
        self._data = data
        self._model_bytes = Inventory().add("", plain)
        self._adam_bytes = 2 * sum(weight.nbytes for weight in plain.parameters())
        self._file_bytes: int | None = None

    def weigh(self, strategy: Strategy) -> Stored:
        """Raises Unserialisable."""
        inventory = Inventory(strategy, strategy.optimizer, strategy.memory)
        # A layer that takes another's place costs only what it adds.
        sizes = {"self.model": max(inventory.add("self.model", strategy.model) - self._model_bytes, 0)}
        sizes |= {name: inventory.add(name, part) for name, part in own_parts(strategy).items()}
        if strategy.optimizer is not None:
            in_model = set(strategy.model.parameters())
            others = [weight for weight in held_by(strategy.optimizer) if weight not in in_model]
            moments = _moment_bytes(strategy.optimizer)
            sizes["self.optimizer"] = max(moments - self._adam_bytes, 0)
            sizes["self.optimizer"] += inventory.add("self.optimizer", others or None)
        sizes["the variables of its file"] = self._growth_in_files(strategy, inventory)
        outside = {
            number
            for _, array in inventory.arrays
            if not isinstance(array, nn.Parameter)
            for number in self._data.index.find(_as_tensor(array))
        }
        return Stored(self._memory_bytes(strategy.memory), sizes, len(outside))

    def _growth_in_files(self, strategy: Strategy, inventory: Inventory) -> int:
        """What is there at the first weighing is part of the code."""
        total = 0
        for value in file_variables(strategy):
            with suppress(Unserialisable):
                total += inventory.add("", value)
        self._file_bytes = total if self._file_bytes is None else self._file_bytes
        return max(total - self._file_bytes, 0)

    def _memory_bytes(self, memory: Memory) -> int:
        if not len(memory):
            return 0
        x, _, *more = memory.stored
        numbers = memory.numbers[memory.numbers != UNKNOWN]
        rows = int(self._data.text_bytes[numbers].sum()) + (len(x) - len(numbers)) * x[0].nbytes
        return rows + len(x) * _LABEL_BYTES + sum(column.nbytes for column in more)


def _moment_bytes(optimizer: Any) -> int:
    with private_state(optimizer):
        values = [value for state in optimizer.state.values() for value in state.values()]
    return sum(value.nbytes for value in values if isinstance(value, Tensor) and value.ndim)


def _as_tensor(array: Any) -> Tensor:
    if isinstance(array, Tensor):
        return array
    return torch.from_numpy(np.array(array)) if array.dtype.kind in "iuf" else torch.empty(0)
