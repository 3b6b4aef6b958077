"""Any Hugging Face encoder, through its own forward pass on length-sorted chunks."""

import sys
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

from clbench.models.chunks import GraphBudget, Limits, chunk_lengths
from clbench.models.structure import Blueprint, treats_examples_apart
from clbench.models.tokens import PADDING, longest_first, on_host, to_device
from clbench.support.errors import InputError

# Small chunks of similar length waste little on padding; a GPU prefers large ones anyway.
_CPU_CHUNK_TOKENS = 512


class GenericEncoder(nn.Module):
    """Maps rows of token ids to one vector each. "auto" pools by the pooler, or else the first token."""

    def __init__(self, transformer: Any, pooling: str, dense: nn.Sequential | None = None) -> None:
        """`dense` is applied to the pooled vectors."""
        super().__init__()
        if pooling == "pooler" and getattr(transformer, "pooler", None) is None:
            raise InputError("this encoder has no pretrained pooler; use --set pooling=first, last or mean")
        if pooling not in ("auto", "pooler") and hasattr(transformer, "pooler"):
            transformer.pooler = None
        self.transformer = transformer
        self.pooling = pooling
        self.limits = Limits.default(torch.device("cpu"))
        self.dense = dense
        self._token_width: int = transformer.config.hidden_size
        self.width: int = [
            self._token_width,
            *(one.out_features for one in dense or () if isinstance(one, nn.Linear)),
        ][-1]
        self._bytes_per_token = 4 * 20 * self._token_width * transformer.config.num_hidden_layers
        self._blueprint = Blueprint(transformer)

    def forward(self, rows: Tensor) -> Tensor:
        pooled = self._pooled(rows)
        return pooled if self.dense is None else self.dense(pooled)

    def _pooled(self, rows: Tensor) -> Tensor:
        # Gathered now: a chunk that is recomputed later must not see other weights than this pass did.
        weights = dict(self.transformer.named_parameters())
        device = next(iter(weights.values())).device
        if not treats_examples_apart(self.transformer):
            return self._encode(to_device(_trimmed(on_host(rows)), device), weights)
        rows, lengths, unsort = longest_first(rows)
        limits = self.limits
        if not self._blueprint.describes(self.transformer):
            # It may draw random numbers, or be switched before the backward pass, so nothing is recomputed.
            limits = replace(limits, graph_bytes=sys.maxsize)
        tokens, budget = limits.chunk_tokens, GraphBudget(limits, self._bytes_per_token)
        chunks = chunk_lengths(lengths, min(tokens, _CPU_CHUNK_TOKENS) if device.type == "cpu" else tokens)
        encoded = [
            budget.call(len(part) * chunk[0], self._encode, to_device(_trimmed(part), device), weights)
            for part, chunk in zip(rows.split([len(chunk) for chunk in chunks]), chunks, strict=True)
        ]
        return torch.cat(encoded)[to_device(unsort, device)]

    def _encode(self, rows: Tensor, weights: dict[str, Tensor]) -> Tensor:
        real = rows != PADDING
        inputs = {
            "input_ids": rows.masked_fill(~real, self.transformer.config.pad_token_id or 0).long(),
            "attention_mask": real.long(),
        }
        output = functional_call(self.transformer, weights, kwargs=inputs)
        # Prompt tuning puts tokens of its own in front.
        tokens = output.last_hidden_state[:, -rows.shape[1] :]
        if self.pooling == "mean":
            return (tokens * real[..., None]).sum(1) / real.sum(1, keepdim=True)
        if self.pooling == "last":
            return tokens[torch.arange(len(rows), device=rows.device), real.cumsum(1).argmax(1)]
        pooled = None if self.pooling == "first" else getattr(output, "pooler_output", None)
        return tokens[:, 0] if pooled is None else pooled


def _trimmed(rows: Tensor) -> Tensor:
    """Up to the last token of any row. Padding may also stand before that, where a method dropped a token."""
    return rows[:, : int((rows != PADDING).any(0).nonzero().max()) + 1]
