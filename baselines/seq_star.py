from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn

from clbench import Strategy, context
from clbench.baselines.cosine_head import CosineHead


class SeqStar(Strategy):
    """SEQ* (Zheng et al., 2024): warm up on the first task, then train only new rows of a cosine head."""

    name = "seq-star"
    label = "SEQ*"
    resumable = True
    needs_boundaries = True
    needs_class_scores = True
    # Its authors allocate the later classes' rows in advance, and let them compete.
    trains_all_classes = True
    batch_size = 4
    lr = 1e-5
    head_lr = 1e-3

    # Passes over the first task in which the encoder trains.
    warm_up: Annotated[int, Field(ge=1)] = 3

    def build_model(self, model: Any) -> nn.Module:
        width, model.hidden = (model.hidden or model.head).in_features, None
        model.head = CosineHead(width, self.classes)
        if model.encoder is not None and model.encoder.pooling == "auto":
            model.encoder.pooling = "first"
        return model

    def make_state(self) -> None:
        self.seen = torch.zeros(self.classes, dtype=torch.bool, device=self.device)
        self.fixed = self.seen.clone()

    def before_training_exp(self) -> None:
        classes = context(self).task.classes
        self.fixed = self.seen.clone()
        self.fixed[classes], self.seen[classes] = False, True

    def before_training_epoch(self) -> None:
        if self.model.encoder and (
            context(self).task.position or self.clock.train_exp_epochs >= self.warm_up
        ):
            self.model.encoder.requires_grad_(False)

    def optimizer_step(self) -> None:
        # Adam's momentum would move a fixed row even without a gradient.
        before = self.model.head.weight.detach().clone()
        super().optimizer_step()
        with torch.no_grad():
            self.model.head.weight.copy_(before.where(self.fixed[:, None], self.model.head.weight))

    def predict(self, x: Tensor) -> Tensor:
        return self.model(x).masked_fill(~self.seen, -torch.inf)
