"""Counting the examples that go through the model, forward and backward. Copies of it count too."""

import weakref
from collections.abc import Callable

from torch import Tensor, nn


class Traffic:
    forward = 0
    backward = 0
    _latest: Callable[[], Tensor | None] | None = None

    def enters(self, x: Tensor) -> None:
        # Tracing passes a stand-in, which has no length.
        if isinstance(x, Tensor):
            self.forward += x.shape[:-1].numel()
            self._latest = weakref.ref(x)

    def enters_unless_counted(self, x: Tensor) -> None:
        if not (self._latest and self._latest() is x):
            self.enters(x)
        self._latest = None

    def leaves(self, given: Tensor, output: Tensor) -> None:
        """A backward pass is counted at the first layer that it reaches a weight of."""
        if getattr(output, "requires_grad", False) and not given.requires_grad:
            output.register_hook(self._returns)

    def _returns(self, gradient: Tensor | None) -> None:
        self.backward += 0 if gradient is None else gradient.shape[:-1].numel()


TRAFFIC = Traffic()


def count_entry(module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    """A forward hook for the model's first layer, which a method may call without `encode`."""
    if inputs:
        TRAFFIC.enters_unless_counted(inputs[0])
        TRAFFIC.leaves(inputs[0], output)


def count_return(module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    """A forward hook for its later layers."""
    if inputs:
        TRAFFIC.leaves(inputs[0], output)
