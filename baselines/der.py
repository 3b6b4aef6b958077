from typing import Annotated

from pydantic import Field
from torch.nn.functional import mse_loss

from clbench import MemorySize, Strategy

Weight = Annotated[float, Field(ge=0)]


class DerPlusPlus(Strategy):
    """Dark experience replay++ (Buzzega et al., 2020): replays stored logits, and stored labels."""

    name = "der++"
    label = "DER++"
    resumable = True

    memory_size: MemorySize = "auto"
    alpha: Weight = 0.5
    beta: Weight = 0.5

    def before_backward(self) -> None:
        if not self.memory:
            return
        x, _, logits = self.memory.sample(self.settings.batch_size, replace=False)
        self.loss += self.alpha * mse_loss(self.model(x), logits)
        x, y, _ = self.memory.sample(self.settings.batch_size, replace=False)
        self.loss += self.beta * self.loss_on(x, y)

    def after_update(self) -> None:
        self.memory.add(self.mb_x, self.mb_y, self.mb_output)
