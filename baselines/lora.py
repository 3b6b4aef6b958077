"""Low-rank adapters on an encoder's queries and values, which O-LoRA and RanPAC share."""

from typing import Any

# Their names in BERT and ALBERT, T5, DistilBERT, later decoders, and GPT-2.
QUERIES_AND_VALUES = ["query", "value", "q", "v", "q_lin", "v_lin", "q_proj", "v_proj", "c_attn"]


# peft is imported late, because that takes seconds and a frozen encoder has no use for it.
def lora_config(rank: int, alpha: int) -> Any:
    from peft import LoraConfig

    return LoraConfig(r=rank, lora_alpha=alpha, target_modules=QUERIES_AND_VALUES)


def with_lora(transformer: Any, config: Any) -> Any:
    """The adapter is called "0"."""
    from peft import LoraModel

    return LoraModel(transformer, config, "0")
