"""Scoring. The method gets batches of mixed tasks and gives scores; the labels and tasks stay here."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from avalanche.benchmarks import CLExperience, EagerCLStream
from avalanche.training.plugins import EvaluationPlugin
from torch import Tensor
from torch.nn.functional import cross_entropy

from clbench.data.streams import Stream
from clbench.records.predictions import NO_ANSWER, Predictions
from clbench.support.errors import InputError
from clbench.training.ledger import Ledger
from clbench.training.method.context import CurrentTask
from clbench.training.method.rows import numbered, numbers_of
from clbench.training.method.strategy import Strategy
from clbench.training.method.stream import ScoredExperience, Task
from clbench.training.ordering import joined, regrouped
from clbench.training.seeding import derive_seed

TEST_BATCH_ROWS = 500
_OF_THE_STEP = ("plugins", "mbatch", "mb_output", "loss", "_adapted", "support_embeddings")

# Places among the joined test examples, and their task if the method is told it.
Deal = tuple[Tensor, CurrentTask | None]


def mixed(tests: list[Task], deals: int, seed: int) -> list[Deal]:
    """Dealt at random, and alike however the same examples are grouped into tasks."""
    places = torch.cat([torch.from_numpy(numbers_of(test.x)) for test in tests]).argsort()
    generator = torch.Generator().manual_seed(derive_seed("deal", seed))
    places = places[torch.randperm(len(places), generator=generator)]
    return [(some, None) for some in places.tensor_split(deals)]


def task_by_task(tests: list[Task], told: list[CurrentTask]) -> list[Deal]:
    sizes = [len(test) for test in tests]
    return list(zip(torch.arange(sum(sizes)).split(sizes), told, strict=True))


def scores_on(
    strategy: Strategy,
    ledger: Ledger,
    tests: list[Task],
    deals: list[Deal],
    begin: Callable[[int], None],
    report: Callable[[], None],
) -> list[Task]:
    """The test sets with the method's scores in place of their inputs.

    `begin` gets each deal's number, and `report` is called before each batch.
    """
    pool, parts = joined(tests), []
    for number, (places, task) in enumerate(deals):
        begin(number)
        parts += _predicted(strategy, ledger, pool.take(places).x, task, report)
    scores = torch.cat(parts)[torch.cat([places for places, _ in deals]).argsort()]
    scores = scores if scores.dtype == torch.float64 else scores.float()
    is_missing = strategy._arrivals.is_missing.cpu()
    # Minus infinity is how a class is ruled out.
    scores.masked_fill_(is_missing, -torch.inf)
    # The largest is NaN if any is.
    if not (scores.amax(1) < torch.inf).all():
        raise FloatingPointError(
            "the model's scores are not finite: the run diverged, or predict() computes with minus infinity"
        )
    scores[_is_no_answer(scores.index_select(1, (~is_missing).nonzero()[:, 0]))] = -torch.inf
    by_test = zip(tests, scores.split([len(test) for test in tests]), strict=True)
    return [Task(test.name, numbered(some, numbers_of(test.x)), test.y) for test, some in by_test]


def _predicted(
    strategy: Strategy, ledger: Ledger, x: Tensor, task: CurrentTask | None, report: Callable[[], None]
) -> list[Tensor]:
    numbers = ledger.identify(x)
    parts = [slice(start, start + TEST_BATCH_ROWS) for start in range(0, len(x), TEST_BATCH_ROWS)]

    def batches() -> Iterator[Tensor]:
        for part in parts:
            report()
            yield ledger.hand_out(x[part], numbers[part])

    experience = ScoredExperience(batches(), task)
    # It may be in the middle of a task, or even of a step.
    kept = {key: value for key, value in vars(strategy).items() if key in _OF_THE_STEP}
    was_read = strategy.memory.was_read
    strategy.plugins = [one for one in strategy.plugins if not isinstance(one, EvaluationPlugin)]
    try:
        strategy.eval(experience)
    finally:
        strategy.__dict__.update(kept)
        strategy.memory.was_read = was_read
    if len(experience.scores) != len(parts):
        raise InputError("not every test batch was scored; override predict(), not eval_epoch()")
    for scores, part in zip(experience.scores, parts, strict=True):
        if scores.shape != (len(numbers[part]), strategy.classes):
            raise ValueError(
                f"predict() must give a score for each example and class, not the shape {tuple(scores.shape)}"
            )
    return experience.scores


def answers(scored: Task, classes: list[int] | None = None) -> Tensor:
    """For each example, the class with the best score among all, or among `classes`; or NO_ANSWER."""
    rivals = torch.arange(scored.x.shape[1]) if classes is None else torch.tensor(classes)
    scores = scored.x.index_select(1, rivals)
    return rivals[scores.argmax(1)].masked_fill(_is_no_answer(scores), NO_ANSWER)


def are_right(scored: Task, classes: list[int] | None = None) -> Tensor:
    return answers(scored, classes) == scored.y


def predictions_of(
    scored: list[Task], stream: Stream, confidence_of: Callable[[Tensor], Tensor]
) -> Predictions:
    """The confidence is 0 without an answer."""
    scored = regrouped(scored, stream.examples)
    pool = joined(scored)
    tasks = torch.cat([torch.full_like(task.y, stream.order.index(task.name)) for task in scored])
    given = answers(pool)
    confidence = confidence_of(pool.x).masked_fill(given == NO_ANSWER, 0).float()
    rows = torch.from_numpy(numbers_of(pool.x)).argsort()
    task, label, predicted = (column[rows].int().numpy() for column in (tasks, pool.y, given))
    return Predictions(task, label, predicted, confidence[rows].numpy())


def _is_no_answer(scores: Tensor) -> Tensor:
    """A method that rules out every class, or prefers none, has not chosen the first."""
    return scores.amax(1) == (scores.amin(1) if scores.shape[1] > 1 else -torch.inf)


def tell_loggers(strategy: Strategy, test: Task, scored: Task, position: int) -> None:
    """Avalanche's metrics and loggers get a task's batches and labels, once everything is predicted."""
    if not (evaluators := [one for one in strategy.plugins if isinstance(one, EvaluationPlugin)]):
        return
    view = _View(
        strategy,
        is_training=False,
        is_eval=True,
        experience=CLExperience(position, EagerCLStream("test", [])),
    )

    def fire(*hooks: str) -> None:
        for hook in hooks:
            for evaluator in evaluators:
                getattr(evaluator, hook)(view)

    fire("before_eval", "before_eval_exp")
    columns = (column.split(TEST_BATCH_ROWS) for column in (test.x, test.y, scored.x))
    for x, y, scores in zip(*columns, strict=True):
        vars(view).update(mb_x=x, mb_y=y, mb_task_id=torch.zeros_like(y), mb_output=scores)
        vars(view).update(mbatch=[x, y, view.mb_task_id], loss=cross_entropy(scores, y))
        fire("before_eval_iteration", "before_eval_forward", "after_eval_forward", "after_eval_iteration")
    fire("after_eval_exp", "after_eval")


class _View:
    """An object with some of its attributes replaced."""

    def __init__(self, original: Any, **replaced: Any) -> None:
        vars(self).update(replaced, _original=original)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)
