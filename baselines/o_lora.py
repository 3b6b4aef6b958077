from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from clbench import context
from clbench.baselines.inc_lora import IncLora


class OLora(IncLora):
    """O-LoRA (Wang et al., 2023): a new adapter for each task, kept orthogonal to the fixed earlier ones."""

    name = "o-lora"
    label = "O-LoRA"
    resumable = True
    # The authors' prompt lists the task's labels. A head needs the task to the same end.
    uses_task_identity = True
    prompt_gives_task = True

    orthogonality: Annotated[float, Field(ge=0)] = 0.5

    def forward(self) -> Tensor:
        return self._within_the_task(super().forward())

    def predict(self, x: Tensor) -> Tensor:
        return self._within_the_task(self.model(x))

    def before_backward(self) -> None:
        for layer in self.adapted_layers().values():
            *earlier, new = (down.weight for down in layer.lora_A.values())
            if earlier:
                self.loss += self.orthogonality * (torch.cat(earlier) @ new.T).abs().sum()

    def _within_the_task(self, scores: Tensor) -> Tensor:
        if self.settings.answers_in == "words":
            return scores
        others = torch.ones(self.classes, dtype=torch.bool, device=self.device)
        others[context(self).task.classes] = False
        return scores.masked_fill(others, -torch.inf)
