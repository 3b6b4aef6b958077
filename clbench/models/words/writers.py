"""A pretrained model that writes: how a sequence-to-sequence model and a decoder each take their tokens."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from clbench.models.encoders import load_transformer
from clbench.models.tokens import PADDING, to_device
from clbench.support.errors import InputError

_CHOOSE = "choose a sequence-to-sequence model such as T5, or a decoder such as GPT-2"


class Writer(nn.Module):
    """Its rows of tokens are on the host, and of any width."""

    continues_the_prompt: bool

    def __init__(self, transformer: Any) -> None:
        super().__init__()
        self.transformer = transformer

    def forward(self, rows: Tensor, answers: Tensor) -> Tensor:
        """The logits of each token of the answers, given the tokens before it."""
        raise NotImplementedError

    def inputs(self, rows: Tensor) -> dict[str, Tensor]:
        side: Any = "left" if self.continues_the_prompt else "right"
        rows = pad_sequence([row[row != PADDING] for row in rows], True, PADDING, side)
        rows = to_device(rows, self.transformer.device).long()
        return {"input_ids": rows.clamp(min=0), "attention_mask": (rows != PADDING).long()}


class SequenceToSequence(Writer):
    continues_the_prompt = False

    def forward(self, rows: Tensor, answers: Tensor) -> Tensor:
        # From the labels, each model makes its decoder's inputs in its own way.
        return self.transformer(**self.inputs(rows), labels=answers).logits


class Decoder(Writer):
    continues_the_prompt = True

    def forward(self, rows: Tensor, answers: Tensor) -> Tensor:
        inputs, given = self.inputs(rows), answers[:, :-1]
        mask = torch.cat([inputs["attention_mask"], torch.ones_like(given)], 1)
        output = self.transformer(
            input_ids=torch.cat([inputs["input_ids"], given.clamp(min=0)], 1),
            attention_mask=mask,
            position_ids=(mask.cumsum(1) - 1).clamp(min=0),
            logits_to_keep=answers.shape[1],
        )
        return output.logits[:, -answers.shape[1] :]


def _writing_class(config: Any) -> Any:
    if getattr(config, "is_encoder_decoder", False):
        return transformers.AutoModelForSeq2SeqLM
    if type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not getattr(config, "is_decoder", False):
        # In training it would see the tokens that it is to predict.
        raise InputError(f"a {config.model_type} model reads in both directions and cannot write; {_CHOOSE}")
    return transformers.AutoModelForCausalLM


@lru_cache(maxsize=1)
def load_writer(folder: Path) -> Writer:
    """Loaded once a process: copy it before training it."""
    model = load_transformer(folder, _writing_class)
    # The folder's own may ask for sampling, beams or penalties.
    tokens = ("decoder_start_token_id", "eos_token_id", "pad_token_id")
    model.generation_config = transformers.GenerationConfig(
        **{token: getattr(model.config, token, None) for token in tokens}
    )
    return (SequenceToSequence if getattr(model.config, "is_encoder_decoder", False) else Decoder)(model)
