"""Rows of token ids as embedded chunks, each made just before its use, so that it is still in the cache."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from clbench.models.packed.attention import Packing
from clbench.models.packed.products import Affine
from clbench.models.tokens import PADDING, to_device


class Embedded(NamedTuple):
    tokens: Tensor
    # The first layer's queries, keys and values, where they come with the tokens.
    qkv: Tensor | None = None


def embed(transformer: Any, rows: Tensor, packings: list[Packing]) -> Iterator[Embedded]:
    tables = transformer.embeddings
    ids, places = (to_device(index, transformer.device) for index in _ids_and_places(rows, packings))
    sizes, positions = _sizes(packings), _positions(tables, rows.shape[1])
    widen = getattr(transformer.encoder, "embedding_hidden_mapping_in", None)
    # With a graph, one look-up for all chunks: the table's dense gradient is then built once.
    by_chunk = (
        tables.word_embeddings(ids).split(sizes)
        if torch.is_grad_enabled()
        else map(tables.word_embeddings, ids.split(sizes))
    )
    for words, place in zip(by_chunk, places.split(sizes), strict=True):
        tokens = tables.LayerNorm(positions.index_select(0, place).add_(words))
        yield Embedded(widen(tokens) if widen else tokens)


def embed_with_qkv(tables: Any, rows: Tensor, packings: list[Packing], qkv: Affine) -> Iterator[Embedded]:
    """For BERT on a CPU, without a graph: projects each distinct word and position once, not each token.

    A token is scale * (word + position) * gain + shift, with both centred and `scale` from the layer norm.
    Its projection is therefore a weighted sum of three rows: the word's, the position's and a constant.
    """
    ids, places = _ids_and_places(rows, packings)
    used = torch.zeros(tables.word_embeddings.num_embeddings, dtype=torch.bool)
    used[ids] = True
    words = tables.word_embeddings(used.nonzero()[:, 0])
    parts = torch.cat([words, _positions(tables, int(places.max()) + 1)])
    parts -= parts.mean(1, keepdim=True)
    pairs = torch.stack([used.cumsum(0)[ids] - 1, places + len(words)], 1)
    norm, (weight, bias) = tables.LayerNorm, qkv
    projected = parts.new_empty(len(parts) + 1, len(weight))
    torch.mm(parts, (weight * norm.weight).T, out=projected[:-1])
    projected[-1] = torch.addmv(bias, weight, norm.bias)
    for pair in pairs.split(_sizes(packings)):
        sums = functional.embedding_bag(pair, parts, mode="sum")
        tokens, _, scale = torch.native_layer_norm(sums, sums.shape[1:], norm.weight, norm.bias, norm.eps)
        triples = functional.pad(pair, (0, 1), value=len(parts))
        shares = functional.pad(scale.expand(-1, 2), (0, 1), value=1.0)
        yield Embedded(
            tokens, functional.embedding_bag(triples, projected, mode="sum", per_sample_weights=shares)
        )


def _positions(tables: Any, count: int) -> Tensor:
    return tables.position_embeddings.weight[:count] + tables.token_type_embeddings.weight[0]


def _sizes(packings: list[Packing]) -> list[int]:
    return [packing.tokens + packing.filler for packing in packings]


def _ids_and_places(rows: Tensor, packings: list[Packing]) -> tuple[Tensor, Tensor]:
    """Of each packed token. A filler is word 0 at place 0."""
    real = rows != PADDING
    chunks = torch.stack([rows[real], real.nonzero()[:, 1]]).split([each.tokens for each in packings], 1)
    filled = [functional.pad(chunk, (0, each.filler)) for chunk, each in zip(chunks, packings, strict=True)]
    ids, places = torch.cat(filled, 1)
    return ids, places
