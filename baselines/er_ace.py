import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from clbench import MemorySize, Strategy


class ErAce(Strategy):
    """ER with asymmetric cross-entropy (Caccia et al., 2022): new examples compete only with each other."""

    name = "er-ace"
    label = "ER-ACE"
    resumable = True

    memory_size: MemorySize = "auto"

    def make_state(self) -> None:
        self.seen = torch.zeros(self.classes, dtype=torch.bool, device=self.device)

    def criterion(self) -> Tensor:
        present = torch.zeros_like(self.seen).index_fill_(0, self.mb_y, True)
        self.seen |= present
        loss = cross_entropy(self.mb_output.masked_fill(~present, -torch.inf), self.mb_y)
        if self.memory:
            x, y = self.memory.sample(self.settings.batch_size, replace=False)
            loss = loss + cross_entropy(self.model(x).masked_fill(~self.seen, -torch.inf), y)
        return loss

    def after_stream_batch(self, x: Tensor, y: Tensor) -> None:
        self.memory.add(x, y)
