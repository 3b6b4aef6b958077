"""Scoring. The method gets batches and gives scores; the labels stay here."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from avalanche.benchmarks import CLExperience, EagerCLStream
from avalanche.training.plugins import EvaluationPlugin
from torch import Tensor
from torch.nn.functional import cross_entropy

from clbench.support.errors import InputError
from clbench.training.ledger import Ledger
from clbench.training.method.context import CurrentTask
from clbench.training.method.rows import numbered, numbers_of
from clbench.training.method.strategy import Strategy
from clbench.training.method.stream import ScoredExperience, Task

TEST_BATCH_ROWS = 500


def scores_on(strategy: Strategy, ledger: Ledger, test: Task, task: CurrentTask) -> Task:
    """The test examples with the method's scores in place of their inputs."""
    numbers, starts = ledger.identify(test.x), range(0, len(test), TEST_BATCH_ROWS)
    parts = [slice(start, start + TEST_BATCH_ROWS) for start in starts]
    # Copies, because a method may write to its batches.
    batches = (ledger.hand_out(test.x[part].clone(), numbers[part]) for part in parts)
    experience = ScoredExperience(batches, task if strategy.uses_task_identity else None)
    with _loggers_told(strategy, experience, test.y.split(TEST_BATCH_ROWS), task.position):
        strategy.eval(experience)
    if len(experience.scores) != len(parts):
        raise InputError("not every test batch was scored; override predict(), not eval_epoch()")
    for scores, part in zip(experience.scores, parts, strict=True):
        if scores.shape != (len(numbers[part]), strategy.classes):
            raise ValueError(
                f"predict() must give a score for each example and class, not the shape {tuple(scores.shape)}"
            )
    scores = torch.cat(experience.scores)
    scores = scores if scores.dtype == torch.float64 else scores.float()
    # The largest is NaN if any is. Minus infinity is how a method rules a class out.
    if not (scores.amax(1) < torch.inf).all():
        raise FloatingPointError("the run diverged: the model's scores are not finite")
    return Task(test.name, numbered(scores, numbers_of(test.x)), test.y)


def are_right(scored: Task, classes: list[int] | None = None) -> Tensor:
    """For each example, whether its own class has the best score among all, or among `classes`."""
    rivals = torch.arange(scored.x.shape[1]) if classes is None else torch.tensor(classes)
    best, choices = scored.x.index_select(1, rivals).max(1)
    # A method that rules out every class has not chosen the first.
    return (rivals[choices] == scored.y) & (best > -torch.inf)


@contextmanager
def _loggers_told(
    strategy: Strategy, experience: ScoredExperience, labels: tuple[Tensor, ...], position: int
) -> Iterator[None]:
    """Avalanche's metrics and loggers alone get the labels, and only once the batch is predicted."""
    plugins, shown = strategy.plugins, CLExperience(position, EagerCLStream("test", []))

    def fire(plugin: Any, hook: str, strategy: Strategy, **options: Any) -> None:
        view = _View(strategy, experience=shown)
        if hook in ("after_eval_forward", "after_eval_iteration"):
            y = labels[len(experience.scores)].to(strategy.device)
            vars(view).update(mb_y=y, loss=cross_entropy(strategy.mb_output, y))
        getattr(plugin, hook)(view, **options)

    def told(plugin: Any) -> Any:
        return _View(None, **{hook: partial(fire, plugin, hook) for hook in strategy.HOOKS})

    strategy.plugins = [told(one) if isinstance(one, EvaluationPlugin) else one for one in plugins]
    try:
        yield
    finally:
        strategy.plugins = plugins


class _View:
    """An object with some of its attributes replaced."""

    def __init__(self, original: Any, **replaced: Any) -> None:
        vars(self).update(replaced, _original=original)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)
