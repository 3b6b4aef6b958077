from typing import Literal

from clbench import MemorySize, MetaStrategy, StoreStream


class OmlEr(MetaStrategy):
    """OML-ER (Holla et al., 2020): on the sparse schedule, memory is the query."""

    name = "oml-er"
    label = "OML-ER"
    sparse_replay = True

    memory_size: MemorySize = "unlimited"
    write_rule: Literal["reservoir", "ring"] = "reservoir"

    def make_plugins(self) -> list[StoreStream]:
        return [StoreStream(self.write_rule)]


class OmlErLimit(OmlEr):
    """OML-ER with a reservoir of five examples a class."""

    name = "oml-er-limit"
    label = "OML-ER-limit"

    memory_size: MemorySize = "auto"
