"""Everything that a method can reach from its strategy and its modules, as objects and their parts."""

import copyreg
import enum
import logging
import re
import types
import weakref
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
import torch
from avalanche.training.plugins import EvaluationPlugin
from torch import Tensor

from clbench.models.chunks import Limits
from clbench.models.structure import Blueprint
from clbench.models.tokens import HOST_COPY
from clbench.records.settings import Settings
from clbench.training.attributes import Passing, Transient, marked
from clbench.training.context import Context
from clbench.training.declarations import Declared

PLAIN = (type(None), bool, int, float, str, bytes)
_CONSTANTS = (enum.Enum, PurePath, torch.device, torch.dtype, Settings, re.Pattern, range, complex)
_CODE = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType)
# Nothing in these can change a result.
_SERVICES = (EvaluationPlugin, logging.Logger, Limits, Declared, Blueprint, Context)
MODULE_TABLES = frozenset(vars(torch.nn.Module()))
_TENSOR_PARTS = ("requires_grad", "grad", "_backward_hooks", "_post_accumulate_grad_hooks")


class Parts(NamedTuple):
    attributes: dict[str, Any]
    # Of a container. A mapping's keys and values alternate.
    items: Sequence[Any] = ()


class Graph:
    def __init__(self, strategy: Any, modules: Iterable[types.ModuleType] = ()) -> None:
        """`modules` hold the method's code. Their variables and their classes' are part of its state."""
        self.strategy, self.modules = strategy, list(modules)
        self.files = {vars(module).get("__file__") for module in self.modules}
        self._names = {module.__name__ for module in self.modules}

    def is_own(self, code: Any) -> bool:
        if isinstance(code, types.FunctionType):
            return code.__code__.co_filename in self.files
        return (
            getattr(code, "__name__" if isinstance(code, types.ModuleType) else "__module__", "")
            in self._names
        )

    def constant_name(self, thing: Any) -> str | None:
        """For a thing that is the same in every process, and so is not looked into."""
        if isinstance(thing, _CODE):
            is_bound = not isinstance(getattr(thing, "__self__", None), types.ModuleType | type | None)
            is_local = "<locals>" in getattr(thing, "__qualname__", "") and isinstance(
                thing, types.FunctionType
            )
            if self.is_own(thing) or is_local or (is_bound and not isinstance(thing, types.ModuleType)):
                return None
            return thing.__name__ if isinstance(thing, types.ModuleType) else full_name(thing)
        if isinstance(thing, _CONSTANTS) or (
            type(thing).__module__ in ("typing", "types", "__future__")
            and not isinstance(thing, types.SimpleNamespace)
        ):
            return repr(thing)
        is_tokenizer = any(kind.__name__ == "PreTrainedTokenizerBase" for kind in type(thing).__mro__)
        return full_name(type(thing)) if is_tokenizer or isinstance(thing, _SERVICES) else None

    def parts(self, thing: Any) -> Parts:
        attributes = dict(getattr(thing, "__dict__", None) or {})
        if isinstance(thing, dict):
            factory = {"default_factory": thing.default_factory} if isinstance(thing, defaultdict) else {}
            return Parts(attributes | factory, [part for pair in thing.items() for part in pair])
        if isinstance(thing, list | tuple | set | frozenset | deque):
            return Parts(attributes, list(thing))
        if isinstance(thing, np.ndarray) and thing.dtype == object:
            return Parts(attributes, list(thing.flat))
        return Parts(self._attributes(thing, attributes))

    def _attributes(self, thing: Any, attributes: dict[str, Any]) -> dict[str, Any]:
        if thing is self.strategy:
            transient, passing = (marked(type(thing), mark) for mark in (Transient, Passing))
            return {
                key: value.detach().clone() if key in passing and getattr(value, "grad_fn", None) else value
                for key, value in attributes.items()
                if key not in transient
            }
        if isinstance(thing, Tensor):
            attributes.pop(HOST_COPY, None)
            return attributes | {key: getattr(thing, key) for key in _TENSOR_PARTS if thing.is_leaf}
        if isinstance(thing, types.ModuleType | type):
            return {key: value for key, value in attributes.items() if not key.startswith(("__", "_abc"))}
        if isinstance(thing, types.FunctionType):
            cells = dict(zip(thing.__code__.co_freevars, thing.__closure__ or (), strict=True))
            return (
                attributes
                | cells
                | {"__defaults__": thing.__defaults__, "__kwdefaults__": thing.__kwdefaults__}
            )
        if isinstance(thing, types.MethodType):
            return {"__self__": thing.__self__, "__func__": thing.__func__}
        if isinstance(thing, weakref.ref):
            return {"referent": thing()}
        names = _FIXED_PARTS.get(type(thing)) or copyreg._slotnames(type(thing))  # type: ignore[attr-defined]
        return attributes | {name: value for name in names if (value := _read(thing, name)) is not _ABSENT}

    def roots(self) -> dict[str, Any]:
        return {"self": self.strategy} | {
            module.__name__.rpartition(".")[2]: module for module in self.modules
        }

    def walk(self, opaque: tuple[type, ...] = ()) -> Iterator[tuple[str, Any]]:
        """What the method keeps, each thing once, by its shortest name. `opaque` ones are not entered."""
        passing = marked(type(self.strategy), Passing)
        waiting, seen = deque(self.roots().items()), {}
        while waiting:
            name, thing = waiting.popleft()
            if id(thing) in seen or self.constant_name(thing) is not None:
                continue
            seen[id(thing)] = thing
            yield name, thing
            if not isinstance(thing, opaque):
                attributes, items = self.parts(thing)
                skipped = (
                    passing if thing is self.strategy else ("grad",) if isinstance(thing, Tensor) else ()
                )
                kept = {
                    key: value
                    for key, value in attributes.items()
                    # Most parts of a model are torch's empty tables of hooks.
                    if key not in skipped and (key not in MODULE_TABLES or not _is_empty(value))
                }
                waiting.extend(named_parts(name, thing, Parts(kept, items)))


def _is_empty(value: Any) -> bool:
    return isinstance(value, dict | set) and not value


def named_parts(name: str, thing: Any, parts: Parts) -> Iterator[tuple[str, Any]]:
    """The parts that are not plain values, each with the expression that a user would write for it."""
    for key, value in parts.attributes.items():
        if type(value) not in PLAIN:
            yield f"{name}.{key}", value
    for place, value in enumerate(parts.items):
        if type(value) in PLAIN:
            continue
        label = parts.items[place - 1] if isinstance(thing, dict) and place % 2 else place
        owner, _, table = name.rpartition(".")
        if table in ("_modules", "_parameters", "_buffers"):
            yield f"{owner}.{label}", value
        elif table == "_in_model":
            # The optimiser's follower has the shortest way to a weight, but not the one that users know.
            yield f"self.model.{label}", value
        else:
            yield f"{name}[{label if type(label) in PLAIN else place // 2!r}]", value


def full_name(code: Any) -> str:
    return f"{getattr(code, '__module__', '')}:{getattr(code, '__qualname__', '')}"


_ABSENT = object()
_FIXED_PARTS: dict[type, tuple[str, ...]] = {
    types.CellType: ("cell_contents",),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    partial: ("func", "args", "keywords"),
    types.BuiltinMethodType: ("__self__", "__name__"),
}


def _read(thing: Any, name: str) -> Any:
    try:
        return getattr(thing, name)
    except (AttributeError, ValueError):  # An empty slot or cell.
        return _ABSENT
