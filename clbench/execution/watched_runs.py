"""Runs that report what `clbench methods test` needs to know. Each has a process of its own."""

import hashlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from clbench.discovery.code import short_path
from clbench.discovery.describe import locate
from clbench.execution.jobs import RunJob
from clbench.execution.training import start_run
from clbench.records.record import Outcome
from clbench.support.errors import InputError
from clbench.support.files import digest
from clbench.training.checkpoint import Checkpoint
from clbench.training.context import context
from clbench.training.data import Data, load_data
from clbench.training.measures import Measure
from clbench.training.optimizers import Follower, origin_of
from clbench.training.run import Run
from clbench.training.snapshot import UnsavableError
from clbench.training.soundness import weights_behind
from clbench.training.strategy import follower_of


@dataclass(frozen=True)
class Trace:
    outcome: Outcome
    # Hashes of the final weights and predictions.
    result: tuple[str, str]
    scoring_moved_weights: bool
    unmoved: list[str]
    scoring_problem: str | None


def _hash(tensors: Iterable[Tensor]) -> str:
    content = hashlib.sha256()
    for tensor in tensors:
        content.update(tensor.detach().cpu().double().numpy().tobytes())
    return content.hexdigest()


class _WatchedRun(Run):
    """Counts memory at every step, and follows the weights and the final predictions."""

    scores_midway = True
    scoring_moved_weights = False

    def watch(self) -> None:
        # By identity, since a name can come to stand for another weight.
        self._first_seen: dict[Tensor, str] = {}
        self._trained: set[Tensor] = set()
        self._measures.append(_Predictions())
        self._note_new_weights()

    def _weights(self) -> dict[Tensor, str]:
        found = context(self.strategy).graph.walk((Tensor, Follower, torch.optim.Optimizer))
        return {thing: name for name, thing in found if isinstance(thing, nn.Parameter)}

    def _note_new_weights(self) -> None:
        self._first_seen |= {
            weight: _hash([weight]) for weight in self._weights() if weight not in self._first_seen
        }

    def _after_step(self) -> None:
        self._count_memory()
        self._note_new_weights()
        self._trained |= weights_behind(self.strategy.mb_output)
        super()._after_step()

    def _enforce_budget(self) -> None:
        """The budget is a check of its own."""

    def score(self, number: int, whole: bool) -> None:
        if not (whole or self.scores_midway):
            self.progress.scores.append([0, 0])
            return
        before = _hash(self.strategy.model.state_dict().values())
        super().score(number, whole)
        self.scoring_moved_weights |= before != _hash(self.strategy.model.state_dict().values())

    def trace(self) -> Trace:
        outcome, weights = self.outcome(), self._weights()
        result = _hash(self.strategy.model.state_dict().values()), outcome.measures["predictions"]
        in_model = set(self.strategy.model.parameters())
        copies = {weight for _, weight, is_copy in follower_of(self.strategy).loose() if is_copy}
        unmoved = {
            weight
            for weight in weights
            if weight.requires_grad
            and weight not in copies
            and self._first_seen.get(weight) == _hash([weight])
        }
        if not (outcome.optimizer_steps or self._trained):
            # It learns without gradients, and has no use for the model's own layers.
            unmoved -= in_model
        # A pretrained encoder may have parts that no output depends on, such as a key's bias.
        encoder = getattr(self.strategy.model, "encoder", None) or nn.Module()
        modules = [module for module in encoder.modules() if origin_of(module).is_plain]
        pretrained = {weight for module in modules for weight in module.parameters(recurse=False)}
        if any(weight.requires_grad and weight not in unmoved for weight in pretrained & weights.keys()):
            unmoved -= pretrained
        names = [name for weight, name in weights.items() if weight in unmoved]
        return Trace(
            outcome, result, self.scoring_moved_weights, names, self._scoring_problem(weights, unmoved)
        )

    def _scoring_problem(self, names: dict[Tensor, str], unmoved: set[Tensor]) -> str | None:
        scored: set[Tensor] = set()

        def predict_with_a_graph() -> None:
            if experience.batches.position:
                with torch.enable_grad():
                    scored.update(weights_behind(self.strategy.predict(self.strategy.mb_x)))

        for test in self.data.test:
            experience = self._test_experience(test.take(slice(8)), test.name, 0, predict_with_a_graph)
            # Code that was written for scoring alone may not allow a graph, and then nothing is known.
            with suppress(RuntimeError):
                self.strategy.eval(experience)
        if untrained := [name for weight, name in names.items() if weight in scored and weight in unmoved]:
            return f"predict() uses {untrained[0]}, which training never changed"
        return next((text for text in self.strategy.tally.warnings if "predict()" in text), None)


class _Predictions(Measure):
    name, value = "predictions", ""

    def after_final_scores(self, run: Run, task: str, scores: Tensor, labels: Tensor) -> None:
        self.value = digest([self.value, scores.argmax(1).tolist()])


class _Interrupted(Exception):
    pass


class _StopsInLastTask(Checkpoint):
    """Saves once, at the first moment in the last task or after it at which that can be done."""

    run: Run
    problem: str | None = None

    def save_if_due(self, take: Callable[[], dict[str, Any]], between_tasks: bool = False) -> None:
        progress, tasks = self.run.progress, self.run.stages
        if progress.tasks_trained >= tasks - 1 and (progress.batches > 1 or progress.tasks_trained == tasks):
            try:
                snapshot = take()
            except UnsavableError as reason:
                self.problem = str(reason)
                return
            assert self._path is not None
            self._write(self._path, snapshot)
            raise _Interrupted


def _started(job: RunJob, checkpoint: Checkpoint, data: Data | None = None) -> _WatchedRun:
    run = start_run(job, checkpoint, kind=_WatchedRun, data=data)
    assert isinstance(run, _WatchedRun)
    run.watch()
    return run


def whole_run(job: RunJob, mislabelled: bool = False) -> Trace:
    data = load_data(job.tasks, job.training_groups)
    if mislabelled:
        # In place, as the process is this run's own. Each task keeps its classes.
        for task in data.test:
            task.y.copy_(task.y.roll(1))
    run = _started(job, Checkpoint(None, ""), data)
    run.scores_midway = not mislabelled
    run.advance()
    return run.trace()


def until_interrupted(job: RunJob, path: Path) -> str | None:
    checkpoint = _StopsInLastTask(path, "")
    checkpoint.run = _started(job, checkpoint)
    with suppress(_Interrupted):
        checkpoint.run.advance()
        return checkpoint.problem
    return None


def resumed_run(job: RunJob, path: Path) -> Trace | str:
    run = _started(job, Checkpoint(None, ""))
    try:
        run.restore(Checkpoint(path, "").load() or {})
        run.advance()
    except UnsavableError as reason:
        return str(reason)
    return run.trace()


def located(function: Callable[..., Any], job: RunJob, *arguments: Any) -> Any:
    try:
        return function(job, *arguments)
    except Exception as error:  # Whatever the method raises is the finding.
        path, line, cause = locate(error, list(job.method.source.read()), 1)
        raise InputError(f"{short_path(path)}, line {line}: {cause}") from error
