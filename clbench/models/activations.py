"""The second half of a feed-forward block, which keeps less for the backward pass than autograd would."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from clbench.models.products import linear

# Hugging Face's names for GELU, and PyTorch's `approximate` for each.
GELU_FORMS = {"gelu": "none", "gelu_new": "tanh", "gelu_pytorch_tanh": "tanh"}
_SLOPE, _CUBIC = 1.5957691216057308, 0.044715 * 1.5957691216057308
_CACHED_VALUES = 1 << 15


def gelu(values: Tensor, form: str) -> Tensor:
    """GELU without a graph."""
    if form == "none" or values.device.type != "cpu" or values.dtype != torch.float32:
        return functional.gelu(values, approximate=form)
    # 1 + tanh(u) = 2 sigmoid(2u), and PyTorch's CPU sigmoid is several times faster than its tanh.
    result = torch.empty_like(values)
    slope = values.new_tensor(_SLOPE)
    for part, out in zip(
        values.view(-1).split(_CACHED_VALUES), result.view(-1).split(_CACHED_VALUES), strict=True
    ):
        torch.addcmul(slope, part, part, value=_CUBIC, out=out).mul_(part).sigmoid_().mul_(part)
    return result


class _GeluLinear(torch.autograd.Function):
    """Recomputes GELU's output in the backward pass: it is a quarter of a layer's activations."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, weight: Tensor, bias: Tensor, form: str) -> Tensor:
        ctx.save_for_backward(values, weight)
        ctx.form = form
        return linear(gelu(values, form), weight, bias)

    @staticmethod
    def backward(ctx: Any, *outer: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        (values, weight), (gradient,) = ctx.saved_tensors, outer
        inner = torch.ops.aten.gelu_backward(gradient @ weight, values, approximate=ctx.form)
        return inner, gradient.T @ gelu(values, ctx.form), gradient.sum(0), None


def gelu_linear(values: Tensor, weight: Tensor, bias: Tensor, form: str) -> Tensor:
    if form == "tanh" and values.device.type == "cpu" and values.dtype == torch.float32:
        return _GeluLinear.apply(values, weight, bias, form)
    return linear(functional.gelu(values, approximate=form), weight, bias)
