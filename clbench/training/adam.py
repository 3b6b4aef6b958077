"""torch's Adam, without the work that changes nothing."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.utils.weak import WeakIdKeyDictionary

_FEWEST_ROWS = 4096
# Beyond this share of a table's rows, gathering them costs more than it saves.
_MOST_LIVE = 0.25
# The fused kernel rounds a tail that does not fill a vector in another way.
_VECTOR = 16


class Adam(torch.optim.Adam):
    def zero_grad(self, set_to_none: bool = True) -> None:
        if not set_to_none:
            return super().zero_grad(set_to_none)
        # Without torch's calls to its profiler and compiler, which take 3% of a step on cached features.
        for group in self.param_groups:
            for weight in group["params"]:
                weight.grad = None

    def _init_group(self, group: dict[str, Any], *columns: list[Tensor]) -> Any:
        """Lists what to update, after all hooks. An embedding table may be updated here instead."""
        has_complex = super()._init_group(group, *columns)
        weights, gradients, means, squares, _, steps = columns
        for place in reversed(range(len(weights))):
            if weights[place].ndim != 2 or len(weights[place]) < _FEWEST_ROWS:
                continue
            tensors = [column[place] for column in (weights, gradients, means, squares)]
            if not self._is_plain(group):
                # This step may give any row moments.
                _live.pop(means[place], None)
            elif _step_live_rows(group, tensors, steps[place]):
                for column in (weights, gradients, means, squares, steps):
                    del column[place]
        return has_complex

    def _is_plain(self, group: dict[str, Any]) -> bool:
        """Whether a row with no gradient and no moments stays as it is."""
        is_scaled = hasattr(self, "found_inf")
        return (
            group["fused"]
            and group["eps"] > 1e-30
            and not (group["weight_decay"] or group["amsgrad"] or is_scaled)
        )


@dataclass
class _Live:
    """The rows whose moments may differ from zero."""

    rows: Tensor
    # Of the moments, to notice an edit or a restored state.
    stamp: list[tuple[int, int]]

    @property
    def are_few(self) -> bool:
        return int(self.rows.sum()) <= _MOST_LIVE * len(self.rows)


# By a table's first moment. It follows from the moments, so it is no part of a run's state.
_live = WeakIdKeyDictionary()


def _step_live_rows(group: dict[str, Any], tensors: list[Tensor], step: Tensor) -> bool:
    """Whether it took the step. The gradient is read whole, since a plugin may have changed any row."""
    weight, gradient, *moments = tensors
    live = _live.get(moments[0])
    if live is not None and not live.are_few:
        return False
    if weight.shape[1] % _VECTOR or not all(
        one.is_cpu and one.dtype == torch.float32 and one.is_contiguous() for one in tensors
    ):
        return False
    if live is None or live.stamp != _stamp(moments):
        live = _live[moments[0]] = _Live(_has_values(moments[0]) | _has_values(moments[1]), [])
    live.rows |= _has_values(gradient)
    if not live.are_few:
        return False
    rows = live.rows.nonzero()[:, 0]
    parts = [tensor.index_select(0, rows) for tensor in tensors]
    options = {key: group[key] for key in ("lr", "eps", "maximize", "amsgrad", "weight_decay", "fused")}
    first, second = group["betas"]
    adam([parts[0]], [parts[1]], [parts[2]], [parts[3]], [], [step], beta1=first, beta2=second, **options)
    for tensor, part in zip(tensors, parts, strict=True):
        if tensor is not gradient:
            # Through `data`, which like the fused kernel does not count as an edit.
            tensor.data.index_copy_(0, rows, part)
    live.stamp = _stamp(moments)
    return True


def _has_values(table: Tensor) -> Tensor:
    return table.view(torch.uint8).amax(1) != 0


def _stamp(tensors: list[Tensor]) -> list[tuple[int, int]]:
    return [(tensor.data_ptr(), tensor._version) for tensor in tensors]
