from typing import Annotated

from pydantic import Field

from clbench.baselines.inc_lora import IncLora


class NLora(IncLora):
    """N-LoRA (Yang et al., 2025): a new adapter for each task, under an L1 penalty."""

    name = "n-lora"
    label = "N-LoRA"
    resumable = True

    sparsity: Annotated[float, Field(ge=0)] = 0.4

    def before_backward(self) -> None:
        for layer in self.adapted_layers().values():
            down, up = ([*side.values()][-1].weight for side in (layer.lora_A, layer.lora_B))
            # As in the authors' code, the product is AB, of rank by rank, and not the change of weights BA.
            # That takes square layers, so others go block by block.
            for block in up.split(down.shape[1]):
                self.loss += self.sparsity * (down[:, : len(block)] @ block).abs().sum()
