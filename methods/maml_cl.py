"""MAML-CL: the query of every episode comes from a prototype-guided memory."""

from typing import Literal

from torch import Tensor

from clbench.baselines.prototypes import Count, PrototypeStrategy


class MamlClAll(PrototypeStrategy):
    """MAML-CL whose query is all of memory."""

    name = "maml-cl-all"
    label = "MAML-CL-all"
    resumable = True

    memory_size: int | Literal["auto"] = "auto"

    def queries_memory(self) -> bool:
        return True

    def read_query(self) -> list[list[Tensor]]:
        return [self.memory.all()]


class MamlClRandom(PrototypeStrategy):
    """MAML-CL whose query is drawn from memory, with replacement."""

    name = "maml-cl-random"
    label = "MAML-CL-random"
    resumable = True

    query_draws: Count = 25

    def queries_memory(self) -> bool:
        return True

    def read_query(self) -> list[list[Tensor]]:
        return [self.memory.sample(self.query_draws)]
