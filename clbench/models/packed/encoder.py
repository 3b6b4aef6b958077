"""BERT and ALBERT on packed tokens: Hugging Face's weights and results, without work on padding."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from clbench.models.chunks import GraphBudget, chunk_lengths
from clbench.models.generic import GenericEncoder
from clbench.models.packed.adapters import affine, without_lora
from clbench.models.packed.attention import Packing, attend, pool
from clbench.models.packed.embedding import Embedded, embed, embed_with_qkv
from clbench.models.packed.products import Affine, GeluForm, Products, fastest_products
from clbench.models.tokens import longest_first, to_device

# By Hugging Face's names.
_GELU_FORMS: dict[str, GeluForm] = {"gelu": "none", "gelu_new": "tanh", "gelu_pytorch_tanh": "tanh"}
# In a chunk's widest tensor on a CPU. The allocator would map a larger one afresh each time.
_CPU_CHUNK_VALUES = 6 << 20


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
        and config.hidden_act in _GELU_FORMS
        and getattr(config, "position_embedding_type", "absolute") == "absolute"
        and getattr(config, "num_hidden_groups", 1) == getattr(config, "inner_group_num", 1) == 1
        and not getattr(config, "is_decoder", False)
    )


class PackedEncoder(GenericEncoder):
    """Reads the transformer's weights instead of calling its modules, while only LoRA has changed those."""

    def __init__(self, transformer: Any, pooling: str, dense: nn.Sequential | None = None) -> None:
        super().__init__(transformer, pooling, dense)
        config = transformer.config
        self._heads: int = config.num_attention_heads
        self._eps: float = config.layer_norm_eps
        self._gelu = _GELU_FORMS[config.hidden_act]
        self._albert = config.model_type == "albert"
        self._expanded_width: int = config.intermediate_size

    @property
    def mean_pooled(self) -> bool:
        return self.pooling == "mean"

    def _pooled(self, rows: Tensor) -> Tensor:
        if self.pooling == "last" or not self._blueprint.describes(self.transformer, without_lora):
            return super()._pooled(rows)
        rows, lengths, unsort = longest_first(rows)
        # Gathered now: a chunk that is recomputed later must not see other weights than this pass did.
        transformer = without_lora(self.transformer)
        layers = self._layers(transformer)
        weight = layers[0].qkv[0]
        # Mean-pooled features are cached, and the published results rest on their exact values.
        is_tuned = weight.is_cpu and not (self.mean_pooled or torch.is_autocast_enabled("cpu"))
        products = fastest_products(weight.dtype) if is_tuned else Products()
        most = self.limits.chunk_tokens
        if weight.is_cpu:
            # Half with a graph: a recomputed chunk's comes on top of the budget.
            most = min(most, _CPU_CHUNK_VALUES // self._expanded_width // (1 + torch.is_grad_enabled()))
        kept = 9 * self._token_width + self._expanded_width * products.expanded_kept
        budget = GraphBudget(self.limits, 4 * kept * max(len(layers) - 1, 1))
        packings = [
            Packing(chunk, weight.device, products.row_multiple) for chunk in chunk_lengths(lengths, most)
        ]
        if is_tuned and not (self._albert or torch.is_grad_enabled()):
            chunks = embed_with_qkv(transformer.embeddings, rows, packings, layers[0].qkv)
        else:
            chunks = embed(transformer, rows, packings)
        encoded = torch.cat(
            [
                budget.call(packing.tokens, self._encode_chunk, chunk, packing, layers, products)
                for chunk, packing in zip(chunks, packings, strict=True)
            ]
        )
        pooler = transformer.pooler
        if pooler is not None and self.pooling in ("auto", "pooler"):
            encoded = (pooler if self._albert else pooler.dense)(encoded).tanh()
        return encoded[to_device(unsort, weight.device)]

    def _layers(self, transformer: Any) -> list[Layer]:
        if self._albert:
            block = transformer.encoder.albert_layer_groups[0].albert_layers[0]
            heads = block.attention
            shared = _layer(
                heads, heads.dense, heads.LayerNorm, block.ffn, block.ffn_output, block.full_layer_layer_norm
            )
            return [shared] * transformer.config.num_hidden_layers
        return [
            _layer(
                block.attention.self,
                block.attention.output.dense,
                block.attention.output.LayerNorm,
                block.intermediate.dense,
                block.output.dense,
                block.output.LayerNorm,
            )
            for block in transformer.encoder.layer
        ]

    def _encode_chunk(
        self, chunk: Embedded, packing: Packing, layers: list[Layer], products: Products
    ) -> Tensor:
        tokens, known = chunk
        for layer in layers if self.mean_pooled else layers[:-1]:
            qkv, known = products.linear(tokens, layer.qkv) if known is None else known, None
            context = attend(qkv.unflatten(1, (3, self._heads, -1)), packing)
            tokens = self._finish(layer, tokens, context, products)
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
        # So few rows, and of any number, are not worth a compiled kernel.
        return self._finish(layer, first, context.flatten(1) + value_bias, Products())

    def _finish(self, layer: Layer, tokens: Tensor, context: Tensor, products: Products) -> Tensor:
        tokens = self._norm(products.linear(context, layer.mix, tokens), layer.mix_norm)
        return self._norm(products.feed_forward(tokens, layer.expand, layer.contract, self._gelu), layer.norm)

    def _norm(self, tokens: Tensor, norm: Affine) -> Tensor:
        return functional.layer_norm(tokens, (self._token_width,), *norm, self._eps)


def _layer(heads: Any, *rest: Any) -> Layer:
    weights, biases = zip(*map(affine, (heads.query, heads.key, heads.value)), strict=True)
    return Layer((torch.cat(weights), torch.cat(biases)), *map(affine, rest))
