from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import linear, normalize

from clbench import Strategy, context


class SeqStar(Strategy):
    """SEQ* (Zheng et al., 2024): warm up on the first task, then train only new rows of a cosine head."""

    name = "seq-star"
    label = "SEQ*"
    resumable = True
    # Its authors allocate the later classes' rows in advance, and let them compete.
    trains_all_classes = True

    head_lr: Annotated[float, Field(gt=0)] = 1e-3

    def build_model(self, model: Any) -> nn.Module:
        model.head = CosineHead(model.head.in_features, self.classes, bias=False)
        return model

    def build_optimizer(self) -> torch.optim.Optimizer:
        head: dict[str, Any] = {"params": [self.model.head.weight], "lr": self.head_lr}
        groups = [{"params": self.body()}, head]
        return torch.optim.Adam(groups, lr=self.settings.lr, eps=self.settings.adam_eps, fused=True)

    def make_state(self) -> None:
        self.seen = torch.zeros(self.classes, dtype=torch.bool, device=self.device)
        self.fixed = self.seen.clone()

    def before_training_exp(self) -> None:
        classes = context(self).task.classes
        self.fixed = self.seen.clone()
        self.fixed[classes], self.seen[classes] = False, True

    def after_training_exp(self) -> None:
        for weight in self.body():
            weight.requires_grad_(False)

    def optimizer_step(self) -> None:
        # Adam's momentum would move a fixed row even without a gradient.
        before = self.model.head.weight.detach().clone()
        super().optimizer_step()
        with torch.no_grad():
            self.model.head.weight.copy_(before.where(self.fixed[:, None], self.model.head.weight))

    def predict(self, x: Tensor) -> Tensor:
        return self.model(x).masked_fill(~self.seen, -torch.inf)

    def body(self) -> list[nn.Parameter]:
        return [weight for weight in self.model.parameters() if weight is not self.model.head.weight]


class CosineHead(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(normalize(input), normalize(self.weight))
