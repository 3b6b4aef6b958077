"""Keeping the optimiser on the weights that are trained, and naming those that it does not hold."""

import operator
from dataclasses import dataclass, replace
from typing import Any

import torch
from avalanche.benchmarks.utils import AvalancheDataset
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_post_hook

from clbench.support.errors import InputError
from clbench.training.context import context

_ORIGIN, _LEFT_OUT, _STEPPED, _FOLLOWED = (
    f"_clbench_{mark}" for mark in ("origin", "left_out", "stepped", "followed")
)


@dataclass
class Origin:
    """Tells a module from its deep copies. A copy is usually a teacher, which must not train."""

    # Whether the harness built it.
    is_plain: bool = False
    is_copy: bool = False

    def __deepcopy__(self, memo: dict[int, Any]) -> "Origin":
        return replace(self, is_copy=True)


def mark_plain(model: nn.Module) -> None:
    for module in model.modules():
        setattr(module, _ORIGIN, Origin(is_plain=True))


def origin_of(module: nn.Module) -> Origin:
    origin: Origin = vars(module).setdefault(_ORIGIN, Origin())
    return origin


def _mark_stepped(optimizer: Optimizer, *_: Any) -> None:
    # Another optimiser may be gone by the time that anyone looks for it.
    if not hasattr(optimizer, _FOLLOWED):
        for weight in held_by(optimizer):
            setattr(weight, _STEPPED, True)


register_optimizer_step_post_hook(_mark_stepped)


def held_by(optimizer: Optimizer) -> list[Tensor]:
    return [weight for group in optimizer.param_groups for weight in group["params"]]


def _weights_in(module: Any) -> list[Any]:
    """Several times faster than `parameters()`, which matters at every step."""
    inner = [
        weight for child in module._modules.values() if child is not None for weight in _weights_in(child)
    ]
    return [*module._parameters.values(), *inner]


class Follower:
    """Hands the strategy's optimiser each weight that appears later, once that weight has a gradient."""

    def __init__(self, strategy: Any) -> None:
        self._strategy = strategy
        self._in_model: dict[str, Tensor] = {}
        self._outside: list[Tensor] = []
        self._surveyed_task = -1
        # What was seen at the latest look, and the weights that no optimiser held then.
        self._seen: list[Any] = []
        self._waiting: list[Tensor] = []
        self.watch()

    def watch(self) -> None:
        """Takes over `strategy.optimizer`, if it is new. What it leaves out of the model stays out."""
        optimizer = self._strategy.optimizer
        if optimizer is None or hasattr(optimizer, _FOLLOWED):
            return
        setattr(optimizer, _FOLLOWED, True)
        optimizer.register_step_pre_hook(self._before_step)
        self._in_model, held = dict(self._strategy.model.named_parameters()), set(held_by(optimizer))
        for weight in self._in_model.values():
            if weight.requires_grad and weight not in held:
                setattr(weight, _LEFT_OUT, True)

    def _before_step(self, optimizer: Optimizer, *_: Any) -> None:
        strategy = self._strategy
        if optimizer is not strategy.optimizer:
            return
        strategy.tally.optimizer_steps += 1
        seen, task = [*_weights_in(strategy.model), *held_by(optimizer)], strategy.clock.train_exp_counter
        is_same = len(seen) == len(self._seen) and all(map(operator.is_, seen, self._seen))
        if not is_same or task != self._surveyed_task or any(one.grad is not None for one in self._waiting):
            self._follow(optimizer)
            self._seen = [*_weights_in(strategy.model), *held_by(optimizer)]

    def _follow(self, optimizer: Optimizer) -> None:
        strategy = self._strategy
        held, now = set(held_by(optimizer)), dict(strategy.model.named_parameters())
        for name, weight in now.items():
            if (old := self._in_model.get(name, weight)) is not weight and weight not in held:
                _swap(optimizer, old, weight, kept=old in set(now.values()))
                held = set(held_by(optimizer))
        self._in_model = now
        if self._surveyed_task != strategy.clock.train_exp_counter:
            self._surveyed_task = strategy.clock.train_exp_counter
            self._mark_teachers()
            self._outside = [weight for _, weight, is_copy in self.loose() if not is_copy]
        known = dict.fromkeys([*now.values(), *self._outside])
        waiting = [one for one in known if one not in held and not {_LEFT_OUT, _STEPPED} & vars(one).keys()]
        self._waiting = [weight for weight in waiting if weight.grad is None]
        if len(self._waiting) < len(waiting):
            free = {weight for _, weight, _ in self.loose() if weight.grad is not None}
            optimizer.param_groups[0]["params"] += [weight for weight in waiting if weight in free]

    def _mark_teachers(self) -> None:
        """Modules outside the model that are in eval mode, or have been given its weights."""
        inside, originals = set(self._strategy.model.modules()), self._in_model.values()
        for _, thing in self._walk():
            if isinstance(thing, nn.Module) and thing not in inside:
                own = thing.parameters(recurse=False)
                if not thing.training or any(
                    _has_the_values_of(one, other) for one in own for other in originals
                ):
                    origin_of(thing).is_copy = True

    def _walk(self) -> list[tuple[str, Any]]:
        return list(
            context(self._strategy).graph.walk(opaque=(Tensor, Optimizer, AvalancheDataset, Follower))
        )

    def loose(self) -> list[tuple[str, Tensor, bool]]:
        """The trainable weights that no optimiser holds, each with its name and whether it is a teacher."""
        found = self._walk()
        held = {weight for _, thing in found if isinstance(thing, Optimizer) for weight in held_by(thing)}
        copies = {
            weight
            for _, thing in found
            if isinstance(thing, nn.Module) and origin_of(thing).is_copy
            for weight in thing.parameters(recurse=False)
        } - set(self._strategy.model.parameters())
        return [
            (name, thing, thing in copies)
            for name, thing in found
            if isinstance(thing, nn.Parameter)
            and thing.requires_grad
            and thing not in held
            and not hasattr(thing, _STEPPED)
        ]

    def check(self) -> str | None:
        """At the end of a task. Gives a warning, or raises if a weight was surely meant to train."""
        stray = [(name, weight, is_copy) for name, weight, is_copy in self.loose() if weight.grad is not None]
        for name, weight, is_copy in stray:
            was_late = self._surveyed_task >= 0 and not any(
                weight is one for one in [*self._outside, *self._in_model.values()]
            )
            if was_late and not is_copy and not hasattr(weight, _LEFT_OUT):
                raise InputError(
                    f"{name} gets gradients, but no optimiser holds it. Make it before a task's first "
                    "step or inside self.model, or give it to self.optimizer.add_param_group()"
                )
        if not stray:
            return None
        more = f" and {len(stray) - 1} more weight(s) get" if len(stray) > 1 else " gets"
        return (
            f"{stray[0][0]}{more} gradients that no optimiser uses. To train it, call "
            "self.optimizer.add_param_group(); to keep it fixed, call requires_grad_(False)"
        )


def _has_the_values_of(weight: Tensor, original: Tensor) -> bool:
    """As a teacher does that was filled by `load_state_dict`. Two constant tensors are equal by chance."""
    is_alike = (weight.shape, weight.dtype, weight.device) == (
        original.shape,
        original.dtype,
        original.device,
    )
    return is_alike and torch.equal(weight, original) and len(weight.detach().unique()) > 1


def _swap(optimizer: Optimizer, old: Tensor, new: Tensor, kept: bool) -> None:
    """The new weight takes the old one's group, and starts without its state."""
    if hasattr(old, _LEFT_OUT):
        setattr(new, _LEFT_OUT, True)
    if not kept:
        optimizer.state.pop(old, None)
        for group in optimizer.param_groups:
            group["params"] = [new if weight is old else weight for weight in group["params"]]
