from typing import Literal

from clbench.baselines.prototypes import PrototypeStrategy
from torch import Tensor


class Pmr(PrototypeStrategy):
    """Prototype-guided memory replay (Ho et al., 2021): on the sparse schedule, all of memory is the query."""

    name = "pmr"
    label = "PMR"
    sparse_replay = True

    memory_size: int | Literal["auto"] = "auto"

    def read_query(self) -> list[list[Tensor]]:
        return [self.memory.all()]
