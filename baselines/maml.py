from typing import Literal

from clbench import MemorySize, MetaStrategy, StoreStream


class Maml(MetaStrategy):
    """First-order MAML (Finn et al., 2017): all weights adapt, and memory is read only at test time."""

    name = "maml"
    label = "MAML"
    adapts = "all"

    memory_size: MemorySize = "unlimited"
    write_rule: Literal["reservoir", "ring"] = "reservoir"

    def make_plugins(self) -> list[StoreStream]:
        return [StoreStream(self.write_rule)]
