"""What a run hands a strategy: a task's examples as batches, and as an Avalanche experience."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NoReturn

import torch
from avalanche.benchmarks import CLExperience, EagerCLStream
from avalanche.benchmarks.utils import DataAttribute
from avalanche.benchmarks.utils.classification_dataset import TaskAwareSupervisedClassificationDataset
from torch import Tensor
from torch.utils.data import TensorDataset

from clbench.support.errors import InputError
from clbench.training.method.arrivals import Arrivals
from clbench.training.method.context import CurrentTask
from clbench.training.method.rows import Examples, numbered, numbers_of


@dataclass(frozen=True)
class Task:
    """Rows in the order in which they are served. `x` holds token ids or features; `y` holds classes."""

    name: str
    x: Tensor
    y: Tensor

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Tensor | slice, name: str | None = None) -> "Task":
        if isinstance(rows, Tensor) and rows.dtype == torch.long:
            # Several times faster than indexing.
            x = self.x.index_select(0, rows % len(self))
        else:
            x = self.x[rows]
        if (numbers := numbers_of(self.x)) is not None:
            numbered(x, torch.from_numpy(numbers)[rows].numpy())
        return Task(name or self.name, x, self.y[rows])


class Batches:
    """Serves (x, y, task label) by slicing. Avalanche's loaders fetch row by row."""

    def __init__(
        self,
        arrange: Callable[[int], tuple[Task, int | list[int]]],
        examples: Examples,
        arrivals: Arrivals,
        start: int = 0,
        before: Callable[[int, int], None] = lambda start, end: None,
    ) -> None:
        """`arrange` gives a pass's examples and batch sizes. `start` batches of the pass are done.

        `before` is told the places in the first pass of any examples that are about to be handed out.
        """
        self._arrange, self._examples, self._pass = arrange, examples, -1
        self.arrivals, self.before = arrivals, before
        self.begin_pass(0, start)

    def begin_pass(self, number: int, start: int = 0) -> None:
        if number != self._pass:
            self._pass, (self.task, sizes) = number, self._arrange(number)
            x, y = self.task.x, self.task.y
            columns = (x, y, torch.zeros_like(y), torch.from_numpy(self._examples.identify(x)))
            self._batches = list(zip(*(column.split(sizes) for column in columns), strict=True))
            self._ends = list(accumulate(len(batch[1]) for batch in self._batches))
        self._start = self.position = start
        # With more than one, `position` may not be the training loop's.
        self.readers = 0

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[list[Tensor]]:
        start, self._start = self._start, 0
        self.readers += 1
        for position, (x, y, task_labels, numbers) in enumerate(self._batches[start:], start + 1):
            end = self._ends[position - 1]
            self.before(*((len(self.task),) * 2 if self._pass else (end - len(y), end)))
            self.position = position
            self.arrivals.add(y)
            yield [self._examples.hand_out(x, numbers.numpy()), y, task_labels]


class _Rows(TensorDataset):
    """For a method that reads the task through a loader of its own."""

    def __init__(self, batches: Batches) -> None:
        super().__init__(batches.task.x, batches.task.y)
        self._batches, self._places = batches, torch.arange(len(batches.task))

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        row, places = super().__getitem__(index), self._places[index]
        self._batches.before(int(places.min()), int(places.max()) + 1)
        self._batches.arrivals.add(row[1])
        return row


class _NoDataset:
    """Stands for the data set of a stream without boundaries, which would hold all of its future."""

    def _refuse(self, *_: Any) -> NoReturn:
        raise InputError(
            "it reads a task's data set, and a blurred stream has no tasks; declare `needs_boundaries = True`"
        )

    __len__ = __iter__ = __getitem__ = _refuse

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        self._refuse()


class Experience(CLExperience):
    """One task to train on. Every task label is 0: the protocol gives no task id."""

    def __init__(
        self,
        batches: Batches,
        position: int,
        after_step: Callable[[], None],
        after_pass: Callable[[], None],
        has_boundaries: bool = True,
    ) -> None:
        super().__init__(position, EagerCLStream("train", []))
        self.task, self.batches = batches.task, batches
        self.after_step, self.after_pass = after_step, after_pass
        labels = self.task.y.tolist()
        self.classes_in_this_experience = sorted(set(labels))
        attributes = [
            DataAttribute(labels, "targets"),
            DataAttribute([0] * len(labels), "targets_task_labels", use_in_getitem=True),
        ]
        # A plugin may put another one in place of `dataset`.
        self.served_dataset = self.dataset = (
            TaskAwareSupervisedClassificationDataset([_Rows(batches)], data_attributes=attributes)
            if has_boundaries
            else _NoDataset()
        )


class ScoredExperience:
    """Test batches without their labels, and without their task unless the method is given that."""

    def __init__(self, batches: Iterable[Tensor], task: CurrentTask | None) -> None:
        self.batches, self._task = batches, task
        # The method's, one tensor a batch.
        self.scores: list[Tensor] = []

    @property
    def task(self) -> CurrentTask:
        if self._task is None:
            raise InputError(
                "a method is not told which task it is being tested on, "
                "unless it declares `uses_task_identity = True`"
            )
        return self._task

    @property
    def current_experience(self) -> int:
        return self.task.position

    @property
    def classes_in_this_experience(self) -> list[int]:
        return self.task.classes

    @property
    def dataset(self) -> Any:
        raise no_test_labels()


def no_test_labels() -> InputError:
    return InputError(
        "a method gets no test labels; predict(x) and the hooks of scoring must work from x alone"
    )
