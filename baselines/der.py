from typing import Annotated

from pydantic import Field

from clbench import NOT_ARRIVED, MemorySize, Strategy

Weight = Annotated[float, Field(ge=0)]


class DerPlusPlus(Strategy):
    """Dark experience replay++ (Buzzega et al., 2020): replays stored logits, and stored labels."""

    name = "der++"
    label = "DER++"
    resumable = True
    needs_class_scores = True

    memory_size: MemorySize = "auto"
    alpha: Weight = 0.5
    beta: Weight = 0.5

    def before_backward(self) -> None:
        if not self.memory:
            return
        x, _, logits = self.memory.sample(self.settings.batch_size, replace=False)
        # A class that arrived after an example was stored has no logit there to match.
        known = logits != NOT_ARRIVED
        self.loss += self.alpha * ((self.model(x) - logits) * known).square().sum() / known.sum()
        x, y, _ = self.memory.sample(self.settings.batch_size, replace=False)
        self.loss += self.beta * self.loss_on(x, y)

    def after_update(self) -> None:
        self.memory.add(self.mb_x, self.mb_y, self.mb_output)
