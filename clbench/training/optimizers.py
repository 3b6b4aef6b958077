"""The optimiser's rule: it follows the model, and any other weight that gets a gradient needs its own."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils.weak import WeakIdKeyDictionary

from clbench.support.errors import InputError
from clbench.training.method.adam import Adam
from clbench.training.method.strategy import Strategy, trainable_weights
from clbench.training.state import outside_the_model, weight_name


def held_by(optimizer: Optimizer | None) -> list[Tensor]:
    return [weight for group in (optimizer.param_groups if optimizer else ()) for weight in group["params"]]


def private_state(optimizer: Optimizer) -> AbstractContextManager[None]:
    return optimizer.unexposed() if isinstance(optimizer, Adam) else nullcontext()


def weights_behind(output: Any) -> set[Tensor]:
    """The trainable weights that a tensor was computed from."""
    waiting, seen = [getattr(output, "grad_fn", None)], set()
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return {node.variable for node in seen if isinstance(getattr(node, "variable", None), nn.Parameter)}


class OptimizerWatch:
    """Sees the steps of all optimisers, since one that a method makes may be gone when anyone looks."""

    # None while it is being built.
    strategy: Strategy | None = None

    def __init__(self) -> None:
        self._stepped_by_others = WeakIdKeyDictionary()
        self._known: dict[str, nn.Parameter] = {}
        self._known_ids: list[int] = []

    def attach(self, strategy: Strategy, known: dict[str, nn.Parameter]) -> None:
        """`known` are the model's weights that the optimiser has had its chance to take."""
        self.strategy, self._known, self._known_ids = strategy, known, []

    @contextmanager
    def watching(self) -> Iterator[None]:
        with register_optimizer_step_pre_hook(self._before_step):
            yield

    def _before_step(self, optimizer: Optimizer, *_: Any) -> None:
        if (strategy := self.strategy) is None or optimizer is not strategy.optimizer:
            self._stepped_by_others.update(dict.fromkeys(held_by(optimizer)))
            return
        strategy.tally.optimizer_steps += 1
        if _trainable_ids(strategy.model) != self._known_ids:
            self.follow_the_model()

    def follow_the_model(self) -> None:
        strategy = self.strategy
        assert strategy is not None
        now, optimizer = dict(trainable_weights(strategy.model)), strategy.optimizer
        if optimizer is not None:
            known, in_model = set(self._known.values()), set(strategy.model.parameters())
            if new := set(now.values()) - known - set(held_by(optimizer)):
                new -= self._held_by_others(strategy, new)
            for name, weight in now.items():
                if weight in new:
                    _group_of(optimizer, self._known.get(name))["params"].append(weight)
            if gone := known - in_model:
                _remove(optimizer, gone)
        self._known, self._known_ids = now, _trainable_ids(strategy.model)

    def _held_by_others(self, strategy: Strategy, weights: set[Any]) -> set[Any]:
        held = {weight for other in outside_the_model(strategy).optimizers for weight in held_by(other)}
        return {weight for weight in weights if weight in held or weight in self._stepped_by_others}

    def refuse_stray_gradients(self) -> None:
        self.follow_the_model()
        strategy = self.strategy
        assert strategy is not None
        kept = [array for _, array in outside_the_model(strategy).arrays if isinstance(array, nn.Parameter)]
        weights = dict.fromkeys([*strategy.model.parameters(), *kept, *weights_behind(strategy.loss)])
        stray = {weight for weight in weights if weight.requires_grad and weight.grad is not None}
        stray -= set(held_by(strategy.optimizer))
        if stray and (stray := stray - self._held_by_others(strategy, stray)):
            name = weight_name(strategy, next(weight for weight in weights if weight in stray))
            raise InputError(
                f"{name} gets a gradient, but no optimiser holds it. To train it, add it with "
                "self.optimizer.add_param_group(), or make it part of the model in build_model(). "
                "To keep it fixed, freeze it with requires_grad_(False)"
            )


def _trainable_ids(model: Any) -> list[int]:
    """Several times faster than `parameters()`, which matters at every step."""
    modules, found = [model], []
    for module in modules:
        if module is not None:
            modules += module._modules.values()
            found += module._parameters.values()
    return [id(weight) for weight in found if weight is not None and weight.requires_grad]


def _group_of(optimizer: Optimizer, replaced: Tensor | None) -> dict[str, Any]:
    """A weight that takes the name of another takes its group too."""
    groups = optimizer.param_groups
    return next((group for group in groups if any(one is replaced for one in group["params"])), groups[0])


def _remove(optimizer: Optimizer, weights: set[nn.Parameter]) -> None:
    for group in optimizer.param_groups:
        group["params"] = [weight for weight in group["params"] if weight not in weights]
    with private_state(optimizer):
        for weight in weights:
            optimizer.state.pop(weight, None)
