import copy
import math
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy

from clbench import MemorySize, Strategy, on_host, to_device


class GDumb(Strategy):
    """GDumb (Prabhu et al., 2020): only fills its memory, and trains a fresh model on that to be scored."""

    name = "gdumb"
    label = "GDumb"
    resumable = True
    needs_class_scores = True

    memory_size: MemorySize = "auto"
    # Over the memory, before each scoring.
    passes: Annotated[int, Field(ge=1)] = 32

    def build_optimizer(self) -> None:
        return None

    def training_step(self, **kwargs: Any) -> None:
        self.memory.add(self.mb_x, self.mb_y)

    @torch.enable_grad()
    def prepare_to_predict(self) -> None:
        x, y = map(on_host, self.memory.all())
        self.fitted, settings = copy.deepcopy(self.model), self.settings
        groups = [
            {
                "params": part.parameters(),
                "lr": settings.head_lr if name == "head" and settings.head_lr else settings.lr,
            }
            for name, part in self.fitted.named_children()
        ]
        optimizer = torch.optim.Adam(groups, eps=settings.adam_eps, fused=True)
        steps = self.passes * math.ceil(len(y) / settings.batch_size)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps, settings.lr / 100)
        for _ in range(self.passes):
            for rows in torch.randperm(len(y)).split(settings.batch_size):
                optimizer.zero_grad()
                cross_entropy(
                    self.fitted(to_device(x[rows], self.device)), y[rows].to(self.device)
                ).backward()
                optimizer.step()
                schedule.step()

    def predict(self, x: Tensor) -> Tensor:
        return self.fitted(x)

    def after_eval(self) -> None:
        del self.fitted
