from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor

from clbench import MemorySize, Strategy


class Replay(Strategy):
    """Sparse experience replay (de Masson d'Autume et al., 2019): an extra step on memory now and then."""

    name = "replay"
    label = "Replay"
    resumable = True
    sparse_replay = True

    memory_size: MemorySize = "unlimited"
    write_rule: Literal["reservoir", "ring"] = "reservoir"
    clip_norm: Annotated[float, Field(gt=0)] = 25.0

    def after_update(self) -> None:
        if not (self.replay_due() and self.memory):
            return
        self.optimizer.zero_grad()
        for x, y in self.draw_replay():
            self.loss_on(x, y).backward()
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), self.clip_norm)
        self.optimizer.step()

    def after_stream_batch(self, x: Tensor, y: Tensor) -> None:
        self.memory.add(x, y, rule=self.write_rule)
