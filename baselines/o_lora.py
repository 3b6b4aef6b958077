from typing import Annotated, Any

import torch
from peft.tuners.lora import LoraLayer
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from clbench import Strategy, context
from clbench.baselines.lora import lora_config, with_lora


class OLora(Strategy):
    """O-LoRA (Wang et al., 2023): a new adapter for each task, kept orthogonal to the fixed earlier ones."""

    name = "o-lora"
    label = "O-LoRA"
    resumable = True
    needs_boundaries = True
    needs_fine_tuning = True
    # The authors' prompt lists the task's labels, in training and in testing alike.
    uses_task_identity = True
    lr = 1e-3

    rank: Annotated[int, Field(ge=1)] = 8
    orthogonality: Annotated[float, Field(ge=0)] = 0.5

    def build_model(self, model: Any) -> nn.Module:
        model.encoder.transformer = with_lora(model.encoder.transformer, self._config())
        return model

    def before_training_exp(self) -> None:
        self.grow_to(context(self).task.position + 1)

    def criterion(self) -> Tensor:
        loss = cross_entropy(self._within_the_task(self.mb_output), self.mb_y)
        for layer in self.model.modules():
            if isinstance(layer, LoraLayer) and len(layer.lora_A) > 1:
                *earlier, new = (down.get_parameter("weight") for down in layer.lora_A.values())
                loss = loss + self.orthogonality * (torch.cat([*earlier]) @ new.T).abs().sum()
        return loss

    def predict(self, x: Tensor) -> Tensor:
        return self._within_the_task(self.model(x))

    def _within_the_task(self, scores: Tensor) -> Tensor:
        others = torch.ones(self.classes, dtype=torch.bool, device=self.device)
        others[context(self).task.classes] = False
        return scores.masked_fill(others, -torch.inf)

    def grow_to(self, adapters: int) -> None:
        """All adapters stay active, and only the last trains."""
        lora, names = self.model.encoder.transformer, [str(number) for number in range(adapters)]
        for name in names[len(lora.peft_config) :]:
            lora.peft_config[name] = self._config()
            lora.inject_adapter(lora.model, name)
        lora.set_adapter(names)
        lora.set_requires_grad(names[:-1], False)

    def state_dict(self) -> dict[str, int]:
        return {"adapters": len(self.model.encoder.transformer.peft_config)}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.grow_to(state["adapters"])

    def _config(self) -> Any:
        return lora_config(self.rank, alpha=4 * self.rank)
