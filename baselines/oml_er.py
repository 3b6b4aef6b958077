from typing import Literal

from torch import Tensor

from clbench import MemorySize, MetaStrategy


class OmlEr(MetaStrategy):
    """OML-ER (Holla et al., 2020): on the sparse schedule, memory is the query."""

    name = "oml-er"
    label = "OML-ER"
    resumable = True
    sparse_replay = True

    memory_size: MemorySize = "unlimited"
    write_rule: Literal["reservoir", "ring"] = "reservoir"

    def after_stream_batch(self, x: Tensor, y: Tensor) -> None:
        self.memory.add(x, y, rule=self.write_rule)


class OmlErLimit(OmlEr):
    """OML-ER with a reservoir of five examples a class."""

    name = "oml-er-limit"
    label = "OML-ER-limit"
    resumable = True

    memory_size: MemorySize = "auto"
