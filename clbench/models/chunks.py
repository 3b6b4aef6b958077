"""Splitting a batch into chunks, and bounding the activations kept for the backward pass."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

_SMALLEST_CHUNK = 256


@dataclass(frozen=True)
class Limits:
    """Neither limit changes the gradient, beyond rounding."""

    chunk_tokens: int
    graph_bytes: int

    @classmethod
    def default(cls, device: torch.device) -> "Limits":
        return cls(4096, 2000 << 20) if device.type == "cpu" else cls(32768, 12 << 30)

    def smaller(self) -> "Limits | None":
        """What to try after running out of memory, or None when there is nothing left to try."""
        if self.chunk_tokens <= _SMALLEST_CHUNK:
            return None
        return Limits(self.chunk_tokens // 4, 0)


def chunk_lengths(lengths: list[int], tokens: int) -> list[list[int]]:
    """Consecutive groups of sequences with at most `tokens` tokens each, or a single sequence."""
    chunks: list[list[int]] = []
    room = 0
    for length in lengths:
        if length > room:
            chunks.append([])
            room = tokens
        chunks[-1].append(length)
        room -= length
    return chunks


class GraphBudget:
    """Keeps chunks' graphs while they fit. Later chunks are computed again in the backward pass."""

    def __init__(self, limits: Limits, bytes_per_token: int) -> None:
        self._tokens_left = limits.graph_bytes // bytes_per_token

    def call(self, tokens: int, encode: Callable[..., Tensor], *arguments: Any) -> Tensor:
        if not torch.is_grad_enabled():
            return encode(*arguments)
        if tokens <= self._tokens_left:
            self._tokens_left -= tokens
            return encode(*arguments)
        return checkpoint(encode, *arguments, use_reentrant=False, preserve_rng_state=False)
