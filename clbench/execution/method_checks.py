"""The checks of `clbench methods test`."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from clbench.execution.isolation import Crash, in_child
from clbench.execution.jobs import RunJob
from clbench.execution.watched_runs import (
    Trace,
    located,
    resumed_run,
    reversed_run,
    scored_only_at_the_end,
    until_interrupted,
    whole_run,
)
from clbench.support.errors import InputError
from clbench.training.data import load_data

# Its name, whether it passed, and what was seen.
Check = tuple[str, bool, str]
# The share of the way from always guessing the commonest class to being always right.
_GAIN = 1 / 3
# Sums in another order round otherwise. That moves an example's scores by less than this share of their
# spread, and can break a tie for this share of the examples.
_ROUNDING, _TIES = 1e-3, 0.01


class _Checks:
    def __init__(self, job: RunJob) -> None:
        self._job = job

    def _call(self, function: Callable[..., Any], *arguments: Any, job: RunJob | None = None) -> Any:
        return in_child(located, function, job or self._job, *arguments)

    @cached_property
    def _usual(self) -> Trace:
        trace: Trace = self._call(whole_run)
        return trace

    def learns(self) -> tuple[bool, str]:
        data, seen = load_data(self._job.inputs, self._job.trained_stream.examples), []
        # One is enough: a task may be too hard for so few examples.
        for test in sorted(data.test, key=lambda task: len(task.y.unique())):
            alone = replace(self._job, stream=replace(self._job.stream, order=(test.name,), eval_every=None))
            accuracy = self._call(whole_run, job=alone).outcome.accuracy[test.name]
            guess = 100 * int(test.y.bincount().max()) / len(test)
            needed = guess + _GAIN * (100 - guess)
            seen.append(f"{accuracy:.0f}% on {test.name} alone, where {needed:.0f}% passes")
            if accuracy >= needed:
                return True, seen[-1]
        return False, "; ".join(seen[:3])

    def repeats(self) -> tuple[bool, str]:
        if self._usual.result == self._call(whole_run).result:
            return True, "the same weights and scores"
        return False, "two runs differ; draw only from the global generators"

    def keeps_budget(self) -> tuple[bool, str]:
        budget, peak = self._job.setup.options.get("memory_size"), self._usual.outcome.memory_peak
        held = f"at most {peak:,} examples held" if peak else "no example was ever stored"
        limit = "no memory_size declared" if budget is None else f"memory_size {budget}"
        return not isinstance(budget, int) or peak <= budget, f"{held}; {limit}"

    def only_predicts(self) -> tuple[bool, str]:
        if self._usual.scoring_moved_weights:
            return False, "evaluation changed the weights"
        if self._usual.result == self._call(scored_only_at_the_end).result:
            return True, "test examples leave no trace"
        return False, "results change with evaluating more often"

    def moves_weights(self) -> tuple[bool, str]:
        if names := self._usual.unmoved:
            more = f" and {len(names) - 1} more" if names[1:] else ""
            advice = "if that is meant, build it with requires_grad_(False)"
            return False, f"{names[0]}{more} never changed; {advice}"
        return True, "none stayed as it was"

    def scores_what_it_trains(self) -> tuple[bool, str]:
        return (
            not self._usual.scoring_problem,
            self._usual.scoring_problem or "predict() uses no untrained weight",
        )

    def ignores_order(self) -> tuple[bool, str]:
        usual, other = self._usual.scores, self._call(reversed_run).scores
        spread = np.ma.masked_invalid(usual).std(1, keepdims=True).filled(0)
        share = 1 - np.isclose(other, usual, rtol=0, atol=_ROUNDING * spread).all(1).mean()
        seen = f"with the stream reversed, {share:.0%} of the test examples get other scores"
        return (True, seen) if share <= _TIES else (False, f"{seen}; remove `order_free`")

    def resumes(self) -> tuple[bool, str]:
        if not self._job.method.resumable:
            return True, "it is not `resumable`, so an interrupted run starts again"
        with tempfile.TemporaryDirectory(prefix="clbench-") as folder:
            self._call(until_interrupted, Path(folder, "run.pt"))
            resumed = self._call(resumed_run, Path(folder, "run.pt"))
        if resumed.result == self._usual.result:
            return True, "the same weights and scores as a whole run"
        return False, "it differs from a whole run; save the rest in state_dict(), or remove `resumable`"


def check_method(job: RunJob) -> list[Check]:
    checks = _Checks(job)
    results = []
    for name, check in {
        "learns one task": checks.learns,
        "repeats under a seed": checks.repeats,
        "keeps to its memory budget": checks.keeps_budget,
        "does not learn during evaluation": checks.only_predicts,
        "moves every trainable weight": checks.moves_weights,
        "is scored on what it trains": checks.scores_what_it_trains,
        "resumes exactly": checks.resumes,
        **({"does not depend on the order": checks.ignores_order} if job.method.order_free else {}),
    }.items():
        try:
            results.append((name, *check()))
        except (InputError, Crash) as error:
            results.append((name, False, str(error)))
    return results
