from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from clbench import Strategy


class Ncm(Strategy):
    """The nearest class mean of the frozen encoder's output, by Euclidean distance."""

    name = "ncm"
    label = "NCM"
    resumable = True
    order_free = True
    uses_lr = False
    trains_encoder = False

    def build_optimizer(self) -> None:
        return None

    def make_state(self) -> None:
        width = self.model.hidden.in_features
        self.counts = torch.zeros(self.classes, dtype=torch.float64, device=self.device)
        self.sums = self.counts.new_zeros(self.classes, width)

    @torch.no_grad()
    def training_step(self, **kwargs: Any) -> None:
        members = one_hot(self.mb_y, self.classes).double()
        self.counts += members.sum(0)
        self.sums.addmm_(members.T, self.mb_x.double())

    def predict(self, x: Tensor) -> Tensor:
        distances = torch.cdist(x.double(), self.sums / self.counts.clamp(min=1)[:, None])
        return -distances.masked_fill(self.counts == 0, torch.inf)
