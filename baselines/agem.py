from collections.abc import Sequence
from typing import Any, Literal

import torch
from avalanche.core import SupervisedPlugin
from torch import Tensor
from torch.nn.functional import cross_entropy

from clbench import MemorySize, StoreStream, Strategy


class Agem(Strategy):
    """A-GEM (Chaudhry et al., 2019) on the sparse schedule: a step may not raise the loss on memory."""

    name = "agem"
    label = "A-GEM"
    sparse_replay = True

    memory_size: MemorySize = "unlimited"
    write_rule: Literal["reservoir", "ring"] = "reservoir"

    def make_plugins(self) -> list[SupervisedPlugin]:
        return [Projection(), StoreStream(self.write_rule)]


class Projection(SupervisedPlugin):
    def after_backward(self, strategy: Agem, **kwargs: Any) -> None:
        if not (strategy.replay_due() and len(strategy.memory)):
            return
        weights = [weight for weight in strategy.model.parameters() if weight.grad is not None]
        reference = [torch.zeros_like(weight) for weight in weights]
        for x, y in strategy.draw_replay():
            gradients = torch.autograd.grad(cross_entropy(strategy.model(x), y), weights)
            for total, gradient in zip(reference, gradients, strict=True):
                total += gradient
        project([weight.grad for weight in weights], reference)


def project(gradients: Sequence[Tensor], reference: Sequence[Tensor]) -> None:
    """Removes, in place, the part of the gradient that opposes the reference."""

    def dot(left: Sequence[Tensor]) -> Tensor:
        return torch.stack([(a * b).sum() for a, b in zip(left, reference, strict=True)]).sum()

    overlap = dot(gradients)
    # torch.where, not `if`: the host need not wait for a GPU.
    share = torch.where(overlap < 0, overlap / dot(reference), 0.0)
    for gradient, direction in zip(gradients, reference, strict=True):
        gradient -= share * direction
