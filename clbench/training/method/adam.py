"""torch's Adam, without the work that changes nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.utils.weak import WeakIdKeyDictionary

from clbench.support.errors import InputError

_FEWEST_ROWS = 4096
# Beyond this share of a table's rows, gathering them costs more than it saves.
_MOST_LIVE = 0.25
# The fused kernel rounds a tail that does not fill a vector in another way.
_VECTOR = 16


def weight_groups(model: nn.Module, head_lr: float | None) -> list[dict[str, Any]]:
    """The trainable weights, with the head's apart if it has a rate of its own."""
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    if head_lr is None:
        return [{"params": weights}]
    heads = [module for name, module in model.named_modules() if name.rpartition(".")[2] == "head"]
    if not heads:
        raise InputError("head_lr is the rate of model.head, and this method's model has none")
    in_head = set(heads[0].parameters())
    return [
        {"params": [weight for weight in weights if weight not in in_head]},
        {"params": [weight for weight in weights if weight in in_head], "lr": head_lr},
    ]


class Adam(torch.optim.Adam):
    @property
    def state(self) -> Any:
        """Whoever has had the moments may change them unseen, so from then on every row is updated."""
        _exposed.add(self)
        return vars(self)["state"]

    @state.setter
    def state(self, state: Any) -> None:
        if state:
            _exposed.add(self)
        vars(self)["state"] = state

    @contextmanager
    def unexposed(self) -> Iterator[None]:
        """For the harness, which reads and restores the moments but never edits them."""
        was_private = self not in _exposed
        yield
        if was_private:
            _exposed.discard(self)

    def zero_grad(self, set_to_none: bool = True) -> None:
        if not set_to_none:
            return super().zero_grad(set_to_none)
        # Without torch's calls to its profiler and compiler, which take 3% of a step on cached features.
        for group in self.param_groups:
            for weight in group["params"]:
                weight.grad = None

    def _init_group(self, group: dict[str, Any], *columns: list[Tensor]) -> Any:
        """Lists what to update, after all hooks. An embedding table may be updated here instead."""
        was_private = self not in _exposed
        has_complex = super()._init_group(group, *columns)
        if not was_private:
            return has_complex
        _exposed.discard(self)
        weights, gradients, means, squares, _, steps = columns
        for place in reversed(range(len(weights))):
            if weights[place].ndim != 2 or len(weights[place]) < _FEWEST_ROWS:
                continue
            tensors = [column[place] for column in (weights, gradients, means, squares)]
            if self._is_plain(group) and _step_live_rows(group, tensors, steps[place]):
                for column in (weights, gradients, means, squares, steps):
                    del column[place]
            else:
                # A whole step may give any row moments.
                _live[means[place]] = None
        return has_complex

    def _is_plain(self, group: dict[str, Any]) -> bool:
        """Whether a row with no gradient and no moments stays as it is."""
        is_scaled = hasattr(self, "found_inf")
        return (
            group["fused"]
            and group["eps"] > 1e-30
            and not (group["weight_decay"] or group["amsgrad"] or is_scaled)
        )


# Neither is part of a run's state, since neither changes a result.
_exposed: WeakSet[Adam] = WeakSet()
# By a table's first moment: the rows whose moments may differ from zero, or None for all.
_live = WeakIdKeyDictionary()


def _step_live_rows(group: dict[str, Any], tensors: list[Tensor], step: Tensor) -> bool:
    """Whether it took the step. The gradient is read whole, since a plugin may have changed any row."""
    weight, gradient, mean, square = tensors
    if weight.shape[1] % _VECTOR or not all(
        one.is_cpu and one.dtype == torch.float32 and one.is_contiguous() for one in tensors
    ):
        return False
    if mean not in _live:
        _live[mean] = _has_values(mean) | _has_values(square)
    if (live := _live[mean]) is None:
        return False
    rows = live.logical_or_(_has_values(gradient)).nonzero()[:, 0]
    if len(rows) > _MOST_LIVE * len(weight):
        return False
    parts = [tensor.index_select(0, rows) for tensor in tensors]
    options = {key: group[key] for key in ("lr", "eps", "maximize", "amsgrad", "weight_decay", "fused")}
    first, second = group["betas"]
    adam([parts[0]], [parts[1]], [parts[2]], [parts[3]], [], [step], beta1=first, beta2=second, **options)
    for tensor, part in zip(tensors, parts, strict=True):
        if tensor is not gradient:
            # Through `data`, which like the fused kernel does not count as an edit.
            tensor.data.index_copy_(0, rows, part)
    return True


def _has_values(table: Tensor) -> Tensor:
    return table.view(torch.uint8).amax(1) != 0
