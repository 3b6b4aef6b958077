"""Plain LoRA adapters from `peft`, as part of their layers' weights: (W + sBA)x = Wx + sB(Ax)."""

from typing import Any

from torch import nn

from clbench.models.packed.products import Affine
from clbench.models.structure import is_as_shipped

# By name, since importing peft takes seconds.
_LORA_LAYER = ("peft.tuners.lora.layer", "Linear")
_LORA_MODEL = ("peft.tuners.lora.model", "LoraModel")
_WRAPPERS = [("peft.peft_model", name) for name in ("PeftModel", "PeftModelForFeatureExtraction")]


def without_lora(module: Any) -> Any:
    """The module that `peft` has wrapped, if `affine` accounts for all that it adds. Otherwise the same."""
    if (kind := _kind(module)) == _LORA_LAYER:
        return module.base_layer if _is_plain(module) else module
    if kind in _WRAPPERS and _kind(module.base_model) == _LORA_MODEL and is_as_shipped(module):
        return without_lora(module.base_model)
    return module.model if kind == _LORA_MODEL and is_as_shipped(module) else module


def affine(module: Any) -> Affine:
    if _kind(module) != _LORA_LAYER:
        return module.weight, module.bias
    weight = module.base_layer.weight
    for name in _active(module):
        weight = weight.add(
            module.lora_B[name].weight @ module.lora_A[name].weight, alpha=module.scaling[name]
        )
    return weight, module.base_layer.bias


def _kind(module: nn.Module) -> tuple[str, str]:
    return type(module).__module__, type(module).__name__


def _active(layer: Any) -> list[str]:
    return [name for name in layer.active_adapters if name in layer.lora_A]


def _is_plain(layer: Any) -> bool:
    """DoRA and its kin are variants."""
    if layer.merged or layer.disable_adapters or layer.lora_variant or not is_as_shipped(layer):
        return False
    return all(
        _is_exactly(layer.lora_dropout[name], nn.Identity)
        and type(layer.scaling[name]) in (int, float)
        and all(
            _is_exactly(part, nn.Linear) and part.bias is None
            for part in (layer.lora_A[name], layer.lora_B[name])
        )
        for name in _active(layer)
    )


def _is_exactly(module: nn.Module, kind: type) -> bool:
    return type(module) is kind and is_as_shipped(module)
