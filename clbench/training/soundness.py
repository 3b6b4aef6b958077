"""Checks that stop a run whose score would not be that of the model which it trained."""

from typing import Any

import torch
from torch import Tensor, nn

from clbench.support.errors import InputError
from clbench.training.context import context
from clbench.training.meta import MetaStrategy
from clbench.training.optimizers import Follower, held_by
from clbench.training.strategy import Strategy


def check_finite(strategy: Strategy) -> None:
    names = {weight: name for name, weight in strategy.model.named_parameters()}
    held = held_by(strategy.optimizer) if strategy.optimizer is not None else []
    for weight in dict.fromkeys([*names, *held]):
        # A sum is many times faster, but may overflow.
        if not (weight.detach().sum().isfinite() or weight.isfinite().all()):
            raise FloatingPointError(f"the run diverged: {names.get(weight, 'a weight')} is not finite")


def checked_scores(strategy: Strategy, rows: int, is_final: bool) -> Tensor:
    """Of the batch just scored. Minus infinity is how a method rules a class out."""
    scores = strategy.mb_output.cpu()
    if scores.shape != (rows, strategy.classes):
        raise ValueError(
            f"predict() must give a score for each example and class, not the shape {tuple(scores.shape)}"
        )
    # The largest is NaN if any is.
    best = scores.float().amax(1) if scores.dtype != torch.float64 else scores.amax(1)
    if not (best.isfinite() if is_final else best < torch.inf).all():
        raise FloatingPointError("the run diverged: the model's scores are not finite")
    return scores


def weights_behind(output: Any) -> set[Tensor]:
    """The trainable weights that a tensor was computed from."""
    waiting, seen = [getattr(output, "grad_fn", None)], set()
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return {node.variable for node in seen if isinstance(getattr(node, "variable", None), nn.Parameter)}


def check_what_is_scored(strategy: Strategy) -> None:
    """After a step: the inherited predict() calls self.model, so that must be what forward() trains."""
    if type(strategy).predict not in (Strategy.predict, MetaStrategy.predict) or strategy.optimizer is None:
        return
    used, model = weights_behind(strategy.mb_output), strategy.model
    if not (unscored := used & set(held_by(strategy.optimizer)) - set(model.parameters())):
        return
    name = next(
        (
            name
            for name, thing in context(strategy).graph.walk((Tensor, Follower, torch.optim.Optimizer))
            if isinstance(thing, Tensor) and thing in unscored
        ),
        "a weight",
    )
    problem = f"forward() trains {name}, but predict() scores self.model without it; override predict() too"
    head: Any = getattr(model, "head", model)
    if not used & set(head.parameters()):
        raise InputError(problem)
    strategy.tally.warn(problem)
