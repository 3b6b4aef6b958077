"""Scores taken inside the stream: `online`, on examples before they are learned from, and `anytime`."""

from collections.abc import Callable
from functools import cache
from itertools import accumulate

import torch

from clbench.data.streams import Stream
from clbench.training.method.stream import Task
from clbench.training.outcome import Progress, average
from clbench.training.scoring import are_right

# Gives these examples with the method's scores, and the FLOPs that it took. The rest names the occasion.
Predict = Callable[..., tuple[list[Task], float]]


class Throughout:
    def __init__(
        self,
        stream: Stream,
        lengths: list[int],
        served: Callable[[int], Task],
        tests: list[Task],
        predict: Predict,
    ) -> None:
        """`served` gives a task's examples in the order of its first pass."""
        self._stream, self._tests, self._predict = stream, tests, predict
        self._starts, self._served = [0, *accumulate(lengths)], cache(served)

    def predict_ahead(self, progress: Progress, task: int, end: int) -> None:
        """Makes sure that a task's examples before `end` are predicted, in whole blocks of the delay."""
        delay, done = self._stream.online_delay, progress.predicted - self._starts[task]
        if not delay or end <= done:
            return
        block = self._served(task).take(slice(done, delay * -(-end // delay)))
        # Before its first example a method has no answer, and need not be able to give one.
        if progress.predicted:
            (scored,), flops = self._predict([block], "online", progress.predicted)
            progress.predicted_right += int(are_right(scored).sum())
            progress.online_flops += flops
        progress.predicted += len(block)

    def score_if_due(self, progress: Progress, task: int, learned: int) -> None:
        """`learned` of that task's examples have been handed out."""
        every = self._stream.eval_every
        if not every or (due := (self._starts[task] + learned) // every - len(progress.anytime)) <= 0:
            return
        labels = [*(self._served(earlier).y for earlier in range(task)), self._served(task).y[:learned]]
        seen = torch.cat(labels).unique()
        tests = [some for test in self._tests if len(some := test.take(torch.isin(test.y, seen)))]
        scored = self._predict(tests, "anytime", len(progress.anytime))[0] if tests else []
        progress.anytime += [average(list(map(are_right, scored)), self._stream) if scored else 0.0] * due
