"""The layers that a sentence-transformers model has after its pooling."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn

from clbench.models.sentence_models import sentence_model
from clbench.models.weights import read_description
from clbench.support.errors import InputError


class _UnitLength(nn.Module):
    def forward(self, vectors: torch.Tensor) -> torch.Tensor:
        return nn.functional.normalize(vectors)


def dense_layers(folder: Path) -> nn.Sequential | None:
    layers = [
        one for path in sentence_model(folder).layers for one in (_dense(path) if path else [_UnitLength()])
    ]
    return nn.Sequential(*layers) if layers else None


def _dense(folder: Path) -> list[nn.Module]:
    config = read_description(folder / "config.json")
    home, _, activation = config.get("activation_function", "torch.nn.Tanh").rpartition(".")
    if not home.startswith("torch.nn") or config.get("use_residual"):
        raise InputError(
            f"the encoder's {folder.name} is more than a linear layer and one of torch's activations"
        )
    safe, pickled = folder / "model.safetensors", folder / "pytorch_model.bin"
    if not (config and (safe.is_file() or pickled.is_file())):
        raise InputError(f"the encoder's {folder.name} lacks its config.json or its weights")
    weights = load_file(safe) if safe.is_file() else torch.load(pickled, "cpu", weights_only=True)
    linear = nn.Linear(config["in_features"], config["out_features"], config.get("bias", True))
    linear.load_state_dict({name.removeprefix("linear."): values for name, values in weights.items()})
    return [linear, getattr(nn, activation)()]
