"""Measures: each watches a run, and adds one value to its record and, if it is a number, to the export."""

import re
from collections import Counter
from statistics import fmean
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor

from clbench.models.traffic import TRAFFIC
from clbench.training.meta import MetaStrategy

if TYPE_CHECKING:
    from clbench.training.run import Run


class Measure:
    """Its attributes are saved with the run's checkpoints, so they must be plain values."""

    # Its key in the record's outcome.
    name: ClassVar[str]
    value: Any = None

    def before_task(self, run: "Run") -> None:
        """Also when a run resumes inside a task."""

    def after_step(self, run: "Run") -> None:
        pass

    def after_task(self, run: "Run") -> None:
        pass

    def after_final_scores(self, run: "Run", task: str, scores: Tensor, labels: Tensor) -> None:
        """For each test batch after the last task."""


class WordCounts(Measure):
    """By episode: how many distinct words occur once in memory, twice, and so on. The words are not kept."""

    name = "unigrams"
    episodes = (50, 150, 250)

    def __init__(self) -> None:
        self.value = {}

    def after_step(self, run: "Run") -> None:
        strategy, episode = run.strategy, run.strategy.clock.train_iterations
        if episode in self.episodes and isinstance(strategy, MetaStrategy) and strategy.memory.per_class:
            numbers = run.data.index.find(strategy.memory.stored[0]) if len(strategy.memory) else []
            text = " ".join(run.data.texts[number] for number in numbers)
            words = Counter(re.findall(r"\w+", text.lower()))
            self.value[episode] = dict(sorted(Counter(words.values()).items()))


class TaskAware(Measure):
    """The final accuracy when only the classes of an example's own task compete."""

    name = "task_aware"

    def __init__(self) -> None:
        self.counts: dict[str, tuple[int, int]] = {}

    def after_final_scores(self, run: "Run", task: str, scores: Tensor, labels: Tensor) -> None:
        classes = torch.tensor(run.classes[task])
        right, total = self.counts.get(task, (0, 0))
        best, choices = scores[:, classes].double().max(1)
        # A method that rules out all of a task's classes has not chosen the first.
        is_right = (classes[choices] == labels) & (best > -torch.inf)
        self.counts[task] = right + int(is_right.sum()), total + len(labels)
        rights, totals = zip(*self.counts.values(), strict=True)
        shares = [right / total for right, total in self.counts.values()]
        self.value = 100 * (sum(rights) / sum(totals) if run.setup.is_split else fmean(shares))


class StateBytes(Measure):
    """The most held at the end of any task, beyond the plain model and its Adam state."""

    name = "state_bytes"
    value = 0

    def after_task(self, run: "Run") -> None:
        self.value = max(self.value, run.census.state_bytes)


class RowsForward(Measure):
    """Examples through the model or another network, in training."""

    name, direction = "rows_forward", "forward"
    count = 0

    def before_task(self, run: "Run") -> None:
        setattr(TRAFFIC, self.direction, self.count)

    def after_step(self, run: "Run") -> None:
        self.count = getattr(TRAFFIC, self.direction)

    def after_task(self, run: "Run") -> None:
        self.after_step(run)
        # Steps without any pass were taken on bare tensors, which cannot be counted.
        self.value = self.count or (None if run.strategy.tally.optimizer_steps else 0)


class RowsBackward(RowsForward):
    name, direction = "rows_backward", "backward"


MEASURES: list[type[Measure]] = [WordCounts, TaskAware, StateBytes, RowsForward, RowsBackward]
