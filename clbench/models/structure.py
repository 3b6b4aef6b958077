"""Telling whether a model is still the one that a shortcut was written for."""

import types
from collections.abc import Callable
from typing import Any, Self

from torch import nn
from torch.nn.modules import module as modules
from torch.nn.modules.batchnorm import _BatchNorm

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_GLOBAL_HOOKS = [getattr(modules, f"_global{name}") for name in _HOOKS]
_SCALARS = (bool, int, float, str, type(None))
_TRUSTED = ("torch.nn.modules.", "transformers.", "peft.")
_BOOKKEEPING = frozenset(vars(nn.Module()))

# Gives the module that stands for another in a comparison.
StandIn = Callable[[nn.Module], nn.Module]


def has_hooks(*parts: nn.Module, besides: Any = None) -> bool:
    """Whether calling one of these modules runs a hook."""
    hooks = (hook for part in parts for name in _HOOKS for hook in vars(part)[name].values())
    return any(_GLOBAL_HOOKS) or any(hook is not besides for hook in hooks)


def _has_own_hooks(module: nn.Module) -> bool:
    return any(map(vars(module).get, _HOOKS))


class Blueprint:
    """A model's modules, their code and their options, as they were when it was loaded. Not its weights."""

    def __init__(self, model: nn.Module) -> None:
        self._parts = _parts(model, _itself)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def describes(self, model: nn.Module, stand_in: StandIn | None = None) -> bool:
        return not has_hooks() and _parts(model, stand_in or _itself) == self._parts


def _itself(module: nn.Module) -> nn.Module:
    return module


def _parts(model: nn.Module, stand_in: StandIn) -> list[Any]:
    """Without `named_modules()`, which is too slow for every step."""
    found, seen = [("", stand_in(model))], set()
    described: list[Any] = []
    for name, module in found:
        present = [weight is not None for weight in module._parameters.values()]
        described.append((name, type(module), _options(module), present, _has_own_hooks(module)))
        if module not in seen:
            seen.add(module)
            children = [(key, stand_in(child)) for key, child in module._modules.items() if child is not None]
            described.append(len(children))
            found += children
    code = {kind: _code(kind) for kind in set(map(type, seen))}
    return [described, code, _options(getattr(found[0][1], "config", found[0][1]))]


def _code(kind: type) -> list[Any]:
    return [value for value in vars(kind).values() if type(value) is types.FunctionType]


def _options(holder: Any) -> dict[str, Any]:
    attributes = vars(holder)
    return {
        key: value if isinstance(value, _SCALARS) else getattr(value, "__qualname__", type(value))
        for key in attributes.keys() - _BOOKKEEPING
        if not isinstance(value := attributes[key], dict) and not key.startswith("_clbench")
    }


def treats_examples_apart(model: nn.Module) -> bool:
    """Whether an example's output is known not to depend on which others share its batch."""
    return all(map(is_as_shipped, model.modules()))


def is_as_shipped(module: nn.Module) -> bool:
    """Whether calling it runs a well-known library's code alone, on each example apart."""
    home = getattr(type(module).forward, "__globals__", {}).get("__name__", "")
    return (
        home.startswith(_TRUSTED)
        and "forward" not in vars(module)
        and not isinstance(module, _BatchNorm)
        and not has_hooks(module)
    )
