from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import one_hot

from clbench import Strategy


class Slda(Strategy):
    """Streaming linear discriminant analysis (Hayes and Kanan, 2020) on the frozen encoder."""

    name = "slda"
    label = "SLDA"
    resumable = True
    uses_lr = False
    trains_encoder = False

    shrinkage: Annotated[float, Field(gt=0, le=1)] = 1e-4

    def build_optimizer(self) -> None:
        return None

    def make_state(self) -> None:
        # Running sums give the exact class means and shared covariance, however the stream is batched.
        width = self.model.hidden.in_features
        self.counts = torch.zeros(self.classes, dtype=torch.float64, device=self.device)
        self.sums = self.counts.new_zeros(self.classes, width)
        self.products = self.counts.new_zeros(width, width)

    @torch.no_grad()
    def training_step(self, **kwargs: Any) -> None:
        features = self.mb_x.double()
        members = one_hot(self.mb_y, self.classes).double()
        self.counts += members.sum(0)
        self.sums.addmm_(members.T, features)
        self.products.addmm_(features.T, features)

    def predict(self, x: Tensor) -> Tensor:
        means = self.sums / self.counts.clamp(min=1)[:, None]
        covariance = (self.products - means.T @ self.sums) / self.counts.sum()
        identity = torch.eye(len(covariance), dtype=covariance.dtype, device=self.device)
        weights = torch.linalg.solve((1 - self.shrinkage) * covariance + self.shrinkage * identity, means.T)
        scores = x.double() @ weights - (means.T * weights).sum(0) / 2
        return scores.masked_fill(self.counts == 0, -torch.inf)
