from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import one_hot

from clbench import Strategy, context, on_host, to_device
from clbench.baselines.cosine_head import CosineHead
from clbench.baselines.lora import lora_config, with_lora

RIDGES = 10.0 ** torch.arange(-8, 9, dtype=torch.float64)
# Of a task, for choosing the ridge.
MOST_EXAMPLES = 2000


class RanPac(Strategy):
    """RanPAC (McDonnell et al., 2023): adapt to the first task, then ridge regression on random features."""

    name = "ranpac"
    label = "RanPAC"
    resumable = True
    needs_boundaries = True
    needs_class_scores = True
    lr = 3e-4

    features: Annotated[int, Field(ge=1)] = 5000
    # It multiplies the ridge that the latest task's examples choose.
    ridge_factor: Annotated[float, Field(gt=0)] = 1.0

    def build_model(self, model: Any) -> nn.Module:
        self.width, model.hidden = (model.hidden or model.head).in_features, None
        model.head = CosineHead(self.width, self.classes, scale=nn.Parameter(torch.ones(())))
        if model.encoder is not None:
            model.encoder.transformer = with_lora(model.encoder.transformer, lora_config(rank=64, alpha=64))
            model.encoder.pooling = model.encoder.pooling.replace("auto", "mean")
        return model.requires_grad_(False) if model.encoder is None else model

    def make_state(self) -> None:
        self.projection = torch.randn(self.width, self.features).to(self.device)
        self.products = self.projection.new_zeros(self.features, self.features)
        self.sums, self.weights = (self.projection.new_zeros(self.features, self.classes) for _ in range(2))
        self.waiting: list[tuple[Tensor, Tensor]] = []

    def training_step(self, **kwargs: Any) -> None:
        if self.model.encoder is not None and not context(self).task.position:
            super().training_step(**kwargs)

    def after_stream_batch(self, x: Tensor, y: Tensor) -> None:
        # Until the task ends: the first task's features must come from the adapted encoder.
        self.waiting.append((on_host(x).clone(), y.clone()))

    @torch.no_grad()
    def after_training_exp(self) -> None:
        self.model.requires_grad_(False)
        lifted = torch.cat([self.lift(to_device(x, self.device)) for x, _ in self.waiting])
        targets, self.waiting = one_hot(torch.cat([y for _, y in self.waiting]), self.classes).float(), []
        self.products.addmm_(lifted.T, lifted)
        self.sums.addmm_(lifted.T, targets)
        ridged = self.products.clone()
        ridged.diagonal().add_(
            self.ridge_factor * best_ridge(lifted[:MOST_EXAMPLES], targets[:MOST_EXAMPLES])
        )
        self.weights = torch.linalg.solve(ridged, self.sums)

    def predict(self, x: Tensor) -> Tensor:
        return (self.lift(x) @ self.weights).masked_fill(~self.sums.any(0), -torch.inf)

    def lift(self, x: Tensor) -> Tensor:
        return (self.model.encode(x) @ self.projection).relu()


def best_ridge(x: Tensor, y: Tensor) -> float:
    """Fitted on four fifths and judged on the rest. In the dual form, one factorisation serves all."""
    x, y, cut = x.double(), y.double(), max(int(0.8 * len(x)), 1)
    values, vectors = torch.linalg.eigh(x[:cut] @ x[:cut].T)
    left, right = x[cut:] @ x[:cut].T @ vectors, vectors.T @ y[:cut]
    # Below this a ridge is lost in the rounding of the sums, which are float32.
    ridges = RIDGES[min(float(values[-1]) * 1e-7, float(RIDGES[-1])) <= RIDGES].tolist()
    return float(
        min(ridges, key=lambda ridge: float((left / (values + ridge) @ right - y[cut:]).square().sum()))
    )
