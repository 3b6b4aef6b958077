from typing import Annotated, Any

from pydantic import Field
from torch import nn

from clbench import Strategy
from clbench.baselines.lora import lora_config, with_lora


class SeqLora(Strategy):
    """One LoRA adapter (Hu et al., 2022), trained on each task in turn."""

    name = "seq-lora"
    label = "SeqLoRA"
    resumable = True
    needs_fine_tuning = True
    lr = 1e-3

    rank: Annotated[int, Field(ge=1)] = 8

    def build_model(self, model: Any) -> nn.Module:
        model.encoder.transformer = with_lora(model.encoder.transformer, self.adapter_config())
        return model

    def adapter_config(self) -> Any:
        return lora_config(self.rank, alpha=4 * self.rank)

    def adapted_layers(self) -> dict[str, Any]:
        """By their names in the model. Each has `lora_A` and `lora_B`, which hold its adapters in order."""
        return {name: layer for name, layer in self.model.named_modules() if "lora_A" in layer._modules}
