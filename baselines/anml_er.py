import copy
from collections.abc import Iterator
from typing import Any

from torch import Tensor, nn

from clbench.baselines.oml_er import OmlEr


class AnmlEr(OmlEr):
    """ANML-ER (Holla et al., 2020): a second network gates the head's input, and is never adapted."""

    name = "anml-er"
    label = "ANML-ER"
    resumable = True
    adapts = "all"

    def build_model(self, model: Any) -> nn.Module:
        return Gated(model)

    def inner_weights(self) -> Iterator[nn.Parameter]:
        return self.model.predictor.parameters()


class Gated(nn.Module):
    def __init__(self, predictor: Any) -> None:
        super().__init__()
        self.predictor = predictor
        # A second encoder under two new layers.
        self.modulator = copy.deepcopy(predictor)
        encoded, gated = (predictor.hidden or predictor.head).in_features, predictor.head.in_features
        self.modulator.hidden, self.modulator.head = nn.Linear(encoded, gated), nn.Linear(gated, gated)

    def forward(self, x: Tensor) -> Tensor:
        return self.predictor.head(self.predictor.embed(x) * self.modulator(x).sigmoid())
