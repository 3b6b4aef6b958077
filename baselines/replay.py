from typing import Annotated, Any, Literal

import torch
from avalanche.core import SupervisedPlugin
from pydantic import Field
from torch.nn.functional import cross_entropy

from clbench import MemorySize, StoreStream, Strategy


class Replay(Strategy):
    """Sparse experience replay (de Masson d'Autume et al., 2019): an extra step on memory now and then."""

    name = "replay"
    label = "Replay"
    sparse_replay = True

    memory_size: MemorySize = "unlimited"
    write_rule: Literal["reservoir", "ring"] = "reservoir"
    clip_norm: Annotated[float, Field(gt=0)] = 25.0

    def make_plugins(self) -> list[SupervisedPlugin]:
        return [ExtraStep(), StoreStream(self.write_rule)]


class ExtraStep(SupervisedPlugin):
    def after_update(self, strategy: Replay, **kwargs: Any) -> None:
        if not (strategy.replay_due() and len(strategy.memory)):
            return
        strategy.optimizer.zero_grad()
        for x, y in strategy.draw_replay():
            cross_entropy(strategy.model(x), y).backward()
        torch.nn.utils.clip_grad_norm_(strategy.model.parameters(), strategy.clip_norm)
        strategy.optimizer.step()
