from torch import Tensor

from clbench import MemorySize, Strategy


class Er(Strategy):
    """Experience replay (Chaudhry et al., 2019): every batch is joined by one from a small memory."""

    name = "er"
    label = "ER"
    resumable = True

    memory_size: MemorySize = "auto"

    def before_training_iteration(self) -> None:
        if self.memory:
            x, y = self.memory.sample(self.settings.batch_size, replace=False)
            self.extend_batch(x, y)

    def after_stream_batch(self, x: Tensor, y: Tensor) -> None:
        self.memory.add(x, y)
