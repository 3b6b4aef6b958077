"""A head that scores by the angle to each class's weights, which several methods share."""

from torch import Tensor, nn
from torch.nn.functional import linear, normalize


class CosineHead(nn.Linear):
    def __init__(self, width: int, classes: int, scale: float | nn.Parameter = 1.0) -> None:
        super().__init__(width, classes, bias=False)
        self.scale = scale

    def forward(self, input: Tensor) -> Tensor:
        return self.scale * linear(normalize(input), normalize(self.weight))
