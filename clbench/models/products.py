"""A linear layer through the fastest matrix product that the CPU has."""

import torch
from torch import Tensor
from torch.nn import functional

_HAS_ONEDNN = torch.backends.cpu.get_cpu_capability().startswith("AVX") and hasattr(
    torch.ops.mkldnn, "_linear_pointwise"
)
# Narrower layers gain nothing.
_WIDE = 512


def linear(values: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """oneDNN beats PyTorch's default on wide layers, but has no backward pass."""
    is_plain = values.device.type == "cpu" and not (
        torch.is_grad_enabled() or torch.is_autocast_enabled("cpu")
    )
    if _HAS_ONEDNN and is_plain and min(weight.shape) >= _WIDE:
        return torch.ops.mkldnn._linear_pointwise(values, weight, bias, "none", [], "")
    return functional.linear(values, weight, bias)
