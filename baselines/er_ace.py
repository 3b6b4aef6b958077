from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from clbench import MemorySize, Strategy
from clbench.baselines.cosine_head import CosineHead


class ErAce(Strategy):
    """ER with asymmetric cross-entropy (Caccia et al., 2022): new examples leave the old classes alone."""

    name = "er-ace"
    label = "ER-ACE"
    resumable = True
    needs_class_scores = True

    memory_size: MemorySize = "auto"

    def build_model(self, model: Any) -> nn.Module:
        model.head = CosineHead(model.head.in_features, self.classes, scale=10.0)
        return model

    def make_state(self) -> None:
        self.seen = torch.zeros(self.classes, dtype=torch.bool, device=self.device)

    def criterion(self) -> Tensor:
        present = torch.zeros_like(self.seen).index_fill_(0, self.mb_y, True)
        self.seen |= present
        loss = cross_entropy(self.mb_output.masked_fill(self.seen & ~present, -torch.inf), self.mb_y)
        if self.memory:
            loss = loss + self.loss_on(*self.memory.sample(self.settings.batch_size, replace=False))
        return loss

    def after_stream_batch(self, x: Tensor, y: Tensor) -> None:
        self.memory.add(x, y)
