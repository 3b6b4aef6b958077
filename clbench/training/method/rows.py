"""Rows that know which examples they are. Different texts can give the same row, so content cannot tell."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from clbench.models.tokens import on_host, to_device

Numbers = NDArray[np.int64]
# The number of a row that is no example, such as a generated one.
UNKNOWN = -1
_NUMBERS = "_clbench_numbers"


class Examples(Protocol):
    """The run's account of the examples that it has given the method."""

    def hand_out(self, x: Tensor, numbers: Numbers) -> Tensor: ...
    def identify(self, x: Tensor) -> Numbers: ...
    def texts(self, x: Tensor) -> list[str]: ...


def numbered(x: Tensor, numbers: Numbers | None) -> Tensor:
    if numbers is not None:
        setattr(x, _NUMBERS, numbers)
    return x


def numbers_of(x: Tensor) -> Numbers | None:
    """None for a tensor that a method has made, even from numbered rows."""
    return getattr(x, _NUMBERS, None)


def moved(x: Tensor, device: torch.device) -> Tensor:
    return numbered(to_device(x, device), numbers_of(x))


def concatenated(parts: Sequence[Tensor], device: torch.device) -> Tensor:
    known = [numbers for part in parts if (numbers := numbers_of(part)) is not None]
    whole = to_device(torch.cat([on_host(part) for part in parts]), device)
    return numbered(whole, np.concatenate(known) if len(known) == len(parts) else None)
