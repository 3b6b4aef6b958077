from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import normalize

from clbench import Strategy


class Fecam(Strategy):
    """FeCAM (Goswami et al., 2023): the nearest class mean, by the Mahalanobis distance of each class."""

    name = "fecam"
    label = "FeCAM"
    resumable = True
    order_free = True
    uses_lr = False
    trains_encoder = False

    # How much of a class's mean variance is added to each of its variances.
    added_variance: Annotated[float, Field(gt=0)] = 1.0

    def build_optimizer(self) -> None:
        return None

    def make_state(self) -> None:
        width = self.model.hidden.in_features
        self.counts = torch.zeros(self.classes, dtype=torch.float64, device=self.device)
        self.sums = self.counts.new_zeros(self.classes, width)
        self.products = self.counts.new_zeros(self.classes, width, width)

    def training_step(self, **kwargs: Any) -> None:
        features = normalize(self.mb_x.double())
        for label in self.mb_y.unique().tolist():
            rows = features[self.mb_y == label]
            self.counts[label] += len(rows)
            self.sums[label] += rows.sum(0)
            self.products[label].addmm_(rows.T, rows)

    def prepare_to_predict(self) -> None:
        self.factors = {label: self._factor(label) for label in self.counts.nonzero()[:, 0].tolist()}

    def predict(self, x: Tensor) -> Tensor:
        features, scores = normalize(x), x.new_full((len(x), self.classes), -torch.inf)
        for label, factor in self.factors.items():
            gaps = features - (self.sums[label] / self.counts[label]).float()
            scores[:, label] = -torch.linalg.solve_triangular(factor, gaps.T, upper=False).square().sum(0)
        return scores

    def after_eval(self) -> None:
        del self.factors

    def _factor(self, label: int) -> Tensor:
        """Cholesky's, of the class's shrunk correlations. Their scale is the same for all classes."""
        scatter = self.products[label] - self.sums[label].outer(self.sums[label]) / self.counts[label]
        # The least amount is for a class of one example, whose distance is then Euclid's.
        scatter.diagonal().add_(self.added_variance * scatter.diagonal().mean() + 1e-12)
        deviations = scatter.diagonal().sqrt()
        return torch.linalg.cholesky(scatter / deviations.outer(deviations)).float()
