from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor

from clbench import MemorySize, Strategy


class Agem(Strategy):
    """A-GEM (Chaudhry et al., 2019) on the sparse schedule: a step may not raise the loss on memory."""

    name = "agem"
    label = "A-GEM"
    resumable = True
    sparse_replay = True

    memory_size: MemorySize = "unlimited"
    write_rule: Literal["reservoir", "ring"] = "reservoir"

    def after_backward(self) -> None:
        if not (self.replay_due() and self.memory):
            return
        weights = [weight for weight in self.model.parameters() if weight.grad is not None]
        reference = [torch.zeros_like(weight) for weight in weights]
        for x, y in self.draw_replay():
            gradients = torch.autograd.grad(self.loss_on(x, y), weights)
            for total, gradient in zip(reference, gradients, strict=True):
                total += gradient
        project([weight.grad for weight in weights], reference)

    def after_stream_batch(self, x: Tensor, y: Tensor) -> None:
        self.memory.add(x, y, rule=self.write_rule)


def project(gradients: Sequence[Tensor], reference: Sequence[Tensor]) -> None:
    """Removes, in place, the part of the gradient that opposes the reference."""

    def dot(left: Sequence[Tensor]) -> Tensor:
        return torch.stack([(a * b).sum() for a, b in zip(left, reference, strict=True)]).sum()

    overlap = dot(gradients)
    # torch.where, not `if`: the host need not wait for a GPU.
    share = torch.where(overlap < 0, overlap / dot(reference), 0.0)
    for gradient, direction in zip(gradients, reference, strict=True):
        gradient -= share * direction
