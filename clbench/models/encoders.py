"""Loading an encoder."""

import os
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors import SafetensorError

from clbench.models.dense_layers import dense_layers
from clbench.models.flops import flops_so_far
from clbench.models.generic import GenericEncoder
from clbench.models.packed.encoder import PackedEncoder, can_pack
from clbench.models.pooling import Traits
from clbench.support.errors import InputError

# Transformers would swap in kernels from the Hub: code that no record names, and that offline nodes lack.
os.environ["USE_HUB_KERNELS"] = "NO"
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

# Encoder-decoders whose encoder can be loaded alone.
_WITH_AN_ENCODER = ("t5", "mt5", "umt5")


def _encoder_class(config: Any) -> Any:
    if config.model_type in _WITH_AN_ENCODER:
        return transformers.AutoModelForTextEncoding
    if getattr(config, "is_encoder_decoder", False):
        raise InputError(f"a {config.model_type} model is an encoder-decoder; choose BERT, T5 or their like")
    return transformers.AutoModel


def load_transformer(folder: Path, class_for: Callable[[Any], Any] = _encoder_class) -> Any:
    """The pretrained model with all dropout set to zero, since Avalanche calls `train()` on it."""
    try:
        return _load_transformer(folder, class_for)
    except (ValueError, OSError, RuntimeError, SafetensorError) as error:
        raise InputError(f"the encoder cannot be loaded: {' '.join(str(error).split())[:300]}") from error


def _load_transformer(folder: Path, class_for: Callable[[Any], Any]) -> Any:
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    loader = class_for(config)
    config.use_cache = False
    for name, value in config.to_dict().items():
        if ("dropout" in name or name.endswith("drop")) and isinstance(value, float):
            setattr(config, name, 0.0)
    model, report = loader.from_pretrained(folder, config=config, dtype="float32", output_loading_info=True)
    missing = sorted(report["missing_keys"])
    if untrained := [key for key in missing if not key.startswith("pooler.")]:
        raise InputError(f"the encoder's files lack weights, such as {untrained[0]}")
    if missing:
        # An untrained pooler would be random; the first token stands in for it.
        model.pooler = None
    return model


@lru_cache(maxsize=1)
def load_encoder(folder: Path, pooling: str) -> GenericEncoder:
    """Loaded once a process: copy it before training it."""
    model = load_transformer(folder)
    return (PackedEncoder if can_pack(model.config) else GenericEncoder)(model, pooling, dense_layers(folder))


def examine(folder: Path) -> Traits:
    """By trying the model, since configurations say neither in a common way."""
    model = load_transformer(folder)
    with torch.no_grad():
        first, second = model(input_ids=torch.tensor([[5, 6, 7], [5, 8, 9]])).last_hidden_state[:, 0]
    most = getattr(model.config, "max_position_embeddings", None)
    positions = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
    if most and (padding := getattr(positions, "padding_idx", None)) is not None:
        # RoBERTa and its kin count positions from after the padding's.
        most -= padding + 1
    return Traits(torch.allclose(first, second, rtol=1e-5, atol=1e-6), most if most and most > 0 else None)


def flops_by_length(folder: Path, pooling: str) -> list[float]:
    """What the encoder's pass over one text costs, as a quadratic in its tokens, the highest power first."""
    encoder, lengths, counts = (
        GenericEncoder(load_transformer(folder), pooling, dense_layers(folder)),
        [4, 8, 12],
        [],
    )
    for length in lengths:
        before = flops_so_far()
        with torch.no_grad():
            encoder(torch.arange(5, 5 + length)[None])
        counts.append(flops_so_far() - before)
    return np.polyfit(lengths, counts, 2).tolist()
