"""Any Hugging Face encoder, through its own forward pass on length-sorted chunks."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

from clbench.models.chunks import GraphBudget, Limits, chunk_lengths
from clbench.models.tokens import PADDING, longest_first, to_device

# Small chunks of similar length waste little on padding; a GPU prefers large ones anyway.
_CPU_CHUNK_TOKENS = 512


class GenericEncoder(nn.Module):
    """Maps rows of token ids to the pooler's output, the first token or the mean token."""

    def __init__(self, transformer: Any, mean_pooled: bool) -> None:
        super().__init__()
        self.transformer = transformer
        self.mean_pooled = mean_pooled
        self.limits = Limits.default(torch.device("cpu"))
        self.width: int = transformer.config.hidden_size
        self._bytes_per_token = 4 * 20 * self.width * transformer.config.num_hidden_layers

    def forward(self, rows: Tensor) -> Tensor:
        rows, lengths, unsort = longest_first(rows)
        # Gathered now: a chunk that is recomputed later must not see other weights than this pass did.
        weights = dict(self.transformer.named_parameters())
        device = next(iter(weights.values())).device
        tokens = self.limits.chunk_tokens
        budget = GraphBudget(self.limits, self._bytes_per_token)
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
        if self.mean_pooled:
            return (output.last_hidden_state * real[..., None]).sum(1) / real.sum(1, keepdim=True)
        pooled = getattr(output, "pooler_output", None)
        return output.last_hidden_state[:, 0] if pooled is None else pooled


def _trimmed(rows: Tensor) -> Tensor:
    """Up to the last token of any row. Padding may also stand before that, where a method dropped a token."""
    return rows[:, : int((rows != PADDING).any(0).nonzero().max()) + 1]
