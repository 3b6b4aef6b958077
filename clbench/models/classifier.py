"""The model that every method trains: encoder, optional hidden layer, one head for all classes."""

import torch
from torch import Tensor, nn


class Classifier(nn.Module):
    def __init__(
        self,
        encoder: nn.Module | None,
        width: int,
        hidden_width: int | None,
        classes: int,
        bf16: bool = False,
    ) -> None:
        """Without an encoder, the inputs are cached features of the given width."""
        super().__init__()
        head = nn.Linear(hidden_width or width, classes)
        self.encoder = encoder
        self.hidden = nn.Linear(width, hidden_width) if hidden_width else None
        self.head = head
        self.classes, self.bf16 = classes, bf16

    def encode(self, x: Tensor) -> Tensor:
        """The encoder's output."""
        if self.encoder is None:
            return x
        if not self.bf16:
            return self.encoder(x)
        # The cast weights are not cached: the inner loop of `maml` swaps them between calls.
        with torch.autocast(self.head.weight.device.type, torch.bfloat16, cache_enabled=False):
            return self.encoder(x).float()

    def embed(self, x: Tensor) -> Tensor:
        """What the head reads: the prototype space."""
        features = self.encode(x)
        return features if self.hidden is None else self.hidden(features).relu()

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.embed(x))
