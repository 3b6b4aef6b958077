"""A stream: which examples each task trains and is scored on, where its boundaries are, and when to score.

Examples are known by number. Each source's training examples are counted, then its test examples, then
those of the next source.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from clbench.data.corpus import Corpus, TaskTexts
from clbench.data.sampling import Rows
from clbench.records.settings import Settings
from clbench.support.errors import InputError

# "auto" predicts this many examples ahead, or fewer in a short stream, and scores about this many times.
_USUAL_DELAY, _LEAST_DELAY, _SCORINGS = 250, 25, 20


@dataclass(frozen=True)
class TaskExamples:
    name: str
    classes: tuple[int, ...]
    # Their numbers as 64-bit integers, which can be hashed.
    _train: bytes
    _test: bytes

    @property
    def train(self) -> Rows:
        return np.frombuffer(self._train, np.int64).copy()

    @property
    def test(self) -> Rows:
        return np.frombuffer(self._test, np.int64).copy()


@dataclass(frozen=True)
class Stream:
    # The tasks' names, as they come.
    order: tuple[str, ...]
    # In the benchmark's own order.
    examples: tuple[TaskExamples, ...] = ()
    # Whether a score is the accuracy over all examples, and not the mean over tasks.
    pools_scores: bool = False
    keeps_order: bool = False
    # The share of a task's examples that arrive during other tasks.
    blur: float = 0.0
    eval_every: int | None = None
    online_delay: int | None = None
    # Whether the other orders train on other examples.
    differs_by_order: bool = False

    @property
    def has_boundaries(self) -> bool:
        return not self.blur

    @property
    def has_timeline(self) -> bool:
        """Whether an example's place within a task means something, so that it may not be moved far."""
        return self.keeps_order or not self.has_boundaries

    @property
    def is_scored_throughout(self) -> bool:
        return bool(self.eval_every or self.online_delay)

    @property
    def sizes(self) -> dict[str, tuple[int, int]]:
        """Each task's examples trained on and scored."""
        return {task.name: (len(task.train), len(task.test)) for task in self.examples}


class Streams:
    """Those of one sample of a benchmark."""

    def __init__(self, corpus: Corpus, sample: list[TaskTexts]) -> None:
        self._corpus, self._sample = corpus, sample
        self._parts = [part for source in sample for part in (source.train, source.test) if part]

    @cached_property
    def labels(self) -> NDArray[np.int64]:
        """By number."""
        return np.concatenate([part.labels for part in self._parts])

    def of(self, order: int, settings: Settings) -> Stream:
        benchmark = self._corpus.benchmark
        names = benchmark.task_orders[order - 1]
        whole = names[0] if benchmark.split and benchmark.split.has_large_first_task else None
        places, examples = np.concatenate([part.rows for part in self._parts]), []
        for name, (train, test) in self._tasks(order).items():
            classes = tuple(np.unique(self.labels[np.concatenate([train, test])]).tolist())
            if settings.shots and name != whole:
                train = self._first_of_each(train, classes, settings.shots)
            if benchmark.keep_order:
                train = train[places[train].argsort()]
            examples.append(TaskExamples(name, classes, train.tobytes(), test.tobytes()))
        shares_classes = set.intersection(*(set(task.classes) for task in examples))
        length = sum(len(task.train) for task in examples)
        return Stream(
            names,
            tuple(examples),
            benchmark.split is not None,
            benchmark.keep_order,
            settings.blur,
            *_intervals(settings, length, is_usual=bool(settings.blur or shares_classes)),
            differs_by_order=bool(settings.shots and whole),
        )

    def _tasks(self, order: int) -> dict[str, tuple[Rows, Rows]]:
        tasks, start = {}, 0
        for source in self._sample:
            middle = start + len(source.train.labels) - source.held_out
            end = middle + len(source.scored.labels)
            tasks[source.name], start = (np.arange(start, middle), np.arange(middle, end)), end
        if (groups := self._corpus.class_groups(order)) is None:
            return tasks
        ((train, test),) = tasks.values()
        return {
            name: (train[np.isin(self.labels[train], classes)], test[np.isin(self.labels[test], classes)])
            for name, classes in groups.items()
        }

    def _first_of_each(self, train: Rows, classes: tuple[int, ...], shots: int) -> Rows:
        """A sample's order is random, so these are a random choice, and fewer shots are among more."""
        by_class = {label: train[self.labels[train] == label] for label in classes}
        if (fewest := min(map(len, by_class.values()))) < shots:
            label = min(classes, key=lambda label: len(by_class[label]))
            raise InputError(
                f"shots is {shots:,}, but a task has {fewest:,} training examples of the class "
                f"'{self._corpus.class_names[label]}'; lower shots, or raise train_size"
            )
        return np.sort(np.concatenate([numbers[:shots] for numbers in by_class.values()]))


def _intervals(settings: Settings, length: int, is_usual: bool) -> tuple[int | None, int | None]:
    """`eval_every` and `online_delay`, with "auto" resolved."""
    if settings.blur and settings.epochs > 1:
        raise InputError(
            "epochs are passes over a task, and a blurred stream has no tasks; leave one of them out"
        )
    block = min(_LEAST_DELAY * max(length // _SCORINGS // _LEAST_DELAY, 1), _USUAL_DELAY)
    usual = {"eval_every": min(block * -(-length // _SCORINGS // block), length), "online_delay": block}
    given = {key: getattr(settings, key) for key in usual}
    every, delay = (
        (usual[key] if is_usual else None) if value == "auto" else value for key, value in given.items()
    )
    if every and every > length:
        raise InputError(f"eval_every is {every:,}, but the stream has {length:,} examples")
    return every, delay
