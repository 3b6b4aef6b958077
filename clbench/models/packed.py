"""BERT and ALBERT on packed tokens: Hugging Face's weights and results, without work on padding."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from clbench.models.activations import GELU_FORMS, gelu_linear
from clbench.models.attention import Packing, attend, pool
from clbench.models.chunks import GraphBudget, Limits, chunk_lengths
from clbench.models.products import linear
from clbench.models.tokens import PADDING, longest_first, to_device

Affine = tuple[Tensor, Tensor]


class Layer(NamedTuple):
    qkv: Affine
    mix: Affine
    mix_norm: Affine
    expand: Affine
    contract: Affine
    norm: Affine


def can_pack(config: Any) -> bool:
    return (
        config.model_type in ("bert", "albert")
        and config.hidden_act in GELU_FORMS
        and getattr(config, "position_embedding_type", "absolute") == "absolute"
        and getattr(config, "num_hidden_groups", 1) == getattr(config, "inner_group_num", 1) == 1
        and not getattr(config, "is_decoder", False)
    )


class PackedEncoder(nn.Module):
    """Maps rows of token ids to the pooler's output, the first token or the mean token."""

    def __init__(self, transformer: Any, mean_pooled: bool) -> None:
        super().__init__()
        self.transformer = transformer
        self.mean_pooled = mean_pooled
        self.limits = Limits.default(torch.device("cpu"))
        config = transformer.config
        self.width: int = config.hidden_size
        self._heads: int = config.num_attention_heads
        self._eps: float = config.layer_norm_eps
        self._gelu = GELU_FORMS[config.hidden_act]
        self._albert = config.model_type == "albert"
        kept = 9 * self.width + config.intermediate_size * (1 if self._gelu == "tanh" else 2)
        self._bytes_per_token = 4 * kept * max(config.num_hidden_layers - 1, 1)

    def forward(self, rows: Tensor) -> Tensor:
        rows, lengths, unsort = longest_first(rows)
        # Gathered now: a chunk that is recomputed later must not see other weights than this pass did.
        layers = self._layers()
        chunks = chunk_lengths(lengths, self.limits.chunk_tokens)
        embedded = self._embed(rows).split([sum(chunk) for chunk in chunks])
        budget = GraphBudget(self.limits, self._bytes_per_token)
        device = embedded[0].device
        encoded = torch.cat(
            [
                budget.call(len(tokens), self._encode, tokens, Packing(chunk, device), layers)
                for tokens, chunk in zip(embedded, chunks, strict=True)
            ]
        )
        pooler = self.transformer.pooler
        if pooler is not None and not self.mean_pooled:
            encoded = (pooler if self._albert else pooler.dense)(encoded).tanh()
        return encoded[to_device(unsort, device)]

    def _embed(self, rows: Tensor) -> Tensor:
        """One look-up for all chunks, so that the table's dense gradient is built once."""
        tables = self.transformer.embeddings
        device = tables.word_embeddings.weight.device
        real = rows != PADDING
        tokens = tables.word_embeddings(to_device(rows[real], device))
        positions = (
            tables.position_embeddings.weight[: rows.shape[1]] + tables.token_type_embeddings.weight[0]
        )
        tokens = tables.LayerNorm(tokens + positions.index_select(0, to_device(real.nonzero()[:, 1], device)))
        return self.transformer.encoder.embedding_hidden_mapping_in(tokens) if self._albert else tokens

    def _layers(self) -> list[Layer]:
        if self._albert:
            block = self.transformer.encoder.albert_layer_groups[0].albert_layers[0]
            heads = block.attention
            shared = _layer(
                heads, heads.dense, heads.LayerNorm, block.ffn, block.ffn_output, block.full_layer_layer_norm
            )
            return [shared] * self.transformer.config.num_hidden_layers
        return [
            _layer(
                block.attention.self,
                block.attention.output.dense,
                block.attention.output.LayerNorm,
                block.intermediate.dense,
                block.output.dense,
                block.output.LayerNorm,
            )
            for block in self.transformer.encoder.layer
        ]

    def _encode(self, tokens: Tensor, packing: Packing, layers: list[Layer]) -> Tensor:
        for layer in layers if self.mean_pooled else layers[:-1]:
            qkv = linear(tokens, *layer.qkv).unflatten(1, (3, self._heads, -1))
            tokens = self._finish(layer, tokens, attend(qkv, packing))
        if self.mean_pooled:
            return torch.cat([group.mean(1) for group in packing.split(tokens)])
        return self._first_token(layers[-1], tokens, packing)

    def _first_token(self, layer: Layer, tokens: Tensor, packing: Packing) -> Tensor:
        """The last layer, for each sequence's first token alone.

        With one query, keys and values need not be computed: q . (Wk t) = (q Wk) . t, and the weighted
        sum of Wv t is Wv times the weighted sum of t. The key bias cancels in the softmax.
        """
        first = tokens.index_select(0, packing.starts)
        query, key, value = layer.qkv[0].chunk(3)
        query_bias, _, value_bias = layer.qkv[1].chunk(3)
        by_head = (self._heads, -1)
        queries = functional.linear(first, query, query_bias).unflatten(1, by_head)
        probes = torch.einsum("shd,hdw->shw", queries * queries.shape[2] ** -0.5, key.unflatten(0, by_head))
        context = torch.einsum("shw,hdw->shd", pool(probes, tokens, packing), value.unflatten(0, by_head))
        return self._finish(layer, first, context.flatten(1) + value_bias)

    def _finish(self, layer: Layer, tokens: Tensor, context: Tensor) -> Tensor:
        tokens = self._add_and_norm(linear(context, *layer.mix), tokens, layer.mix_norm)
        update = gelu_linear(linear(tokens, *layer.expand), *layer.contract, self._gelu)
        return self._add_and_norm(update, tokens, layer.norm)

    def _add_and_norm(self, update: Tensor, tokens: Tensor, norm: Affine) -> Tensor:
        # In place, unless autocast made the update less precise than the residual stream.
        total = update.add_(tokens) if update.dtype == tokens.dtype else update + tokens
        return functional.layer_norm(total, (self.width,), *norm, self._eps)


def _layer(heads: Any, *rest: Any) -> Layer:
    parts = (heads.query, heads.key, heads.value)
    qkv = torch.cat([part.weight for part in parts]), torch.cat([part.bias for part in parts])
    return Layer(qkv, *((module.weight, module.bias) for module in rest))
