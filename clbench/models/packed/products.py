"""The linear layers of a transformer block: PyTorch's own products, and oneDNN's faster ones for x86."""

import inspect
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

Affine = tuple[Tensor, Tensor]
# PyTorch's `approximate`.
GeluForm = Literal["none", "tanh"]

_SLOPE, _CUBIC = 1.5957691216057308, 0.044715 * 1.5957691216057308
_CACHED_VALUES = 1 << 15
# With fewer rows, columns or terms than this, oneDNN spends more on arranging the weights than it saves.
_SHORTEST_SIDE = 32


class Products:
    # Callers fill their rows up to a multiple of this.
    row_multiple = 1
    # How many tensors of the feed-forward width a layer keeps for the backward pass.
    expanded_kept = 2

    def linear(self, values: Tensor, layer: Affine, residual: Tensor | None = None) -> Tensor:
        result = functional.linear(values, *layer)
        if residual is None:
            return result
        # In place, unless autocast made the result less precise than the residual stream.
        return result.add_(residual) if result.dtype == residual.dtype else result + residual

    def feed_forward(self, tokens: Tensor, expand: Affine, contract: Affine, form: GeluForm) -> Tensor:
        """With the residual added."""
        return self.linear(functional.gelu(self.linear(tokens, expand), approximate=form), contract, tokens)


class OneDnnProducts(Products):
    """Adds the bias, the residual and GELU inside the product."""

    # oneDNN compiles a kernel for each shape, and keeps a thousand.
    row_multiple = 64
    expanded_kept = 1

    def linear(self, values: Tensor, layer: Affine, residual: Tensor | None = None) -> Tensor:
        return _Linear.apply(values, *layer, residual, None)

    def feed_forward(self, tokens: Tensor, expand: Affine, contract: Affine, form: GeluForm) -> Tensor:
        if torch.is_grad_enabled():
            return _Linear.apply(self.linear(tokens, expand), *contract, tokens, form)
        expanded = torch.ops.mkldnn._linear_pointwise(tokens, *expand, "gelu", [], form)
        return _product(expanded, *contract, tokens)


def fastest_products(dtype: torch.dtype) -> Products:
    """On this CPU."""
    is_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    has_onednn = is_x86 and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    return OneDnnProducts() if has_onednn and dtype == torch.float32 else Products()


class FastestLinears(TorchFunctionMode):
    """While it is active, any model's large linear layers take this CPU's fastest products."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is functional.linear and len(args) == 3:
            values, weight, bias = args
        # As GPT-2 writes a layer.
        elif function is torch.addmm and not kwargs and args[0].shape == args[2].shape[1:]:
            bias, values, weight = args[0], args[1], args[2].T
        else:
            return function(*args, **(kwargs or {}))
        rows = values.flatten(0, -2)
        if not rows.is_cpu or min(len(rows), *weight.shape) < _SHORTEST_SIDE:
            return function(*args)
        return fastest_products(rows.dtype).linear(rows, (weight, bias)).unflatten(0, values.shape[:-1])


class _Linear(torch.autograd.Function):
    """Gives oneDNN's product a backward pass. With a `form`, the values first go through GELU.

    GELU's output is computed again in the backward pass: it is a quarter of a layer's activations.
    """

    @staticmethod
    def forward(
        values: Tensor, weight: Tensor, bias: Tensor, residual: Tensor | None, form: GeluForm | None
    ) -> Tensor:
        return _product(_gelu(values, form) if form else values, weight, bias, residual)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs[:2])
        ctx.form = inputs[4]

    @staticmethod
    def backward(ctx: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        (values, weight), gradient = ctx.saved_tensors, outer[0].contiguous()
        of_values, of_weight, of_bias, of_residual, _ = ctx.needs_input_grad
        inner = _backward_to_values(gradient, weight, values, ctx.form) if of_values else None
        return (
            inner,
            _backward_to_weight(gradient, _gelu(values, ctx.form) if ctx.form else values)
            if of_weight
            else None,
            gradient.sum(0) if of_bias else None,
            gradient if of_residual else None,
            None,
        )


# torch would read this signature anew at every call.
_Linear.forward.__signature__ = inspect.signature(_Linear.forward)  # type: ignore[attr-defined]


def _backward_to_values(gradient: Tensor, weight: Tensor, values: Tensor, form: GeluForm | None) -> Tensor:
    if torch.is_grad_enabled():
        # A second derivative may follow, which only PyTorch's own operations have.
        inner = gradient @ weight
        return torch.ops.aten.gelu_backward(inner, values, approximate=form) if form else inner
    inner = _product(gradient, weight.T)
    return torch.ops.aten.gelu_backward(inner, values, approximate=form, grad_input=inner) if form else inner


def _backward_to_weight(gradient: Tensor, values: Tensor) -> Tensor:
    if torch.is_grad_enabled():
        return gradient.T @ values
    # oneDNN copies a transposed left factor, so that is the narrower one.
    if gradient.shape[1] <= values.shape[1]:
        return _product(gradient.T, values.T)
    return _product(values.T, gradient.T).T


def _product(
    values: Tensor, weight: Tensor, bias: Tensor | None = None, residual: Tensor | None = None
) -> Tensor:
    fused = torch.ops.mkldnn._linear_pointwise
    if residual is None:
        return fused.default(values, weight, bias, "none", [], "")
    return fused.binary(values, residual, weight, bias, "add")


def _gelu(values: Tensor, form: GeluForm) -> Tensor:
    if form == "none" or torch.is_grad_enabled():
        return functional.gelu(values, approximate=form)
    # 1 + tanh(u) = 2 sigmoid(2u), and PyTorch's CPU sigmoid is several times faster than its tanh.
    result, slope = torch.empty_like(values), values.new_tensor(_SLOPE)
    for part, out in zip(
        values.view(-1).split(_CACHED_VALUES), result.view(-1).split(_CACHED_VALUES), strict=True
    ):
        torch.addcmul(slope, part, part, value=_CUBIC, out=out).mul_(part).sigmoid_().mul_(part)
    return result
