"""Self-attention over sequences packed end to end, with no padding."""

from itertools import accumulate, groupby

import torch
from torch import Tensor
from torch.nn import functional

from clbench.models.tokens import to_device


class Packing:
    """Where each sequence lies among the packed tokens. Lengths must not rise."""

    def __init__(self, lengths: list[int], device: torch.device) -> None:
        self.longest = lengths[0]
        self.groups = [(len(list(same)), length) for length, same in groupby(lengths)]
        self.bounds = to_device(torch.tensor([0, *accumulate(lengths)], dtype=torch.int32), device)
        self.starts = self.bounds[:-1]

    def split(self, tokens: Tensor) -> list[Tensor]:
        """One (sequences, length, ...) view for each length."""
        parts = tokens.split([count * length for count, length in self.groups])
        return [part.unflatten(0, group) for part, group in zip(parts, self.groups, strict=True)]

    def pad(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The tokens as (sequences, longest, ...), and a mask of those that are real."""
        index = self.starts[:, None] + torch.arange(self.longest, device=tokens.device)
        return tokens[index.clamp(max=len(tokens) - 1)], index < self.bounds[1:, None]


def attend(qkv: Tensor, packing: Packing) -> Tensor:
    """Maps (tokens, 3, heads, head width) to (tokens, heads * head width)."""
    if qkv.device.type == "cpu":
        return attend_by_length(qkv, packing)
    half = qkv.dtype in (torch.bfloat16, torch.float16)
    if qkv.is_cuda and half and qkv.shape[-1] % 8 == 0 and torch.cuda.get_device_capability()[0] >= 8:
        return attend_fused(qkv, packing)
    return attend_masked(qkv, packing)


def attend_by_length(qkv: Tensor, packing: Packing) -> Tensor:
    groups = [group.permute(2, 0, 3, 1, 4).unbind() for group in packing.split(qkv)]
    contexts = [functional.scaled_dot_product_attention(query, key, value) for query, key, value in groups]
    return torch.cat([context.transpose(1, 2).flatten(0, 1) for context in contexts]).flatten(1)


def attend_fused(qkv: Tensor, packing: Packing) -> Tensor:
    """Variable-length FlashAttention: half precision on Ampere and later."""
    from torch.nn.attention import varlen

    query, key, value = qkv.unbind(1)
    bounds, longest = packing.bounds, packing.longest
    context = varlen.varlen_attn(query, key, value, bounds, bounds, longest, longest)
    assert isinstance(context, Tensor)
    return context.flatten(1)


def attend_masked(qkv: Tensor, packing: Packing) -> Tensor:
    """One padded kernel: on a GPU that beats a launch for each length."""
    padded, real = packing.pad(qkv)
    query, key, value = padded.permute(2, 0, 3, 1, 4).unbind()
    context = functional.scaled_dot_product_attention(query, key, value, real[:, None, None, :])
    token = torch.arange(len(qkv), device=qkv.device, dtype=torch.int32)
    sequence = torch.bucketize(token, packing.bounds[1:], right=True)
    return context.transpose(1, 2)[sequence, token - packing.starts[sequence]].flatten(1)


def pool(probes: Tensor, tokens: Tensor, packing: Packing) -> Tensor:
    """For (sequences, heads, width) probes, each sequence's tokens weighted by softmax(probe . token)."""
    if tokens.device.type != "cpu":
        return pool_masked(probes, tokens, packing)
    if len(probes) <= 2 * len(packing.groups):
        return pool_jointly(probes, tokens, packing)
    by_length = zip(probes.split([count for count, _ in packing.groups]), packing.split(tokens), strict=True)
    return torch.cat([probe.bmm(group.mT).softmax(-1).bmm(group) for probe, group in by_length])


def pool_jointly(probes: Tensor, tokens: Tensor, packing: Packing) -> Tensor:
    """Every probe against every token. For few sequences, two large products beat two for each length."""
    token = torch.arange(len(tokens), dtype=torch.int32)
    foreign = (token < packing.starts[:, None]) | (token >= packing.bounds[1:, None])
    return (probes @ tokens.T).masked_fill(foreign[:, None], -torch.inf).softmax(-1) @ tokens


def pool_masked(probes: Tensor, tokens: Tensor, packing: Packing) -> Tensor:
    padded, real = packing.pad(tokens)
    return probes.bmm(padded.mT).masked_fill(~real[:, None, :], -torch.inf).softmax(-1).bmm(padded)
