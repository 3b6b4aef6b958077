"""The checks of `clbench methods test`. Runs in a worker."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from clbench.discovery.describe import locate
from clbench.discovery.loading import load_method
from clbench.execution.execute import reset_process
from clbench.execution.jobs import RunJob
from clbench.training.checkpoint import Checkpoint
from clbench.training.data import Data, load_data
from clbench.training.run import Run
from clbench.training.setup import build_strategy

# Its name, whether it passed, and what was seen.
Check = tuple[str, bool, str]

# The four-topic task of `demo`, where chance is 25%.
_EASY_TASK, _LEARNED = "agnews", 50.0


@dataclass(frozen=True)
class _Trace:
    accuracy: dict[str, float]
    weights: Tensor
    predictions: Tensor
    memory_peak: int
    scoring_moved_weights: bool

    def matches(self, other: "_Trace") -> bool:
        return torch.equal(self.weights, other.weights) and torch.equal(self.predictions, other.predictions)


class _WatchedRun(Run):
    """Counts memory at every step, and keeps the final predictions."""

    scores_midway = True
    moved = False

    def weights(self) -> Tensor:
        return torch.cat([value.flatten().float() for value in self.strategy.model.state_dict().values()])

    def _after_step(self) -> None:
        self._count_memory()

    def _enforce_budget(self) -> None:
        """The budget is a check of its own."""

    def score(self, number: int, whole: bool) -> None:
        if not (whole or self.scores_midway):
            self.progress.scores.append([0, 0])
            return
        before = self.weights()
        super().score(number, whole)
        self.moved |= not torch.equal(before, self.weights())


class _KeepPredictions:
    def __init__(self) -> None:
        self.batches: dict[int, list[Tensor]] = {}

    def before_eval_exp(self, strategy: Any, **kwargs: Any) -> None:
        self.batches[strategy.experience.current_experience] = []

    def after_eval_iteration(self, strategy: Any, **kwargs: Any) -> None:
        self.batches[strategy.experience.current_experience].append(strategy.mb_output.argmax(1).cpu())


def _trace(job: RunJob, data: Data, scores_midway: bool = True) -> _Trace:
    reset_process(job)
    run = _WatchedRun(
        build_strategy(load_method(job.method)[0], job.setup, data), job.setup, data, Checkpoint(None, "")
    )
    run.scores_midway, kept = scores_midway, _KeepPredictions()
    run.strategy.plugins.append(kept)
    run.advance()
    predictions = torch.cat([batch for batches in kept.batches.values() for batch in batches])
    return _Trace(run.outcome().accuracy, run.weights(), predictions, run.progress.memory_peak, run.moved)


def check_method(job: RunJob) -> list[Check]:
    data = load_data(job.tasks)
    traces: list[_Trace] = []

    def usual() -> _Trace:
        traces[:] = traces or [_trace(job, data)]
        return traces[0]

    def learns() -> tuple[bool, str]:
        identity = job.spec.identity.model_copy(update={"tasks": [_EASY_TASK]})
        accuracy = _trace(
            replace(job, spec=job.spec.model_copy(update={"identity": identity})), data
        ).accuracy[_EASY_TASK]
        return accuracy >= _LEARNED, f"{accuracy:.0f}% on four synthetic topics; {_LEARNED:.0f}% passes"

    def repeats() -> tuple[bool, str]:
        same = usual().matches(_trace(job, data))
        return (
            same,
            "the same weights and predictions"
            if same
            else "two runs differ; draw only from the global generators",
        )

    def keeps_budget() -> tuple[bool, str]:
        budget, peak = job.setup.options.get("memory_size"), usual().memory_peak
        held = f"at most {peak:,} rows held" if peak else "no row was ever stored"
        limit = "no memory_size declared" if budget is None else f"memory_size {budget}"
        return not isinstance(budget, int) or peak <= budget, f"{held}; {limit}"

    def only_predicts() -> tuple[bool, str]:
        if usual().scoring_moved_weights:
            return False, "evaluation changed the weights"
        mislabelled = replace(
            data, test=[replace(task, y=(task.y + 1) % job.setup.classes) for task in data.test]
        )
        same = usual().matches(_trace(job, mislabelled, scores_midway=False))
        return (
            same,
            "test rows leave no trace"
            if same
            else "results change with the test labels, or with evaluating more often",
        )

    checks: dict[str, Callable[[], tuple[bool, str]]] = {
        "learns one task": learns,
        "repeats under a seed": repeats,
        "keeps to its memory budget": keeps_budget,
        "does not learn during evaluation": only_predicts,
    }
    results = []
    for name, check in checks.items():
        try:
            results.append((name, *check()))
        except Exception as error:  # Whatever the method raises is the finding.
            results.append(
                (name, False, "{}, line {}: {}".format(*locate(error, list(job.method.source.read()), 1)))
            )
    return results
