"""Telling whether a model is still the one that a shortcut was written for."""

import types
from typing import Any, Self

from torch import nn
from torch.nn.modules import module as modules
from torch.nn.modules.batchnorm import _BatchNorm

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_GLOBAL_HOOKS = [getattr(modules, f"_global{name}") for name in _HOOKS]
_SCALARS = (bool, int, float, str, type(None))
_TRUSTED = ("torch.nn.modules.", "transformers.", "peft.")


def has_hooks(*parts: nn.Module) -> bool:
    """Whether calling one of these modules runs a hook."""
    return any(_GLOBAL_HOOKS) or any(vars(module)[name] for module in parts for name in _HOOKS)


class Blueprint:
    """A model's modules, their code and their options, as they were when it was loaded. Not its weights."""

    def __init__(self, model: nn.Module) -> None:
        self._parts = _parts(model)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def describes(self, model: nn.Module) -> bool:
        return not has_hooks(*model.modules()) and _parts(model) == self._parts


def _parts(model: nn.Module) -> list[Any]:
    found = list(model.named_modules())
    code = {kind: _code(kind) for kind in {type(module) for _, module in found}}
    described = [
        (name, type(module), _options(module), [weight is None for weight in module._parameters.values()])
        for name, module in found
    ]
    return [described, code, _options(getattr(model, "config", model))]


def _code(kind: type) -> list[Any]:
    return [value for value in vars(kind).values() if isinstance(value, types.FunctionType)]


def _options(holder: Any) -> dict[str, Any]:
    return {
        key: value if isinstance(value, _SCALARS) else getattr(value, "__qualname__", type(value))
        for key, value in vars(holder).items()
        if key != "training" and not key.startswith("_clbench") and not isinstance(value, dict)
    }


def treats_examples_apart(model: nn.Module) -> bool:
    """Whether an example's output is known not to depend on which others share its batch."""
    return not has_hooks(*model.modules()) and all(map(_is_trusted, model.modules()))


def _is_trusted(module: nn.Module) -> bool:
    forward = type(module).forward
    home = getattr(forward, "__globals__", {}).get("__name__", "")
    return home.startswith(_TRUSTED) and "forward" not in vars(module) and not isinstance(module, _BatchNorm)
