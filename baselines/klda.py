import math
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from clbench import Strategy


class Klda(Strategy):
    """Linear discriminant analysis on random Fourier features of the frozen encoder (Momeni et al., 2025)."""

    name = "klda"
    label = "KLDA"
    resumable = True
    order_free = True
    uses_lr = False
    trains_encoder = False

    features: Annotated[int, Field(ge=1)] = 3000
    # Of the kernel exp(-gamma * squared distance), between outputs of unit length.
    gamma: Annotated[float, Field(gt=0)] = 0.5
    shrinkage: Annotated[float, Field(gt=0, le=1)] = 1e-2

    def build_optimizer(self) -> None:
        return None

    def make_state(self) -> None:
        width = self.model.hidden.in_features
        self.frequencies = (torch.randn(width, self.features) * math.sqrt(2 * self.gamma)).to(self.device)
        self.phases = (torch.rand(self.features) * math.tau).to(self.device)
        self.counts = torch.zeros(self.classes, dtype=torch.float64, device=self.device)
        self.sums = self.counts.new_zeros(self.classes, self.features)
        self.products = self.counts.new_zeros(self.features, self.features)
        self.weights: Tensor | None = None

    @torch.no_grad()
    def training_step(self, **kwargs: Any) -> None:
        features, members = self.lift(self.mb_x), one_hot(self.mb_y, self.classes).double()
        self.counts += members.sum(0)
        self.sums.addmm_(members.T, features)
        self.products.addmm_(features.T, features)
        self.weights = None

    def predict(self, x: Tensor) -> Tensor:
        means = self.sums / self.counts.clamp(min=1)[:, None]
        if self.weights is None:
            covariance = self.products.addmm(means.T, self.sums, alpha=-1) / self.counts.sum()
            covariance.mul_(1 - self.shrinkage).diagonal().add_(self.shrinkage)
            self.weights = torch.cholesky_solve(means.T, torch.linalg.cholesky(covariance))
        scores = self.lift(x) @ self.weights - (means.T * self.weights).sum(0) / 2
        return scores.masked_fill(self.counts == 0, -torch.inf)

    def lift(self, x: Tensor) -> Tensor:
        """The mean product of two examples' features approximates the kernel."""
        angles = torch.addmm(self.phases, normalize(x), self.frequencies)
        return angles.cos().double() * math.sqrt(2)
