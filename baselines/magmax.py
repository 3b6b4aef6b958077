from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor
from torch.func import functional_call

from clbench import context
from clbench.baselines.seq_lora import SeqLora


class MagMax(SeqLora):
    """MagMax (Marczak et al., 2024): it predicts with each weight's largest change at any task's end."""

    name = "magmax"
    label = "MagMax"
    resumable = True
    needs_boundaries = True

    scale: Annotated[float, Field(gt=0)] = 0.5

    def make_state(self) -> None:
        # For each earlier task, the adapter's two factors in each layer.
        self.earlier: list[dict[str, list[Tensor]]] = []

    def before_training_exp(self) -> None:
        if context(self).task.position:
            self.earlier.append({name: _factors(layer) for name, layer in self.adapted_layers().items()})

    def predict(self, x: Tensor) -> Tensor:
        weights = {}
        for name, layer in self.adapted_layers().items():
            factors = [*(task[name] for task in self.earlier), _factors(layer)]
            changes = layer.scaling["0"] * torch.stack([up @ down for down, up in factors])
            merged = changes.gather(0, changes.abs().argmax(0, keepdim=True))[0]
            # The adapter stays on, and adds its own change again.
            change = self.scale * merged - changes[-1]
            base = layer.base_layer.weight
            weights[f"{name}.base_layer.weight"] = base + (change.T if layer.fan_in_fan_out else change)
        return functional_call(self.model, weights, (x,))


def _factors(layer: Any) -> list[Tensor]:
    return [side["0"].weight.detach().clone() for side in (layer.lora_A, layer.lora_B)]
