"""Checks that stop a run whose score would not be that of the model which it trained."""

from typing import Any

from avalanche.core import BaseSGDPlugin

from clbench.support.errors import InputError
from clbench.training.method.hooks import overridden_hooks
from clbench.training.method.meta import MetaStrategy
from clbench.training.method.strategy import Strategy
from clbench.training.optimizers import held_by, weights_behind
from clbench.training.state import own_plugins, weight_name


def check_finite(strategy: Strategy) -> None:
    for weight in dict.fromkeys([*strategy.model.parameters(), *held_by(strategy.optimizer)]):
        # A sum is many times faster, but may overflow.
        if not (weight.detach().sum().isfinite() or weight.isfinite().all()):
            raise FloatingPointError(f"the run diverged: {weight_name(strategy, weight)} is not finite")


def check_what_is_scored(strategy: Strategy) -> None:
    """After a step: the inherited predict() calls self.model, so that must be what forward() trains."""
    if type(strategy).predict not in (Strategy.predict, MetaStrategy.predict):
        return
    model = strategy.model
    in_model, used = set(model.parameters()), weights_behind(strategy.mb_output)
    if not (unscored := [one for one in held_by(strategy.optimizer) if one in used and one not in in_model]):
        return
    name = weight_name(strategy, unscored[0])
    problem = f"forward() trains {name}, but predict() scores self.model without it; override predict() too"
    head: Any = getattr(model, "head", model)
    if not used & set(head.parameters()):
        raise InputError(problem)
    strategy.tally.warn(problem)


def boundary_warning(strategy: Strategy) -> str | None:
    """For a stream without boundaries, where what should follow each task follows only the last."""
    hook = "after_training_exp"
    plugins = [
        one
        for one in own_plugins(strategy)
        if getattr(type(one), hook, None) not in (None, getattr(BaseSGDPlugin, hook))
    ]
    if not (plugins or hook in overridden_hooks(type(strategy))):
        return None
    return f"{hook} fires only once on a blurred stream; if that matters, declare `needs_boundaries = True`"
