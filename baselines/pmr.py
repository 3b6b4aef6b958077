from typing import Literal

from torch import Tensor

from clbench.baselines.prototypes import PrototypeStrategy


class Pmr(PrototypeStrategy):
    """Prototype-guided memory replay (Ho et al., 2021): all of memory is the sparse replay's query."""

    name = "pmr"
    label = "PMR"
    resumable = True
    sparse_replay = True

    memory_size: int | Literal["auto"] = "auto"

    def read_query(self) -> list[list[Tensor]]:
        return [self.memory.all()]
