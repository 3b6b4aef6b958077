"""Counting the examples that go through a network, forward and backward.

A method may replace, wrap, copy or rebuild any part of its model, so the count watches every outermost call
of a module. One that is given examples is a forward pass.
"""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from torch import Tensor, nn

_CALL = nn.Module.__call__


class Traffic:
    def __init__(self) -> None:
        self.forward = self.backward = 0
        self._depth = 0
        self._features: int | None = None
        self._latest: Callable[[], Tensor | None] | None = None

    def watch(self, features: int | None) -> None:
        """`features` is the width of an example, or None where examples are token ids."""
        self._features = features
        # Cheaper than torch's global hooks, which put every module on a slow path.
        nn.Module.__call__ = _counted_call  # type: ignore[method-assign]

    @contextmanager
    def unwatched(self) -> Iterator[None]:
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def enters(self, x: Tensor) -> None:
        """For examples that may reach no module, as with `encode` on cached features."""
        if not self._depth and isinstance(x, Tensor):
            self.forward += x.shape[:-1].numel()
            self._latest = weakref.ref(x)

    def leaves(self, given: Tensor, output: Any) -> None:
        """A backward pass is counted at the first call that it reaches a weight of."""
        if not isinstance(output, Tensor):
            parts = (
                output.values()
                if isinstance(output, dict)
                else output
                if isinstance(output, tuple | list)
                else ()
            )
            output = next((part for part in parts if isinstance(part, Tensor)), None)
        if output is not None and output.grad_fn and output.ndim and not given.grad_fn:
            output.grad_fn.register_prehook(partial(self._returns, len(given) if given.ndim > 1 else 1))

    def _returns(self, rows: int, gradients: Any) -> None:
        self.backward += rows

    def _is_examples(self, x: Tensor) -> bool:
        if self._features is None:
            return x.ndim == 2 and not x.is_floating_point()
        return x.shape[-1:] == (self._features,) and not x.grad_fn


TRAFFIC = Traffic()


def _counted_call(module: nn.Module, *arguments: Any, **keywords: Any) -> Any:
    traffic = TRAFFIC
    if traffic._depth:
        return _CALL(module, *arguments, **keywords)
    traffic._depth = 1
    try:
        output = _CALL(module, *arguments, **keywords)
    finally:
        traffic._depth = 0
    given = arguments[0] if arguments else keywords.get("input_ids", keywords.get("x"))
    # A module without weights, such as dropout or a loss, is no pass.
    if isinstance(given, Tensor) and (module._parameters or module._modules):
        if traffic._is_examples(given) and not (traffic._latest and traffic._latest() is given):
            traffic.forward += given.shape[:-1].numel()
        traffic._latest = None
        traffic.leaves(given, output)
    return output
