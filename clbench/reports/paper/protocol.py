"""The paper's choices of methods and variants."""

from collections.abc import Mapping
from typing import Any

from clbench.planning.grid import Grid
from clbench.records.record import MethodFacts

BEST_METHOD = "maml-cl-all"
MAML_CL = ("maml-cl-all", "maml-cl-random")
LIMITED = ("oml-er-limit", "pmr", *MAML_CL)
FULL_SET_METHODS = ("agem", "replay", *LIMITED)
_ROWS_PER_CLASS_STUDIED = (3, 5, 7)


def memory_sizes(grid: Grid) -> list[int]:
    return [rows * grid.classes for rows in _ROWS_PER_CLASS_STUDIED]


def ablations(grid: Grid, methods: Mapping[str, MethodFacts]) -> set[str]:
    """The keys of the variants that Tables 4 and 6 run on order 1."""
    changes: list[tuple[str, dict[str, Any]]] = [
        (name, {"memory_size": size}) for name in ("oml-er-limit", *MAML_CL) for size in memory_sizes(grid)
    ]
    changes += [("maml-cl-random", {"memory_size": "unlimited"})]
    changes += [("maml-cl-random", {"selection": rule}) for rule in ("random", "farthest")]
    keys = {grid.default(methods[name], **change).key for name, change in changes if name in methods}
    return keys - {grid.default(method).key for method in methods.values()}
