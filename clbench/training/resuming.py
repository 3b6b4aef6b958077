"""The state of a `resumable` method, as tensors and plain values."""

from dataclasses import asdict
from typing import Any

import numpy as np
from torch import Tensor, nn

from clbench.training.method.rows import numbered, numbers_of
from clbench.training.method.strategy import Strategy, Tally, trainable_weights
from clbench.training.optimizers import private_state
from clbench.training.state import own_attributes, own_plugins

_SCALARS = (type(None), bool, int, float, str, bytes)


class NotResumable(Exception):
    """Its message says what is in the way."""


def state_of(strategy: Strategy) -> dict[str, Any]:
    model, own = strategy.model, strategy.state_dict()
    if not _is_plain(own):
        raise NotResumable("state_dict() must give only tensors, arrays and plain values")
    has_own = type(strategy).state_dict is not Strategy.state_dict
    return {
        "own": own,
        "model": model.state_dict(),
        "trainable": [name for name, _ in trainable_weights(model)],
        "training": [module.training for module in model.modules()],
        "optimizer": strategy.optimizer and _optimizer_state(strategy),
        "memory": strategy.memory.state_dict(),
        "missing classes": strategy._arrivals.state_dict(),
        "attributes": _saved("self", own_attributes(strategy), has_own),
        "plugins": [_saved(type(one).__name__, vars(one), has_own) for one in own_plugins(strategy)],
        "clock": vars(strategy.clock),
        "tally": asdict(strategy.tally),
        "loop": [strategy.train_epochs, strategy._stop_training],
        # Cloned, since a batch is a view of its whole task.
        "pending": [
            [x.clone(), y.clone(), is_repeated, numbers_of(x)]
            for x, y, is_repeated in getattr(strategy, "_pending", [])
        ],
    }


def restore(strategy: Strategy, state: dict[str, Any]) -> None:
    """The strategy must be freshly built."""
    strategy.load_state_dict(state["own"])
    model = strategy.model
    model.load_state_dict(state["model"])
    for name, weight in model.named_parameters():
        weight.requires_grad_(name in state["trainable"])
    for module, is_training in zip(model.modules(), state["training"], strict=True):
        module.training = is_training
    if state["optimizer"]:
        _load_optimizer(strategy, *state["optimizer"])
    strategy.memory.load_state_dict(state["memory"])
    strategy._arrivals.load_state_dict(state["missing classes"])
    owners, saved = [strategy, *own_plugins(strategy)], [state["attributes"], *state["plugins"]]
    for owner, (plain, state_dicts) in zip(owners, saved, strict=True):
        owner.__dict__.update(plain)
        for key, inner in state_dicts.items():
            getattr(owner, key).load_state_dict(inner)
    strategy.clock.__dict__.update(state["clock"])
    strategy.tally = Tally(**state["tally"])
    strategy.train_epochs, strategy._stop_training = state["loop"]
    if state["pending"]:
        strategy._pending = [[numbered(x, numbers), *rest] for x, *rest, numbers in state["pending"]]


def _saved(owner: str, attributes: dict[str, Any], has_state_dict: bool) -> list[dict[str, Any]]:
    """The plain attributes, and the `state_dict()` of each module, optimiser or scheduler among the rest."""
    plain, state_dicts = {}, {}
    for key, value in attributes.items():
        if _is_plain(value):
            plain[key] = value
        elif hasattr(value, "load_state_dict") and not isinstance(value, Strategy):
            state_dicts[key] = value.state_dict()
        elif not has_state_dict:
            raise NotResumable(f"{owner}.{key} is no plain value, so state_dict() must save it")
    return [plain, state_dicts]


def _is_plain(value: Any) -> bool:
    if type(value) in (list, tuple, set):
        return all(map(_is_plain, value))
    if isinstance(value, dict) and type(value).__name__ in ("dict", "OrderedDict", "Counter"):
        return all(map(_is_plain, value.items()))
    if type(value) is np.ndarray or isinstance(value, np.generic):
        return value.dtype.kind in "biufc"
    # A weight must stay the object that its optimiser holds.
    return type(value) in _SCALARS or (isinstance(value, Tensor) and not isinstance(value, nn.Parameter))


def _optimizer_state(strategy: Strategy) -> list[Any]:
    """With the names of each group's weights, since it may have taken some on. None for one outside."""
    optimizer, names = strategy.optimizer, {one: name for name, one in strategy.model.named_parameters()}
    groups = [[names.get(weight) for weight in group["params"]] for group in optimizer.param_groups]
    with private_state(optimizer):
        return [groups, optimizer.state_dict()]


def _load_optimizer(strategy: Strategy, groups: list[list[str | None]], state: dict[str, Any]) -> None:
    optimizer, weights = strategy.optimizer, dict(strategy.model.named_parameters())
    in_model = set(weights.values())
    outside = [one for group in optimizer.param_groups for one in group["params"] if one not in in_model]
    optimizer.param_groups = [
        {"params": [weights[name] if name else outside.pop(0) for name in names]} for names in groups
    ]
    with private_state(optimizer):
        optimizer.load_state_dict(state)
