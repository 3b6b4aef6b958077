"""Counting matrix arithmetic at torch's operators, whichever code calls them.

torch's own FlopCounterMode sends every operator through Python, which would double a run's time, and it
misses in-place products and the CPU's attention. Here only the counted operators take that detour.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from clbench.models.tokens import on_host

# From an operator's arguments to its floating-point operations. A multiplication and an addition are two.
Formula = Callable[..., float]


def _product(left: Tensor, right: Tensor, *_: Any) -> int:
    values = left._nnz() if left.layout != torch.strided else left.numel()
    return 2 * values * (right.shape[-1] if right.ndim > 1 else 1)


def _added_product(added: Tensor, *factors: Any) -> int:
    return _product(*factors)


def _linear(values: Tensor, *rest: Any) -> int:
    """oneDNN's product. With a residual, that comes before the weight."""
    weight = rest[1] if len(rest) == 4 else rest[0]
    return 2 * values.numel() * len(weight)


def _attention(query: Tensor, key: Tensor, value: Tensor, *_: Any) -> int:
    return 2 * query.shape[:-1].numel() * key.shape[-2] * (query.shape[-1] + value.shape[-1])


def _packed_attention(query: Tensor, bounds: Tensor) -> int:
    return 4 * query.shape[1:].numel() * int(on_host(bounds).long().diff().square().sum())


def _convolution(outputs: Tensor, weight: Tensor) -> int:
    return 2 * outputs.numel() * weight.shape[1:].numel()


def _recurrence(values: Tensor, input_weight: Tensor, hidden_weight: Tensor, *_: Any) -> int:
    return 2 * values.shape[:-1].numel() * (input_weight.numel() + hidden_weight.numel())


def _factoring(cubes: float) -> Formula:
    """A factorisation, at the textbook's multiple of n^3."""
    return lambda matrix, *_: cubes * matrix.numel() * min(matrix.shape[-2:])


def _substitution(matrix: Tensor, sides: Tensor) -> int:
    return sides.numel() * matrix.shape[-1]


_FORMULAS: dict[str, Formula] = {
    "mm bmm mv dot _int_mm": _product,
    "addmm addmm_ _addmm_activation baddbmm baddbmm_ addbmm addbmm_ addmv addmv_": _added_product,
    "_cdist_forward": lambda left, right, *_: 2 * left.numel() * right.shape[-2],
    "_scaled_dot_product_flash_attention_for_cpu _scaled_dot_product_flash_attention "
    "_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention": _attention,
    "_scaled_dot_product_flash_attention_for_cpu_backward _scaled_dot_product_flash_attention_backward "
    "_scaled_dot_product_efficient_attention_backward _scaled_dot_product_cudnn_attention_backward": (
        lambda gradient, *given: 2 * _attention(*given)
    ),
    "_flash_attention_forward": lambda *given: _packed_attention(given[0], given[3]),
    "_flash_attention_backward": lambda *given: 2 * _packed_attention(given[1], given[6]),
    "convolution_backward": lambda *given: (
        sum(given[10][:2]) * _convolution(given[1] if given[7] else given[0], given[2])
    ),
    "mkldnn_rnn_layer": _recurrence,
    "mkldnn_rnn_layer_backward": lambda *given: 2 * _recurrence(*given),
    "linalg_cholesky_ex": _factoring(1 / 3),
    "linalg_lu_factor_ex cholesky_inverse": _factoring(2 / 3),
    "linalg_inv_ex linalg_qr linalg_lstsq": _factoring(2),
    "_linalg_eigh": _factoring(9),
    "_linalg_svd": _factoring(22),
    "linalg_solve_triangular": _substitution,
    "cholesky_solve": lambda sides, matrix, *_: 2 * _substitution(matrix, sides),
    "linalg_lu_solve": lambda matrix, _, sides: 2 * _substitution(matrix, sides),
    "_linalg_solve_ex": lambda matrix, sides: _factoring(2 / 3)(matrix) + 2 * _substitution(matrix, sides),
}
# Each call passes this key once, after autograd, autocast and vmap have had their turn.
_KEY = torch._C.DispatchKey.BackendSelect
_LATER_KEYS = torch._C._dispatch_keyset_full_after(_KEY)


class _Counter:
    def __init__(self) -> None:
        self.total, self._is_inside = 0, False
        self._libraries = {name: torch.library.Library(name, "IMPL") for name in ("aten", "mkldnn")}
        for names, formula in _FORMULAS.items():
            for name in names.split():
                self._watch(getattr(torch.ops.aten, name), formula)
        self._watch(torch.ops.aten.convolution, None)
        if hasattr(torch.ops.mkldnn, "_linear_pointwise"):
            self._watch(torch.ops.mkldnn._linear_pointwise, _linear)

    def _watch(self, operator: Any, formula: Formula | None) -> None:
        for overload in (getattr(operator, name) for name in operator.overloads()):
            kernel = self._counting(overload._handle.redispatch_boxed, formula)
            self._libraries[overload.namespace].impl(overload, kernel, _KEY.name, with_keyset=True)

    def _counting(self, call: Callable[..., Any], formula: Formula | None) -> Callable[..., Any]:
        def kernel(keys: Any, *given: Any, **options: Any) -> Any:
            # One operator may be built on another.
            was_inside, self._is_inside = self._is_inside, True
            try:
                result = call(keys & _LATER_KEYS, *given, **options)
            finally:
                self._is_inside = was_inside
            if not was_inside:
                self.total += round(formula(*given) if formula else _convolved(result, *given))
            return result

        return kernel


def _convolved(result: Tensor, *given: Any) -> int:
    """The one count that needs the result's shape. A transposed convolution is counted by its input."""
    return _convolution(given[0] if given[6] else result, given[1])


_counter = cache(_Counter)


def flops_so_far() -> int:
    """In this process, since the first call."""
    return _counter().total
