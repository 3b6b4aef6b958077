from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor
from torch.func import functional_call
from torch.nn.functional import cross_entropy

from clbench import MemorySize, Strategy, on_host, to_device


class Mir(Strategy):
    """Maximally interfered retrieval (Aljundi et al., 2019): replays what the coming step would harm most."""

    name = "mir"
    label = "MIR"
    resumable = True
    needs_class_scores = True

    memory_size: MemorySize = "auto"
    # Stored examples that are tried for each one that is replayed.
    candidates: Annotated[int, Field(ge=1)] = 5

    def after_backward(self) -> None:
        if not self.memory:
            return
        size = self.settings.batch_size
        x, y = self.memory.sample(self.candidates * size, replace=False)
        with torch.no_grad():
            stepped = {
                name: weight - self.settings.lr * weight.grad
                for name, weight in self.model.named_parameters()
                if weight.grad is not None
            }
            before, after = (
                cross_entropy(functional_call(self.model, weights, (x,)), y, reduction="none")
                for weights in ({}, stepped)
            )
        worst = (after - before).argsort(descending=True, stable=True)[:size].cpu()
        self.loss_on(to_device(on_host(x)[worst], self.device), y[worst]).backward()

    def after_stream_batch(self, x: Tensor, y: Tensor) -> None:
        self.memory.add(x, y)
