from typing import Any

from avalanche.core import SupervisedPlugin

from clbench import MemorySize, StoreStream, Strategy


class Er(Strategy):
    """Experience replay (Chaudhry et al., 2019): every batch is joined by one from a small memory."""

    name = "er"
    label = "ER"

    memory_size: MemorySize = "auto"

    def make_plugins(self) -> list[SupervisedPlugin]:
        return [JoinMemoryBatch(), StoreStream()]


class JoinMemoryBatch(SupervisedPlugin):
    def before_training_iteration(self, strategy: Strategy, **kwargs: Any) -> None:
        if len(strategy.memory):
            x, y = strategy.memory.sample(strategy.settings.batch_size, replace=False)
            strategy.extend_batch(x, y)
