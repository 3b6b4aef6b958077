"""Measures: each watches a run, and adds one value to its record and, if it is a number, to the export."""

import re
from collections import Counter
from typing import Any, ClassVar

from clbench.training.data import Data
from clbench.training.meta import MetaStrategy
from clbench.training.strategy import Strategy


class Measure:
    """Its attributes are saved with the run's checkpoints, so they must be plain values."""

    # Its key in the record's outcome.
    name: ClassVar[str]
    value: Any = None

    def after_step(self, strategy: Strategy, data: Data) -> None:
        pass

    def after_task(self, strategy: Strategy, data: Data) -> None:
        pass


class WordCounts(Measure):
    """By episode: how many distinct words occur once in memory, twice, and so on. The words are not kept."""

    name = "unigrams"
    episodes = (50, 150, 250)

    def __init__(self) -> None:
        self.value = {}

    def after_step(self, strategy: Strategy, data: Data) -> None:
        episode = strategy.clock.train_iterations
        if episode in self.episodes and isinstance(strategy, MetaStrategy) and strategy.memory.per_class:
            stored = strategy.memory.peek()
            places = data.index.find(stored[0]) if stored else []
            text = " ".join(data.train_texts[task][row] for task, row in places)
            words = Counter(re.findall(r"\w+", text.lower()))
            self.value[episode] = dict(sorted(Counter(words.values()).items()))


MEASURES: list[type[Measure]] = [WordCounts]
