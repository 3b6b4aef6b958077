from typing import Annotated, Any

from avalanche.core import SupervisedPlugin
from pydantic import Field
from torch.nn.functional import cross_entropy, mse_loss

from clbench import MemorySize, Strategy

Weight = Annotated[float, Field(ge=0)]


class DerPlusPlus(Strategy):
    """Dark experience replay++ (Buzzega et al., 2020): replays stored logits, and stored labels."""

    name = "der++"
    label = "DER++"

    memory_size: MemorySize = "auto"
    alpha: Weight = 0.5
    beta: Weight = 0.5

    def make_plugins(self) -> list[SupervisedPlugin]:
        return [DarkReplay()]


class DarkReplay(SupervisedPlugin):
    def before_backward(self, strategy: DerPlusPlus, **kwargs: Any) -> None:
        if not len(strategy.memory):
            return
        x, _, logits = strategy.memory.sample(strategy.settings.batch_size, replace=False)
        strategy.loss += strategy.alpha * mse_loss(strategy.model(x), logits)
        x, y, _ = strategy.memory.sample(strategy.settings.batch_size, replace=False)
        strategy.loss += strategy.beta * cross_entropy(strategy.model(x), y)

    def after_update(self, strategy: DerPlusPlus, **kwargs: Any) -> None:
        strategy.memory.add(strategy.mb_x, strategy.mb_y, strategy.mb_output)
