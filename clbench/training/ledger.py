"""Which examples a method has been given. It can get the texts of those alone."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from torch import Tensor

from clbench.support.errors import InputError
from clbench.training.data import Data
from clbench.training.method.rows import UNKNOWN, Numbers, numbered, numbers_of


class Ledger:
    def __init__(self, data: Data) -> None:
        self._data, self._is_scoring = data, False
        # Examples from the stream, a test set or memory, each as often as it was handed out.
        self.count = 0
        # By number, the count when an example was last handed out, or 0. The last place is UNKNOWN's.
        self.latest = np.zeros(len(data.texts) + 1, np.int64)

    def hand_out(self, x: Tensor, numbers: Numbers) -> Tensor:
        self.count += int(np.count_nonzero(numbers != UNKNOWN))
        self.latest[numbers] = self.count
        return numbered(x, numbers)

    def identify(self, x: Tensor) -> Numbers:
        """A row without a number is the example with its content that was handed out last."""
        if (known := numbers_of(x)) is not None:
            return known
        numbers = np.full(len(x), UNKNOWN)
        for index in [self._data.index, *([self._data.test_index] if self._is_scoring else [])]:
            for row, candidates in enumerate(index.candidates(x) if x.ndim == 2 else []):
                given = [one for one in [*candidates, numbers[row]] if one != UNKNOWN and self.latest[one]]
                numbers[row] = max(given, key=self.latest.__getitem__, default=UNKNOWN)
        return numbers

    def texts(self, x: Tensor) -> list[str]:
        if UNKNOWN in (numbers := self.identify(x).tolist()):
            raise InputError("texts() was given a row that is no example so far; ask before changing the row")
        return [self._data.texts[number] for number in numbers]

    @contextmanager
    def scoring(self) -> Iterator[None]:
        """What is handed out inside leaves no trace."""
        before, self._is_scoring = (self.count, self.latest.copy()), True
        try:
            yield
        finally:
            (self.count, self.latest), self._is_scoring = before, False


def with_numbers(x: Tensor, data: Data) -> Tensor:
    """For a stream that a method has put together: each row is the first training example that gives it."""
    if numbers_of(x) is not None:
        return x
    found = data.index.candidates(x) or [[]] * len(x)
    return numbered(x, np.array([numbers[0] if numbers else UNKNOWN for numbers in found], np.int64))
