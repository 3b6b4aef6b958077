"""Pouring a description into a freshly built strategy, as far as that goes. `state.py` checks the result.

Nothing is unpickled: no constructor runs, and a function can only be one that the strategy holds already.
"""

import builtins
import inspect
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from clbench.training.graph import PLAIN, Graph, full_name
from clbench.training.snapshot import Description, Node, UnsavableError, generator_access

_CONTAINERS = {full_name(kind): kind for kind in (dict, list, set, OrderedDict, Counter, defaultdict)}
_LIBRARIES = (
    "torch.nn.",
    "torch.optim.",
    "torch.utils.hooks",
    "avalanche.",
    "transformers.",
    "peft.",
    "clbench.",
)
_EVERYWHERE = [
    *(torch.zeros, torch.ones),
    *(getattr(builtins, name) for name in ("dict", "list", "set", "int", "float")),
    *(value for value in vars(torch).values() if isinstance(value, torch.dtype)),
]


class Pouring:
    def __init__(self, graph: Graph, fresh: Description, nodes: list[Node]) -> None:
        self._graph, self._fresh, self._nodes = graph, fresh, nodes
        self._constants = {graph.constant_name(thing): thing for thing in _EVERYWHERE} | fresh.constants
        self._objects: dict[int, Any] = {}
        # The memory that tensors share, by the first of them.
        self._shared: dict[int, Tensor] = {}

    def pour(self, roots: dict[str, Any]) -> None:
        self._match(roots)
        for number, node in enumerate(self._nodes):
            if number not in self._objects:
                self._objects[number] = self._make(node)
        # Arrays first: a gradient must fit its tensor. Then children before the tables that hash them.
        for number, node in enumerate(self._nodes):
            self._fill_array(self._objects[number], node)
        for number, node in reversed(list(enumerate(self._nodes))):
            self._fill(self._objects[number], node)
        for number, node in enumerate(self._nodes):
            if access := generator_access(self._objects[number]):
                access[1](self._value(node["content"])[0])

    def _match(self, roots: dict[str, Any]) -> None:
        """Pairs each saved object with the fresh one that stands in the same place."""
        waiting = deque((part, self._fresh.roots.get(name)) for name, part in roots.items())
        taken: set[int] = set()
        while waiting:
            saved, fresh = waiting.popleft()
            if not (isinstance(saved, tuple) and isinstance(fresh, tuple) and saved[0] == fresh[0]):
                continue
            if saved[0] == "tuple":
                waiting.extend(zip(saved[2], fresh[2], strict=False))
            if saved[0] != "node" or saved[1] in self._objects or fresh[1] in taken:
                continue
            old, new = self._nodes[saved[1]], self._fresh.nodes[fresh[1]]
            if old["kind"] == new["kind"]:
                thing = self._fresh.objects[fresh[1]]
                if isinstance(thing, np.ndarray) and old["content"][1:] != new["content"][1:]:
                    continue
                self._objects[saved[1]] = thing
                taken.add(fresh[1])
                waiting.extend((part, new["attributes"].get(key)) for key, part in old["attributes"].items())
                waiting.extend(zip(old["items"], new["items"], strict=False))
                waiting.append((old["content"], new["content"]))

    def _make(self, node: Node) -> Any:
        kind, content = node["kind"], node["content"]
        if kind in _CONTAINERS:
            return _CONTAINERS[kind]()
        if kind == full_name(deque):
            return deque(maxlen=content)
        if kind in (full_name(Tensor), full_name(nn.Parameter)):
            return torch.empty(0) if kind == full_name(Tensor) else nn.Parameter(requires_grad=False)
        if kind == full_name(np.ndarray):
            return np.empty(content[2], content[1])
        found = self._class(kind)
        if (
            found
            and (kind.startswith(_LIBRARIES) or self._graph.is_own(found))
            and not hasattr(found, "__del__")
        ):
            with suppress(TypeError):
                return object.__new__(found)
        raise UnsavableError(f"{node['name']} was made during training; make it again in load_state_dict()")

    @staticmethod
    def _class(kind: str) -> type | None:
        module, _, path = kind.partition(":")
        found: Any = sys.modules.get(module)
        for name in path.split("."):
            found = getattr(found, "__dict__", {}).get(name)
        return found if isinstance(found, type) else None

    def _fill_array(self, thing: Any, node: Node) -> None:
        if isinstance(thing, np.ndarray) and thing.flags.writeable:
            thing[...] = np.frombuffer(node["content"][0].numpy().tobytes(), thing.dtype).reshape(thing.shape)
        elif isinstance(thing, Tensor):
            values = node["content"][0].to(
                self._graph.strategy.device if node["content"][1] else "cpu", copy=True
            )
            thing.grad = None
            if "shares" in node:
                owner, offset = node["shares"]
                size = self._nodes[owner]["shared bytes"]
                memory = self._shared.setdefault(owner, values.new_zeros(size, dtype=torch.uint8))
                view = values.new_empty(0).set_(
                    memory.untyped_storage(), offset // values.itemsize, values.shape, node["strides"]
                )
                values = view.copy_(values)
            thing.data = values

    def _fill(self, thing: Any, node: Node) -> None:
        attributes = {key: self._value(part) for key, part in node["attributes"].items()}
        items, present = [self._value(part) for part in node["items"]], self._graph.parts(thing)
        if not _identical(items, present.items):
            thing.clear()
            if isinstance(thing, dict):
                for key, value in zip(items[::2], items[1::2], strict=True):
                    thing[key] = value
            elif isinstance(thing, set):
                thing.update(items)
                # Of two members whose hashes collide, the one that was added later may stand first.
                if not _identical(items, list(thing)):
                    thing.clear()
                    thing.update(items[::-1])
            else:
                thing.extend(items)
        for key in present.attributes.keys() - attributes.keys():
            _set(thing, key)
        for key, value in attributes.items():
            if key not in present.attributes or not _identical([value], [present.attributes[key]]):
                _set(thing, key, value)

    def _value(self, part: Any) -> Any:
        if not isinstance(part, tuple):
            return part
        if part[0] == "node":
            return self._objects[part[1]]
        if part[0] == "scalar":
            return np.frombuffer(part[2], part[1])[0]
        if part[0] == "constant":
            return self._constants.get(part[1])
        items = [self._value(item) for item in part[2]]
        kind = self._class(part[1]) or tuple
        return kind(items) if kind in (frozenset, torch.Size) else tuple.__new__(kind, items)


def _identical(first: Sequence[Any], second: Sequence[Any]) -> bool:
    return len(first) == len(second) and all(
        one is other or (type(one) is type(other) and type(one) in PLAIN and one == other)
        for one, other in zip(first, second, strict=True)
    )


def _set(thing: Any, key: str, *value: Any) -> None:
    """Past any `__setattr__`. With no value it deletes. What is read-only is left for the check to find."""
    base: Any = type if isinstance(thing, type) else object
    with suppress(AttributeError, TypeError):
        if isinstance(thing, type) or (
            inspect.isdatadescriptor(getattr(type(thing), key, None))
            and not isinstance(getattr(type(thing), key), property)
        ):
            (base.__setattr__ if value else base.__delattr__)(thing, key, *value)
        elif value:
            vars(thing)[key] = value[0]
        else:
            del vars(thing)[key]
