"""A strategy's whole state as tensors and plain values, and back.

Objects are never rebuilt from a file. Those that exist once the strategy is constructed are numbered;
a state holds their fields, and is poured into a freshly constructed strategy. Whatever cannot be
carried over exactly makes the whole state unsavable: a run never goes on from part of it.
"""

import copyreg
import enum
import itertools
import pickle
import random
import types
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable
from pathlib import PurePath
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from clbench.records.settings import Settings
from clbench.training.attributes import Transient, marked
from clbench.training.memory import Memory
from clbench.training.strategy import Strategy

_PLAIN = (type(None), bool, int, float, str, bytes)
_SEQUENCES: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set, frozenset, torch.Size)}
_MAPPINGS: dict[str, Any] = {kind.__name__: kind for kind in (dict, OrderedDict, Counter)}
_FACTORIES: dict[str, Any] = {kind.__name__: kind for kind in (list, dict, set, int, float)}
_CONSTANTS = (
    type,
    types.ModuleType,
    types.BuiltinFunctionType,
    enum.Enum,
    PurePath,
    torch.device,
    torch.dtype,
    Settings,
)
_MODULE_FIELDS = ("_parameters", "_buffers", "_modules", "_forward_hooks", "_forward_pre_hooks", "training")


class UnsavableError(Exception):
    """Its message names the attribute in the way."""


class StateKeeper:
    def __init__(self, strategy: Strategy, modules: Iterable[types.ModuleType] = ()) -> None:
        """Call it on a strategy that has not trained yet. `modules` hold the method's code."""
        self._strategy = strategy
        self._modules = list(modules)
        self._shared = self._shared_variables()
        self._objects: list[Any] = []
        self._numbers: dict[int, int] = {}
        self._register(strategy)

    def _register(self, value: Any) -> None:
        if type(value) in _PLAIN or id(value) in self._numbers or _is_array(value):
            return
        if (items := _items(value)) is None:
            self._numbers[id(value)] = len(self._objects)
            self._objects.append(value)
            items = (self._fields(value) or {}).values()
        for item in items:
            self._register(item)

    def capture(self) -> list[Any]:
        for name, value in self._shared_variables().items():
            if value is None or self._shared.get(name) != value:
                raise UnsavableError(f"{name} is a module or class variable that may have changed")
        self._containers: dict[int, Any] = {}
        self._alive: list[Any] = []
        self._spans: list[tuple[int, int, str]] = []
        state = []
        for thing in self._objects:
            owner = type(thing).__name__
            if (fields := self._fields(thing)) is None:
                raise UnsavableError(f"it holds a {owner}")
            state.append(
                [owner, {key: self._encode(value, f"{owner}.{key}") for key, value in fields.items()}]
            )
        for (_, end, first), (start, _, second) in itertools.pairwise(sorted(self._spans)):
            if start < end:
                raise UnsavableError(f"{first} and {second} share one tensor")
        self._alive.clear()
        self._containers.clear()
        return state

    def restore(self, state: list[Any]) -> None:
        if [owner for owner, _ in state] != [type(thing).__name__ for thing in self._objects]:
            raise UnsavableError("it is built differently each time")
        for thing, (_, encoded) in zip(self._objects, state, strict=True):
            fields = {key: self._decode(value) for key, value in encoded.items()}
            if isinstance(thing, nn.Parameter):
                thing.data, thing.requires_grad, thing.grad = fields["data"], fields["trains"], fields["grad"]
            elif generator := _generator_access(thing):
                generator[1](fields["state"])
            elif fields and not isinstance(thing, types.MethodType):
                for key in (self._fields(thing) or {}).keys() - fields.keys():
                    del vars(thing)[key]
                vars(thing).update(fields)

    def _fields(self, thing: Any) -> dict[str, Any] | None:
        """What makes up an object's state; None if that cannot be known."""
        if thing is self._strategy:
            return {
                key: value for key, value in vars(thing).items() if key not in marked(type(thing), Transient)
            }
        if thing is self._strategy.evaluator or isinstance(thing, _CONSTANTS):
            return {}
        if isinstance(thing, Memory):
            return vars(thing) | {"_columns": [column[: len(thing)] for column in thing._columns]}
        if isinstance(thing, nn.Parameter):
            return {"data": thing.data, "trains": thing.requires_grad, "grad": thing.grad}
        if isinstance(thing, torch.optim.Optimizer):
            return {"state": thing.state, "param_groups": thing.param_groups}
        if isinstance(thing, nn.Module):
            is_encoder = type(thing).__module__.startswith(("transformers.", "clbench.models."))
            return {key: vars(thing)[key] for key in _MODULE_FIELDS} if is_encoder else dict(vars(thing))
        if isinstance(thing, types.FunctionType):
            return None if thing.__closure__ else {}
        if isinstance(thing, types.MethodType):
            return {"owner": thing.__self__}
        if generator := _generator_access(thing):
            return {"state": generator[0]()}
        return dict(vars(thing)) if _is_plain_object(thing) else None

    def _encode(self, value: Any, place: str) -> Any:
        kind = type(value)
        if kind in _PLAIN:
            return value
        if id(value) in self._numbers:
            return ("object", self._numbers[id(value)])
        if _is_array(value):
            return self._encode_array(value, place)
        if _items(value) is None:
            raise UnsavableError(f"{place} holds a {kind.__name__} that was made during training")
        if kind not in (tuple, frozenset, torch.Size):
            if id(value) in self._containers:
                raise UnsavableError(f"{place} is a {kind.__name__} that is also held elsewhere")
            self._containers[id(value)] = value
        if not isinstance(value, dict):
            return (
                kind.__name__,
                [self._encode(item, place) for item in value],
                getattr(value, "maxlen", None),
            )
        pairs = [(self._encode(key, place), self._encode(item, place)) for key, item in value.items()]
        factory = getattr(value, "default_factory", None)
        if kind is defaultdict and factory not in _FACTORIES.values():
            raise UnsavableError(f"{place} is a defaultdict with a factory of its own")
        return (kind.__name__, pairs, factory and factory.__name__)

    def _encode_array(self, value: Any, place: str) -> Any:
        if isinstance(value, Tensor):
            if value.requires_grad or value.layout != torch.strided:
                raise UnsavableError(f"{place} holds a sparse tensor, or one that needs a gradient")
            start, encoded = (
                value.data_ptr(),
                ("tensor", value.to("cpu", copy=True), value.device.type != "cpu"),
            )
        else:
            if value.dtype.kind not in "biuf":
                raise UnsavableError(f"{place} holds an array of {value.dtype}")
            encoded = ("array", torch.from_numpy(np.array(value)), isinstance(value, np.generic))
            start = value.ctypes.data if isinstance(value, np.ndarray) else 0
        if start and value.nbytes:
            self._spans.append((start, start + value.nbytes, place))
            # Kept alive, so that a later temporary cannot reuse the address.
            self._alive.append(value)
        return encoded

    def _decode(self, value: Any) -> Any:
        if not isinstance(value, tuple):
            return value
        kind, content = value[:2]
        if kind == "object":
            return self._objects[content]
        if kind == "tensor":
            return content.to(self._strategy.device if value[2] else "cpu", copy=True)
        if kind == "array":
            return content.numpy()[()] if value[2] else content.numpy().copy()
        if kind == "deque":
            return deque(map(self._decode, content), value[2])
        if kind in _SEQUENCES:
            return _SEQUENCES[kind]([self._decode(item) for item in content])
        pairs = {self._decode(key): self._decode(item) for key, item in content}
        return defaultdict(_FACTORIES[value[2]], pairs) if kind == "defaultdict" else _MAPPINGS[kind](pairs)

    def _shared_variables(self) -> dict[str, bytes | None]:
        """State outside the strategy, pickled only to notice a change. None where even that fails."""
        found: dict[str, bytes | None] = {}
        for module in self._modules:
            classes = [
                v for v in vars(module).values() if isinstance(v, type) and v.__module__ == module.__name__
            ]
            holders: list[Any] = [module, *classes]
            for holder in holders:
                for key, value in vars(holder).items():
                    is_code = callable(value) and not isinstance(value, nn.Module)
                    if is_code or key.startswith(("__", "_abc")) or isinstance(value, _UNCHANGING):
                        continue
                    name = f"{holder.__name__.rpartition('.')[2]}.{key}"
                    try:
                        found[name] = pickle.dumps(value)
                    except Exception:  # Any object may refuse in its own way.
                        found[name] = None
        return found


_UNCHANGING = (types.ModuleType, property, classmethod, staticmethod, types.MemberDescriptorType)


def _is_array(value: Any) -> bool:
    return type(value) in (Tensor, np.ndarray) or isinstance(value, np.generic)


def _items(value: Any) -> Iterable[Any] | None:
    """A standard container's contents."""
    if type(value) in (*_MAPPINGS.values(), defaultdict):
        return [*value.keys(), *value.values()]
    return value if type(value) in (*_SEQUENCES.values(), deque) else None


def _generator_access(thing: Any) -> tuple[Any, Any] | None:
    """A random generator's getter and setter."""
    if type(thing) is random.Random:
        return thing.getstate, thing.setstate
    if type(thing) in (np.random.RandomState, torch.Generator):
        return thing.get_state, thing.set_state
    if type(thing) is np.random.Generator:
        return lambda: thing.bit_generator.state, lambda state: setattr(thing.bit_generator, "state", state)
    return None


def _is_plain_object(thing: Any) -> bool:
    """Whether its __dict__ is all there is to it."""
    try:
        builder, arguments, state, *items = thing.__reduce_ex__(4)
    except Exception:  # Any object may refuse in its own way.
        return False
    only_dict = hasattr(thing, "__dict__") and not isinstance(state, tuple) and not any(items)
    return builder is copyreg.__newobj__ and len(arguments) == 1 and only_dict  # type: ignore[attr-defined]
