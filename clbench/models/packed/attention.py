"""Self-attention over sequences packed end to end, with no padding."""

from itertools import accumulate, groupby, pairwise

import torch
from torch import Tensor
from torch.nn import functional

from clbench.models.chunks import chunk_lengths
from clbench.models.tokens import to_device

_POOLED_TOKENS = 768
# Below this mean length, a call for each length costs more than padding does.
_SHORT_TOKENS = 32


class Packing:
    """Where each sequence lies among the packed tokens. Lengths must not rise.

    Filler tokens follow the last sequence, up to a multiple. Nothing attends to them.
    """

    def __init__(self, lengths: list[int], device: torch.device, multiple: int = 1) -> None:
        self.lengths, self.longest, self.tokens = lengths, lengths[0], sum(lengths)
        self.filler = -self.tokens % multiple
        self.groups = [(len(list(same)), length) for length, same in groupby(lengths)]
        self.bounds = to_device(torch.tensor([0, *accumulate(lengths)], dtype=torch.int32), device)
        self.starts = self.bounds[:-1]

    def split(self, tokens: Tensor) -> list[Tensor]:
        """One (sequences, length, ...) view for each length."""
        parts = tokens.split([*(count * length for count, length in self.groups), self.filler])[:-1]
        return [part.unflatten(0, group) for part, group in zip(parts, self.groups, strict=True)]

    def pad(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The tokens as (sequences, longest, ...), and a mask of those that are real."""
        index = self.starts[:, None] + torch.arange(self.longest, device=tokens.device)
        return tokens[index.clamp(max=len(tokens) - 1)], index < self.bounds[1:, None]


def attend(qkv: Tensor, packing: Packing) -> Tensor:
    """Maps (tokens, 3, heads, head width) to (tokens, heads * head width)."""
    if qkv.device.type == "cpu":
        # Only with a graph: cached features keep their exact values.
        is_short = qkv.requires_grad and packing.tokens < _SHORT_TOKENS * len(packing.lengths)
        return (attend_in_buckets if is_short else attend_by_length)(qkv, packing)
    half = qkv.dtype in (torch.bfloat16, torch.float16)
    if qkv.is_cuda and half and qkv.shape[-1] % 8 == 0 and torch.cuda.get_device_capability()[0] >= 8:
        return attend_fused(qkv, packing)
    return attend_masked(qkv, packing)


def attend_by_length(qkv: Tensor, packing: Packing) -> Tensor:
    groups = [group.permute(2, 0, 3, 1, 4).unbind() for group in packing.split(qkv)]
    contexts = [functional.scaled_dot_product_attention(query, key, value) for query, key, value in groups]
    filler = contexts[0].new_zeros(packing.filler, *qkv.shape[2:])
    return torch.cat([*(context.transpose(1, 2).flatten(0, 1) for context in contexts), filler]).flatten(1)


def attend_in_buckets(qkv: Tensor, packing: Packing) -> Tensor:
    """One padded kernel for all sequences that are at least half as long as the first of them."""
    lengths, firsts = packing.lengths, [0]
    for number, length in enumerate(lengths):
        if 2 * length < lengths[firsts[-1]]:
            firsts.append(number)
    places, masks = [], []
    for first, end in pairwise([*firsts, len(lengths)]):
        place = packing.starts[first:end, None] + torch.arange(lengths[first])
        places.append(place.clamp(max=len(qkv) - 1).flatten())
        masks.append(place < packing.bounds[first + 1 : end + 1, None])
    buckets = qkv.index_select(0, torch.cat(places)).split([len(place) for place in places])
    padded = torch.cat(
        [
            _attend_padded(bucket.unflatten(0, real.shape), real).flatten(0, 1)
            for bucket, real in zip(buckets, masks, strict=True)
        ]
    )
    kept = torch.cat([real.flatten() for real in masks]).nonzero()[:, 0]
    # Nothing reads a filler, so any token's context will do.
    return padded.index_select(0, functional.pad(kept, (0, packing.filler))).flatten(1)


def attend_fused(qkv: Tensor, packing: Packing) -> Tensor:
    """Variable-length FlashAttention: half precision on Ampere and later.

    torch's `varlen_attn` would turn to cuDNN on an H100, which builds a graph for each total token count.
    """
    bounds, longest = packing.bounds, packing.longest
    # No dropout, not causal, and no mask for debugging.
    options = 0.0, False, False
    results = torch.ops.aten._flash_attention_forward(
        *qkv.unbind(1), bounds, bounds, longest, longest, *options
    )
    return results[0].flatten(1)


def attend_masked(qkv: Tensor, packing: Packing) -> Tensor:
    """One padded kernel: on a GPU that beats a launch for each length."""
    context = _attend_padded(*packing.pad(qkv))
    token = torch.arange(len(qkv), device=qkv.device, dtype=torch.int32)
    sequence = torch.bucketize(token, packing.bounds[1:], right=True)
    return context[sequence, token - packing.starts[sequence]].flatten(1)


def _attend_padded(qkv: Tensor, real: Tensor) -> Tensor:
    query, key, value = qkv.permute(2, 0, 3, 1, 4).unbind()
    return functional.scaled_dot_product_attention(query, key, value, real[:, None, None, :]).transpose(1, 2)


def pool(probes: Tensor, tokens: Tensor, packing: Packing) -> Tensor:
    """For (sequences, heads, width) probes, each sequence's tokens weighted by softmax(probe . token)."""
    return (pool_in_groups if tokens.is_cpu else pool_masked)(probes, tokens, packing)


def pool_in_groups(probes: Tensor, tokens: Tensor, packing: Packing) -> Tensor:
    """Every probe of a few sequences against all their tokens: two such products beat two for each length."""
    groups = chunk_lengths(packing.lengths, _POOLED_TOKENS)
    counts, sizes = list(map(len, groups)), list(map(sum, groups))
    sequences = torch.arange(len(probes))
    parts = zip(
        probes.split(counts),
        sequences[:, None, None].split(counts),
        tokens.split([*sizes, packing.filler])[:-1],
        sequences.repeat_interleave(packing.bounds.diff()).split(sizes),
        strict=True,
    )
    return torch.cat(
        [
            (probe @ group.T).masked_fill(owner != sequence, -torch.inf).softmax(-1) @ group
            for probe, sequence, group, owner in parts
        ]
    )


def pool_masked(probes: Tensor, tokens: Tensor, packing: Packing) -> Tensor:
    padded, real = packing.pad(tokens)
    return probes.bmm(padded.mT).masked_fill(~real[:, None, :], -torch.inf).softmax(-1).bmm(padded)
