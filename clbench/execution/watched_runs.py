"""Runs that report what `clbench methods test` needs to know. Each has a process of its own."""

import hashlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from clbench.discovery.code import short_path
from clbench.discovery.describe import locate
from clbench.execution.jobs import RunJob
from clbench.execution.training import start_run
from clbench.records.record import Outcome
from clbench.support.errors import InputError
from clbench.training.checkpoint import Checkpoint
from clbench.training.method.stream import Task
from clbench.training.optimizers import held_by, weights_behind
from clbench.training.ordering import joined
from clbench.training.resuming import NotResumable
from clbench.training.run import Run
from clbench.training.state import outside_the_model, weight_name
from clbench.training.throughout import Throughout


@dataclass(frozen=True)
class Trace:
    outcome: Outcome
    # Hashes of the final weights and scores.
    result: tuple[str, str]
    scores: NDArray[Any]
    scoring_moved_weights: bool
    unmoved: list[str]
    scoring_problem: str | None


def _hash(tensors: Iterable[Tensor]) -> str:
    content = hashlib.sha256()
    for tensor in tensors:
        content.update(tensor.detach().cpu().double().numpy().tobytes())
    return content.hexdigest()


class _WatchedRun(Run):
    """Counts memory at every step, and follows the weights."""

    scoring_moved_weights = False

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        # Each weight that has been trainable, with its first values. A name can pass to another weight.
        self._first_values: dict[Tensor, str] = {}
        self._uses_gradients = False
        self._note_trainable(array for _, array in outside_the_model(self.strategy).arrays)

    def _note_trainable(self, others: Iterable[Any] = ()) -> None:
        for weight in [*self.strategy.model.parameters(), *held_by(self.strategy.optimizer), *others]:
            if isinstance(weight, nn.Parameter) and weight.requires_grad and weight not in self._first_values:
                self._first_values[weight] = _hash([weight])

    def after_step(self) -> None:
        self.weigh()
        self._note_trainable()
        self._uses_gradients |= bool(weights_behind(self.strategy.mb_output))
        super().after_step()

    def enforce_budget(self) -> None:
        """The budget is a check of its own."""

    def score(self, sample: int | None = None) -> list[Task]:
        before = _hash(self.strategy.model.state_dict().values())
        scored = super().score(sample)
        self.scoring_moved_weights |= before != _hash(self.strategy.model.state_dict().values())
        return scored

    def trace(self) -> Trace:
        outcome, scores, unmoved = self.outcome(), joined(self.scored).x, self._unmoved()
        result = _hash(self.strategy.model.state_dict().values()), _hash([scores])
        return Trace(
            outcome,
            result,
            scores.numpy(),
            self.scoring_moved_weights,
            list(unmoved.values()),
            self._scoring_problem(unmoved),
        )

    def _unmoved(self) -> dict[Tensor, str]:
        strategy = self.strategy
        in_model = {weight: name for name, weight in strategy.model.named_parameters()}
        kept = {id(array) for _, array in outside_the_model(strategy).arrays} | set(map(id, in_model))
        weights = [weight for weight in self._first_values if id(weight) in kept]
        unmoved = {weight for weight in weights if self._first_values[weight] == _hash([weight])}
        if not (strategy.tally.optimizer_steps or self._uses_gradients):
            # It has no use for the model's own layers.
            unmoved -= in_model.keys()
        # A pretrained encoder may have parts that no output depends on, such as a key's bias.
        names = self._pretrained_names()
        pretrained = {weight for weight in weights if in_model.get(weight, "").endswith(names)}
        if pretrained - unmoved:
            unmoved -= pretrained
        return {weight: weight_name(strategy, weight) for weight in weights if weight in unmoved}

    def _pretrained_names(self) -> tuple[str, ...]:
        encoder = self.answers.pretrained()
        return () if encoder is None else tuple(name for name, _ in encoder.transformer.named_parameters())

    def _scoring_problem(self, unmoved: dict[Tensor, str]) -> str | None:
        used: set[Tensor] = set()

        class PredictsWithAGraph:
            def after_eval_iteration(self, strategy: Any, **kwargs: Any) -> None:
                with torch.enable_grad():
                    used.update(weights_behind(strategy.predict(strategy.mb_x)))

        self.strategy.plugins.append(PredictsWithAGraph())
        # Code that was written for scoring alone may not allow a graph, and then nothing is known.
        with suppress(RuntimeError):
            Run.score(self, sample=8)
        if untrained := [name for weight, name in unmoved.items() if weight in used]:
            return f"predict() uses {untrained[0]}, which training never changed"
        return next((text for text in self.strategy.tally.warnings if "predict()" in text), None)


class _ScoredOnlyAtTheEnd(_WatchedRun):
    def score(self, sample: int | None = None) -> list[Task]:
        return [] if sample else super().score()

    def scores_throughout(self) -> Throughout:
        stream = replace(self.setup.stream, eval_every=None, online_delay=None)
        self.setup = replace(self.setup, stream=stream)
        return super().scores_throughout()


class _Reversed(_WatchedRun):
    """The tasks, and the examples of each, come in the opposite order."""

    def arranged(self, tasks: dict[str, Task]) -> list[Task]:
        return [task.take(torch.arange(len(task)).flip(0)) for task in super().arranged(tasks)[::-1]]


class _Interrupted(Exception):
    pass


class _StopsInLastTask(_WatchedRun):
    def save_if_due(self) -> None:
        progress, tasks = self.progress, len(self.stream)
        if progress.tasks_trained == tasks or (progress.tasks_trained == tasks - 1 and progress.batches > 1):
            self.checkpoint.save(self.state_dict())
            raise _Interrupted


def _finished(run: Run) -> Trace:
    assert isinstance(run, _WatchedRun)
    run.advance()
    return run.trace()


def whole_run(job: RunJob) -> Trace:
    return _finished(start_run(job, kind=_WatchedRun))


def scored_only_at_the_end(job: RunJob) -> Trace:
    return _finished(start_run(job, kind=_ScoredOnlyAtTheEnd))


def reversed_run(job: RunJob) -> Trace:
    return _finished(start_run(job, kind=_Reversed))


def until_interrupted(job: RunJob, path: Path) -> None:
    with suppress(_Interrupted):
        start_run(job, Checkpoint(path), _StopsInLastTask).advance()


def resumed_run(job: RunJob, path: Path) -> Trace:
    run = start_run(job, kind=_WatchedRun)
    run.load_state_dict(Checkpoint(path).load() or {})
    return _finished(run)


def located(function: Callable[..., Any], job: RunJob, *arguments: Any) -> Any:
    try:
        return function(job, *arguments)
    except NotResumable as reason:
        raise InputError(f"{reason}; or remove `resumable`") from reason
    except Exception as error:  # Whatever the method raises is the finding.
        path, line, cause = locate(error, list(job.method.source.read()), 1)
        raise InputError(f"{short_path(path)}, line {line}: {cause}") from error
