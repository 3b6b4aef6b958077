"""A method's stored rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np
import torch
from avalanche.core import SupervisedPlugin
from torch import Tensor

from clbench.models.tokens import on_host, to_device
from clbench.training.method.rows import Examples, Numbers

WriteRule = Literal["reservoir", "ring"]


class Memory:
    """Rows (x, y, and any further columns) under a budget shared equally among the classes.

    They are kept on the host, and handed out on the model's device.
    """

    def __init__(self, size: int | None, classes: int, device: torch.device, examples: Examples) -> None:
        """A size of None is unlimited."""
        self.per_class = None if size is None else size // classes
        self.peak = 0
        self.was_read = False
        # True after a task's first pass, when its examples have all been offered.
        self.is_repeating = False
        # Rows that the stream is serving again, which must not be candidates twice.
        self._served_again: set[bytes] = set()
        self._device, self._examples = device, examples
        self._size = 0
        # The method's columns, and then the examples' numbers.
        self._columns: list[Tensor] = []
        self._slots: dict[int, list[int]] = {}
        self._seen: dict[int, int] = {}

    def __len__(self) -> int:
        return self._size

    def add(self, x: Tensor, y: Tensor, *extra: Tensor, rule: WriteRule = "reservoir") -> None:
        """Offers rows. A full class keeps a uniform sample of those offered, or with `ring` the latest."""
        if self.is_repeating:
            return
        columns = self._with_numbers(x, y, *extra)
        if self.per_class is None:
            self._write(slice(self._size, self._size + len(y)), self._size + len(y), columns)
            return
        self._require_room()
        size, chosen = self._size, {}
        for row, (label, draw) in enumerate(
            zip(on_host(y).tolist(), torch.rand(len(y)).tolist(), strict=True)
        ):
            slots = self._slots.setdefault(label, [])
            seen = self._seen[label] = self._seen.get(label, 0) + 1
            if len(slots) < self.per_class:
                slots.append(size)
                chosen[size] = row
                size += 1
            elif (place := int(draw * seen) if rule == "reservoir" else (seen - 1) % len(slots)) < len(slots):
                chosen[slots[place]] = row
        if chosen:
            rows = torch.tensor(list(chosen.values()))
            self._write(torch.tensor(list(chosen)), size, [column[rows] for column in columns])

    def replace(self, x: Tensor, y: Tensor, *extra: Tensor) -> None:
        """Makes these rows the whole content of the classes in `y`. Other classes are left alone."""
        columns = self._with_numbers(x, y, *extra)
        if self.is_repeating:
            # An episode that spans two passes may hold an example twice.
            keys = [(row.numpy().tobytes(), int(label)) for row, label in zip(*columns[:2], strict=True)]
            distinct = sorted({key: place for place, key in enumerate(keys)}.values())
            columns = [column[distinct] for column in columns]
        if self._size:
            others = ~torch.isin(self._columns[1][: self._size], columns[1])
            columns = [
                torch.cat([old[: self._size][others], new])
                for old, new in zip(self._columns, columns, strict=True)
            ]
        slots: dict[int, list[int]] = {}
        for slot, label in enumerate(columns[1].tolist()):
            slots.setdefault(label, []).append(slot)
        if self.per_class is not None and (most := max(map(len, slots.values()), default=0)) > self.per_class:
            self._require_room()
            raise ValueError(f"{most} examples of one class exceed the memory's {self.per_class} a class")
        self._slots = slots
        self._write(slice(len(columns[1])), len(columns[1]), columns)

    def sample(self, rows: int, replace: bool = True) -> list[Tensor]:
        """Uniform draws. Without replacement, at most as many as are stored."""
        self._note_read()
        return self._take(
            torch.randint(self._size, (rows,)) if replace else torch.randperm(self._size)[:rows]
        )

    def all(self) -> list[Tensor]:
        self._note_read()
        return self._take(torch.arange(self._size))

    def peek(self, labels: Tensor | None = None) -> list[Tensor]:
        """The rows of these classes, for choosing what to keep. It does not count as a read."""
        if not self._size:
            return []
        stored = self._columns[1][: self._size]
        rows = torch.arange(self._size)
        if self._served_again:
            rows = rows[[row.tobytes() not in self._served_again for row in self.stored[0].numpy()]]
        return self._take(rows if labels is None else rows[torch.isin(stored[rows], on_host(labels))])

    @property
    def stored(self) -> list[Tensor]:
        """The columns themselves, on the host, for counting."""
        return [column[: self._size] for column in self._columns[:-1]]

    @property
    def numbers(self) -> Numbers:
        """Which example each stored row is."""
        return self._columns[-1][: self._size].numpy() if self._size else np.zeros(0, np.int64)

    @contextmanager
    def repeating(self, batches: list[Tensor]) -> Iterator[None]:
        """While a method chooses among stream batches, of which these were offered in an earlier pass."""
        before, self.is_repeating = self.is_repeating, bool(batches)
        self._served_again = {row.tobytes() for x in batches for row in x.numpy()}
        yield
        self.is_repeating, self._served_again = before, set()

    def state_dict(self) -> dict[str, Any]:
        # Cloned, or the spare room would be saved too.
        columns = [column[: self._size].clone() for column in self._columns]
        counts = ("per_class", "peak", "_size", "_slots", "_seen")
        return {"_columns": columns} | {key: getattr(self, key) for key in counts}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def _require_room(self) -> None:
        if not self.per_class:
            raise ValueError('this method has no memory; declare one with `memory_size: MemorySize = "auto"`')

    def _note_read(self) -> None:
        if not self._size:
            raise ValueError("the memory is empty; check `len(memory)` before reading it")
        self.was_read = True

    def _take(self, rows: Tensor) -> list[Tensor]:
        *columns, numbers = (column.index_select(0, rows) for column in self._columns)
        x, *rest = (to_device(column, self._device) for column in columns)
        return [self._examples.hand_out(x, numbers.numpy()), *rest]

    def _with_numbers(self, x: Tensor, *rest: Tensor) -> list[Tensor]:
        return [*map(on_host, (x, *rest)), torch.from_numpy(self._examples.identify(x))]

    def _write(self, slots: slice | Tensor, size: int, columns: list[Tensor]) -> None:
        if not self._columns:
            self._columns = [column.new_zeros((0, *column.shape[1:])) for column in columns]
        if len(columns) != len(self._columns):
            raise ValueError(
                f"the memory has {len(self._columns) - 1} columns, and was given {len(columns) - 1}"
            )
        if size > len(self._columns[0]):
            # Growing by a factor keeps the cost linear. The spare room costs nothing until it is written.
            grown = [old.new_empty((4 * size, *old.shape[1:])) for old in self._columns]
            for new, old in zip(grown, self._columns, strict=True):
                new[: self._size] = old[: self._size]
            self._columns = grown
        for stored, column in zip(self._columns, columns, strict=True):
            stored[slots] = column
        self._size = size
        self.peak = max(self.peak, size)


class StoreStream(SupervisedPlugin):
    """Offers every stream batch to the strategy's memory, once it has been trained on."""

    def __init__(self, rule: WriteRule = "reservoir") -> None:
        super().__init__()
        self.rule = rule

    def after_stream_batch(self, strategy: Any, x: Tensor, y: Tensor, **kwargs: Any) -> None:
        strategy.memory.add(x, y, rule=self.rule)
