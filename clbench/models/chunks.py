"""Splitting a batch into chunks, and bounding the activations kept for the backward pass."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint
from torch.utils.weak import WeakIdKeyDictionary

_SMALLEST_CHUNK = 256
# CUDA's context, and a base-sized encoder with its gradients and Adam state.
_GPU_OVERHEAD = 2 << 30
# Of that encoder's graph in fp32.
_BYTES_A_TOKEN = 600 << 10


@dataclass(frozen=True)
class Limits:
    """Neither limit changes the gradient, beyond rounding."""

    chunk_tokens: int
    graph_bytes: int

    @classmethod
    def default(cls, device: torch.device) -> "Limits":
        return cls(4096, 1750 << 20) if device.type == "cpu" else cls(32768, 12 << 30)

    @classmethod
    def within(cls, gpu_bytes: int) -> "Limits":
        """Half of the room is for kept graphs, and half for the chunk that is being computed."""
        most = cls.default(torch.device("cuda"))
        # In whole gigabytes, so that a little more or less free memory changes no rounding.
        graph_bytes = min(max(gpu_bytes - _GPU_OVERHEAD, 0) >> 31 << 30, most.graph_bytes)
        return cls(max(graph_bytes // _BYTES_A_TOKEN, 4 * _SMALLEST_CHUNK), graph_bytes)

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


# For each graph that is kept: a tensor that lives as long as its activations do, and their bytes.
_kept_graphs = WeakIdKeyDictionary()


@dataclass(frozen=True)
class GraphBudget:
    """Keeps chunks' graphs while they fit. Later chunks are computed again in the backward pass.

    Graphs of earlier passes count until they are freed, since a method may make several passes in a step.
    """

    limits: Limits
    bytes_per_token: int

    def call(self, tokens: int, encode: Callable[..., Tensor], *arguments: Any) -> Tensor:
        if not torch.is_grad_enabled():
            return encode(*arguments)
        needed = tokens * self.bytes_per_token
        if needed + sum(_kept_graphs.values()) > self.limits.graph_bytes:
            return checkpoint(encode, *arguments, use_reentrant=False, preserve_rng_state=False)
        # The product saves this factor for its backward pass, and drops it with the rest.
        one = torch.ones(())
        _kept_graphs[one] = needed
        return encode(*arguments) * one
