"""A method's own state: where it is, and what it holds when it is serialised."""

import io
import pickle
import sys
import threading
import types
import weakref
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from avalanche.benchmarks.utils import AvalancheDataset
from avalanche.logging import BaseLogger
from avalanche.training.plugins import EvaluationPlugin
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils.data.dataloader import _BaseDataLoaderIter

from clbench.models.structure import Blueprint
from clbench.records.settings import Settings
from clbench.training.ledger import Ledger
from clbench.training.method.arrivals import Arrivals
from clbench.training.method.hooks import OwnHooks
from clbench.training.method.memory import StoreStream
from clbench.training.method.strategy import Strategy
from clbench.training.method.stream import Experience

# The attributes that Avalanche and our two templates give a strategy. Any other is the method's own.
HARNESS_ATTRIBUTES = frozenset(
    {
        *(
            "model",
            "optimizer",
            "device",
            "plugins",
            "evaluator",
            "clock",
            "_criterion",
            "_distributed_check",
        ),
        *("experience", "adapted_dataset", "dataloader", "current_eval_stream", "_eval_streams"),
        *("is_training", "_stop_training", "train_epochs", "train_mb_size", "eval_mb_size"),
        *("mbatch", "mb_output", "loss", "eval_every", "optimized_param_id", "retain_graph"),
        *("settings", "classes", "memory", "tally", "_examples", "_encoder_folder", "_first_weights"),
        "_arrivals",
        *("support_x", "support_y", "support_embeddings", "_adapted", "_pending", "_query_batches"),
    }
)
_NO_STATE = (
    *(type, types.ModuleType, types.CodeType, weakref.ref),
    *(types.GeneratorType, _BaseDataLoaderIter, io.IOBase, type(threading.Lock()), type(threading.RLock())),
    *(Settings, Blueprint, Ledger, Arrivals, EvaluationPlugin, BaseLogger),
)
# By name, since importing transformers takes seconds.
_ENCODER_PARTS = {"PreTrainedTokenizerBase", "PreTrainedConfig", "PeftConfig"}
_MODULE_TABLES = frozenset(vars(nn.Module()))


def own_attributes(strategy: Strategy) -> dict[str, Any]:
    return {key: value for key, value in vars(strategy).items() if key not in HARNESS_ATTRIBUTES}


def own_plugins(strategy: Strategy) -> list[Any]:
    """Those that can have state of the method's."""
    return [
        plugin
        for plugin in strategy.plugins
        if not (plugin is strategy.clock or type(plugin) in (OwnHooks, StoreStream, EvaluationPlugin))
    ]


def own_parts(strategy: Strategy) -> dict[str, Any]:
    """The method's attributes and plugins, by the names that its author knows them by."""
    parts = {
        f"self.{key}": value
        for key, value in own_attributes(strategy).items()
        # A setting is no state.
        if not (isinstance(value, str) and hasattr(type(strategy), key))
    }
    for number, plugin in enumerate(own_plugins(strategy)):
        name = type(plugin).__name__
        parts[f"{name} {number + 1}" if name in parts else name] = plugin
    return parts


def file_variables(strategy: Strategy) -> Iterator[Any]:
    """Those of the method's classes and files, where state can be kept too."""
    classes = [kind for kind in map(type, [strategy, *own_plugins(strategy)]) for kind in kind.__mro__]
    own = [kind for kind in classes if not kind.__module__.startswith(("clbench.", "avalanche.", "typing"))]
    for owner in [*own, *(sys.modules.get(kind.__module__, kind) for kind in own)]:
        # A notebook's or a script's variables are its user's, such as the result of an earlier run.
        if owner not in (object, sys.modules["builtins"], sys.modules["__main__"]):
            yield from (value for key, value in vars(owner).items() if not key.startswith("__"))


class Unserialisable(Exception):
    """Its message names the part of the state."""


class Inventory(pickle.Pickler):
    """Serialises into nothing, and keeps count. An array is noted instead of being copied."""

    def __init__(self, *left_out: Any) -> None:
        super().__init__(self, protocol=5)
        self._left_out = {id(thing) for thing in left_out}
        self._total, self._name = 0, ""
        # By address, the bytes of a storage that tensors have used.
        self._used: dict[int, int] = {}
        # Each with the name of the part that holds it.
        self.arrays: list[tuple[str, Any]] = []
        self.optimizers: list[Optimizer] = []

    def add(self, name: str, part: Any) -> int:
        """The bytes that this part adds to those before it."""
        if type(part) in (bool, int, float, type(None)):
            return 0
        before, self._name = self._total, name
        try:
            self.dump(part)
        except Exception as error:  # Any object may refuse in its own way.
            raise Unserialisable(f"{name} cannot be serialised ({error})") from error
        return self._total - before

    def write(self, content: Any) -> None:
        self._total += memoryview(content).nbytes

    def reducer_override(self, thing: Any) -> Any:
        if thing is int:
            return NotImplemented
        contents: Any = None
        if id(thing) in self._left_out or isinstance(thing, _NO_STATE) or _is_part_of_the_encoder(thing):
            pass
        elif isinstance(thing, Tensor) or (isinstance(thing, np.ndarray) and not thing.dtype.hasobject):
            self.arrays.append((self._name, thing))
            self._total += self._tensor_bytes(thing) if isinstance(thing, Tensor) else thing.nbytes
        elif isinstance(thing, types.FunctionType):
            contents = [thing.__defaults__, *_closed_over(thing)]
        elif isinstance(thing, nn.Module):
            contents = list(_contents_of_module(thing))
        elif isinstance(thing, AvalancheDataset):
            # Its rows alone: a small subset refers to the whole task that it was taken from.
            rows = [thing[row] for row in range(len(thing))]
            contents = [torch.stack([torch.as_tensor(row[part]) for row in rows]) for part in (0, 1) if rows]
        elif isinstance(thing, Experience):
            contents = thing.task
        else:
            if isinstance(thing, Optimizer):
                self.optimizers.append(thing)
            return NotImplemented
        # Nothing is ever loaded, so any class will do.
        return int, (), contents

    def _tensor_bytes(self, tensor: Tensor) -> int:
        """Views of one storage never count as more than it, nor one row as its whole table."""
        if tensor.layout != torch.strided:
            sparse = tensor.to_sparse_coo().coalesce()
            return sparse.values().nbytes + sparse.indices().nbytes
        storage = tensor.untyped_storage()
        before = self._used.get(storage.data_ptr(), 0)
        self._used[storage.data_ptr()] = min(before + tensor.nbytes, storage.nbytes())
        return self._used[storage.data_ptr()] - before


def _is_part_of_the_encoder(thing: Any) -> bool:
    return any(kind.__name__ in _ENCODER_PARTS for kind in type(thing).__mro__)


def _contents_of_module(module: nn.Module) -> Iterator[Any]:
    """Without the names of its parts, and its options."""
    is_a_librarys = type(module).__module__.startswith(("transformers.", "peft."))
    for key, value in vars(module).items():
        if key in _MODULE_TABLES:
            parts = value.values() if isinstance(value, dict) else ()
            yield from (part for part in parts if not isinstance(part, Arrivals))
        elif isinstance(value, Tensor) or not (is_a_librarys or isinstance(value, int | float | str | None)):
            yield value


def _closed_over(function: types.FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        # A cell may be empty.
        with suppress(ValueError):
            yield cell.cell_contents


def outside_the_model(strategy: Strategy) -> Inventory:
    """The arrays and optimisers in the method's attributes and plugins, as far as they can be seen."""
    inventory = Inventory(strategy, strategy.model, strategy.optimizer, strategy.memory)
    for name, part in own_parts(strategy).items():
        with suppress(Unserialisable):
            inventory.add(name, part)
    return inventory


def weight_name(strategy: Strategy, weight: Tensor) -> str:
    """As its author would write it, or else the part of the state that holds it."""
    parts = {"self.model": strategy.model} | own_parts(strategy)
    for plugin_name in [name for name in parts if not name.startswith("self.")]:
        attributes = getattr(parts[plugin_name], "__dict__", {})
        parts |= {f"{plugin_name}.{key}": value for key, value in attributes.items()}
    for name, part in parts.items():
        inside = part.named_parameters(name) if isinstance(part, nn.Module) else [(name, part)]
        if found := next((path for path, other in inside if other is weight), None):
            return found
    holders = [f" in {name}" for name, other in outside_the_model(strategy).arrays if other is weight]
    return f"a weight of shape {tuple(weight.shape)}{''.join(holders[:1])}"
