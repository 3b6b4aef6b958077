"""Saving a strategy's state, and restoring it only if it comes back whole.

After a restore the state is described again and compared with what was saved. So a run never goes on from
part of its state, whatever a method keeps and wherever it keeps it.
"""

import inspect
import io
from typing import Any

import torch
from torch.nn.modules import module as modules
from torch.optim import optimizer as optimizers
from torch.utils.hooks import RemovableHandle

from clbench.training.graph import Graph
from clbench.training.pouring import Pouring
from clbench.training.snapshot import Description, UnsavableError, first_difference


def capture(graph: Graph) -> dict[str, Any]:
    """Raises UnsavableError."""
    frame: Any = inspect.currentframe()
    while frame := frame.f_back:
        if frame.f_code.co_filename in graph.files:
            raise UnsavableError(f"its own {frame.f_code.co_name}() is under way, with variables of its own")
    own = _own_state(graph.strategy)
    description = Description(graph, _process_state())
    return {
        "own": own,
        "roots": description.roots,
        "nodes": description.nodes,
        "hooks": RemovableHandle.next_id,
    }


def restore(graph: Graph, state: dict[str, Any]) -> None:
    """Raises UnsavableError, after which the strategy and its process are of no use."""
    strategy = graph.strategy
    try:
        if state["own"] is not None:
            strategy.load_state_dict(torch.load(io.BytesIO(state["own"]), weights_only=True))
        pour_again(graph, state)
    except UnsavableError:
        raise
    except Exception as error:  # The method's own code runs here.
        raise UnsavableError(f"restoring it failed ({type(error).__name__}: {error})") from error
    RemovableHandle.next_id = max(RemovableHandle.next_id, state["hooks"])


def pour_again(graph: Graph, state: dict[str, Any]) -> None:
    Pouring(graph, Description(graph, _process_state()), state["nodes"]).pour(state["roots"])
    if name := first_difference(state["nodes"], Description(graph, _process_state()).nodes):
        raise UnsavableError(f"{name} does not come back as it was saved; restore it in load_state_dict()")


def _own_state(strategy: Any) -> bytes | None:
    if not (hasattr(type(strategy), "state_dict") and hasattr(type(strategy), "load_state_dict")):
        return None
    file = io.BytesIO()
    try:
        torch.save(strategy.state_dict(), file)
        torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    except Exception as error:  # The method's own code runs here.
        cause = type(error).__name__
        raise UnsavableError(f"state_dict() must give only tensors and plain values ({cause})") from error
    return file.getvalue()


def _process_state() -> dict[str, Any]:
    """What a method can change in torch itself. The switches are only compared."""
    switches = {
        "autocast": [torch.is_autocast_enabled(kind) for kind in ("cpu", "cuda")],
        "default dtype": torch.get_default_dtype(),
        "threads": torch.get_num_threads(),
        "matmul precision": torch.get_float32_matmul_precision(),
        "determinism": torch.are_deterministic_algorithms_enabled(),
        "oneDNN": torch.backends.mkldnn.enabled,
    }
    hooks = [
        list(table.values())
        for home in (modules, optimizers)
        for name, table in vars(home).items()
        if name.startswith("_global") and name.endswith("_hooks")
    ]
    return {"torch's switches": switches, "torch's global hooks": hooks}
