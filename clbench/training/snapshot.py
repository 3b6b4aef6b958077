"""Describing a run's whole state in tensors and plain values, and telling where two descriptions differ.

A description is a list of nodes, one for each object that the method can reach. A part of a node is a plain
value, ("node", number), ("constant", name), ("scalar", dtype, bytes) or ("tuple", class, parts).
"""

import copyreg
import enum
import functools
import gc
import random
import types
import weakref
from collections import deque
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from clbench.support.files import digest
from clbench.training.graph import PLAIN, Graph, full_name, named_parts

Node = dict[str, Any]
# Their parts are all there is to them.
_TRANSPARENT = (
    *(dict, list, set, deque, type, types.ModuleType, types.FunctionType, types.MethodType, types.CellType),
    *(types.BuiltinMethodType, types.SimpleNamespace, types.MemberDescriptorType, property, staticmethod),
    *(classmethod, partial, weakref.ref, torch.optim.Optimizer, nn.Module, RemovableHandle, cached_property),
)


class UnsavableError(Exception):
    """Its message names what is in the way."""


class Description:
    def __init__(self, graph: Graph, more: dict[str, Any]) -> None:
        """`more` holds further roots. Raises UnsavableError for a thing whose state cannot be seen."""
        self._graph = graph
        self.objects: list[Any] = []
        self.nodes: list[Node] = []
        self.constants: dict[str, Any] = {}
        self._numbers: dict[int, int] = {}
        self._spans: list[tuple[int, int, int]] = []
        self._described = 0
        self.roots = {name: self._refer(name, thing) for name, thing in (graph.roots() | more).items()}
        self._describe_waiting()
        # Such as a global hook, or a function put into a library's class.
        for number, thing in enumerate(self._held_elsewhere()):
            name = f"{getattr(thing, '__qualname__', type(thing).__name__)} (held by a library, {number + 1})"
            self.roots[name] = self._refer(name, thing)
        self._describe_waiting()
        self._note_shared_memory()

    def _refer(self, name: str, thing: Any) -> Any:
        if type(thing) in PLAIN:
            return thing
        if isinstance(thing, np.generic):
            return ("scalar", thing.dtype.str, thing.tobytes())
        if (constant := self._graph.constant_name(thing)) is not None:
            self.constants[constant] = thing
            return ("constant", constant)
        if isinstance(thing, tuple | frozenset):
            return ("tuple", full_name(type(thing)), [self._refer(name, item) for item in thing])
        if id(thing) not in self._numbers:
            self._numbers[id(thing)] = len(self.objects)
            self.objects.append(thing)
            self.nodes.append({"name": name, "kind": kind_of(thing)})
        return ("node", self._numbers[id(thing)])

    def _describe_waiting(self) -> None:
        while self._described < len(self.objects):
            thing, node = self.objects[self._described], self.nodes[self._described]
            parts = self._graph.parts(thing)
            names = {id(part): name for name, part in named_parts(node["name"], thing, parts)}
            # Sorted, since the order in which attributes were set is not state.
            attributes = sorted(parts.attributes.items())
            node["attributes"] = {key: self._refer(names.get(id(part), ""), part) for key, part in attributes}
            node["items"] = [self._refer(names.get(id(part), ""), part) for part in parts.items]
            node["content"] = self._content(thing, node["name"])
            self._described += 1

    def _content(self, thing: Any, name: str) -> Any:
        """What its parts do not show."""
        if isinstance(thing, Tensor):
            if thing.grad_fn or thing.layout != torch.strided:
                raise UnsavableError(f"{name} is a sparse tensor, or one with a graph")
            self._spans.append((*span_of(thing), self._described))
            self.nodes[self._described]["strides"] = thing.stride()
            return [thing.detach().to("cpu", copy=True), thing.device.type != "cpu"]
        if isinstance(thing, np.ndarray):
            if thing.dtype.hasobject or thing.dtype.names or type(thing) is not np.ndarray:
                raise UnsavableError(f"{name} is an array of objects or records")
            self._spans.append((*span_of(thing), self._described))
            return [
                torch.from_numpy(np.frombuffer(thing.tobytes(), np.uint8).copy()),
                thing.dtype.str,
                thing.shape,
            ]
        if access := generator_access(thing):
            return self._refer(name, [access[0]()])
        if isinstance(thing, _TRANSPARENT):
            return getattr(thing, "maxlen", None) if isinstance(thing, deque) else None
        if isinstance(thing, functools._lru_cache_wrapper):
            return thing.cache_info().currsize
        try:
            builder, arguments, state, *items = thing.__reduce_ex__(4)
        except Exception:  # Any object may refuse in its own way.
            raise UnsavableError(f"{name} is a {type(thing).__name__}, whose state cannot be read") from None
        has_own_state = type(thing).__getstate__ is not object.__getstate__
        if builder is copyreg.__newobj__ and len(arguments) == 1 and not (has_own_state or any(items)):  # type: ignore[attr-defined]
            return None
        return self._refer(name, [arguments, state, *(list(rest) for rest in items[:2] if rest)])

    def _held_elsewhere(self) -> list[Any]:
        if not self._graph.modules:
            return []
        gc.collect()
        found = [
            thing
            for thing in gc.get_objects()
            if id(thing) not in self._numbers
            and self._graph.is_own(thing if type(thing) is types.FunctionType else type(thing))
            and not isinstance(thing, tuple | enum.Enum)
            and not _is_special_method(thing)
        ]
        return sorted(found, key=kind_of)

    def _note_shared_memory(self) -> None:
        reach, owner, origin = 0, 0, 0
        for start, end, number in sorted(span for span in self._spans if span[0] < span[1]):
            if start < reach:
                self.nodes[number]["shares"], self.nodes[owner]["shares"] = (
                    (owner, start - origin),
                    (owner, 0),
                )
            else:
                owner, origin = number, start
            reach = max(reach, end)
            self.nodes[owner]["shared bytes"] = reach - origin


def _is_special_method(thing: Any) -> bool:
    return (
        type(thing) is types.FunctionType
        and thing.__name__.startswith("__")
        and "<locals>" not in thing.__qualname__
    )


def kind_of(thing: Any) -> str:
    if type(thing) is types.FunctionType:
        return f"{full_name(thing)}:{digest([thing.__code__.co_code.hex(), thing.__code__.co_names])}"
    return f"class {full_name(thing)}" if isinstance(thing, type) else full_name(type(thing))


def span_of(array: Any) -> tuple[int, int]:
    """The addresses that a tensor or a NumPy array lies between."""
    if isinstance(array, np.ndarray):
        low, high = np.lib.array_utils.byte_bounds(array)
        return low, high if array.size else low
    last = sum((size - 1) * stride for size, stride in zip(array.shape, array.stride(), strict=True))
    return array.data_ptr(), array.data_ptr() + (last + 1) * array.element_size() * bool(array.numel())


def generator_access(thing: Any) -> tuple[Any, Any] | None:
    """A random generator's getter and setter."""
    if type(thing) is random.Random:
        return thing.getstate, thing.setstate
    if type(thing) in (np.random.RandomState, torch.Generator):
        return thing.get_state, thing.set_state
    if type(thing) is np.random.Generator:
        return lambda: thing.bit_generator.state, lambda state: setattr(thing.bit_generator, "state", state)
    return None


def first_difference(saved: list[Node], present: list[Node]) -> str | None:
    """The name of the first thing that is not as it was saved."""
    for old, new in zip(saved, present, strict=False):
        for key in sorted(old["attributes"].keys() | new["attributes"].keys()):
            if not _same(old["attributes"].get(key, ()), new["attributes"].get(key, ())):
                return f"{old['name']}.{key}"
        if not all(_same(old.get(key), new.get(key)) for key in ("kind", "items", "content", "shares")):
            return str(old["name"])
    extra = saved[len(present) :] or present[len(saved) :]
    return extra[0]["name"] if extra else None


def _same(first: Any, second: Any) -> bool:
    if type(first) is not type(second):
        return False
    if isinstance(first, Tensor):
        if (first.shape, first.dtype) != (second.shape, second.dtype):
            return False
        # As bytes, so that NaN equals itself.
        return torch.equal(*(one.contiguous().reshape(-1).view(torch.uint8) for one in (first, second)))
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(_same, first, second))
    return bool(first == second or (first != first and second != second))
