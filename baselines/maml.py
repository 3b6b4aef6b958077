from typing import Literal

from torch import Tensor

from clbench import MemorySize, MetaStrategy


class Maml(MetaStrategy):
    """First-order MAML (Finn et al., 2017): all weights adapt, and memory is read only at test time."""

    name = "maml"
    label = "MAML"
    resumable = True
    adapts = "all"

    memory_size: MemorySize = "unlimited"
    write_rule: Literal["reservoir", "ring"] = "reservoir"

    def after_stream_batch(self, x: Tensor, y: Tensor) -> None:
        self.memory.add(x, y, rule=self.write_rule)
