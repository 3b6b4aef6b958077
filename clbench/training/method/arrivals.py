"""The growing head: a class joins the loss and the scores when its first example arrives."""

from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn

from clbench.models.tokens import on_host
from clbench.support.errors import InputError

# The score of a class that has not arrived. Minus infinity would make distillation and entropies NaN.
NOT_ARRIVED = -(2.0**40)
# Far above any sum of ordinary losses.
_HUGE_LOSS = 1e9
_COUNTS_THE_MASK = (
    "counts the scores of classes that have not arrived; leave them out with `context(self).arrived`, "
    "or in stored scores with `scores != clbench.NOT_ARRIVED`"
)


class Arrivals:
    """The classes that compete so far. The head keeps its size, and the others' scores are masked."""

    def __init__(self, classes: int, device: torch.device, grows: bool, masks_training: bool) -> None:
        self._classes, self._device, self._masks = classes, device, grows and masks_training
        self.load_state_dict(list(range(classes)) if grows else [])
        # While it is watched: for each class, its score's largest gradient, and that while it was masked.
        self.is_watched, self._gradients = False, torch.zeros(2, classes, device=device)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """A teacher or an average must have the same classes as the model that it was copied from."""
        return self

    def add(self, y: Tensor) -> None:
        if self.missing and not self.missing.isdisjoint(labels := on_host(y).view(-1).tolist()):
            self.load_state_dict(list(self.missing.difference(labels)))

    def hook_into(self, model: nn.Module) -> None:
        """So that it holds for a method that calls the model, or its head, itself."""
        for module in (model, getattr(model, "head", None)):
            if self._masks and isinstance(module, nn.Module):
                module.register_forward_hook(self)

    def __call__(self, module: nn.Module, inputs: Any, output: Any) -> Any:
        return self.masked(output) if isinstance(output, Tensor) else output

    def masked(self, scores: Tensor) -> Tensor:
        if self._masks and self.missing and scores.shape[-1:] == (self._classes,):
            is_missing = self.is_missing.to(scores.device)
            scores = scores.masked_fill(is_missing, NOT_ARRIVED)
            if self.is_watched and scores.requires_grad and scores.numel():
                scores.register_hook(partial(self._note_gradient, is_missing))
        return scores

    def _note_gradient(self, is_missing: Tensor, gradient: Tensor) -> None:
        largest = gradient.detach().abs().reshape(-1, self._classes).amax(0)
        self._gradients = self._gradients.maximum(torch.stack([largest, largest * is_missing]))

    def check_loss(self, loss_sum: Tensor) -> None:
        """A norm, label smoothing or a distance to stored scores would take the mask for a score."""
        if not self._masks:
            return
        # A softmax gives a masked score no gradient. A division by its size leaves the others none.
        largest, of_masked = self._gradients.amax(1).tolist()
        if of_masked > 0 or 0 < largest < 1 / _HUGE_LOSS:
            raise InputError(f"the loss {_COUNTS_THE_MASK}")
        if loss_sum.abs() > _HUGE_LOSS:
            raise FloatingPointError(f"the run diverged, or its loss {_COUNTS_THE_MASK}")

    def state_dict(self) -> list[int]:
        return sorted(self.missing)

    def load_state_dict(self, missing: list[int]) -> None:
        self.missing = set(missing)
        # A new tensor, since a graph may still hold the last.
        self.is_missing = torch.tensor([one in self.missing for one in range(self._classes)]).to(self._device)


class MaskedCrossEntropy(nn.CrossEntropyLoss):
    """For scores that did not come from the model's own head too."""

    def __init__(self, arrivals: Arrivals) -> None:
        super().__init__()
        self._arrivals = arrivals

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return super().forward(self._arrivals.masked(input), target)
