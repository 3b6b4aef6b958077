"""Refusing a tokenizer that does not suit its weights or its own vocabulary."""

import re
from pathlib import Path
from typing import Any

from clbench.models.sentence_models import sentence_model
from clbench.models.weights import read_description
from clbench.support.errors import InputError

# Embedding tables are often rounded up, but not by more than this.
_LEAST_SHARE_USED = 0.9
# A token of Latin letters, after the marks with which tokenizers begin or continue a word.
_WORD = re.compile(r"(?:##|▁|Ġ)?([A-Za-z][A-Za-z0-9]+)")


def check_tokenizer(tokenizer: Any, folder: Path) -> None:
    vocabulary = tokenizer.get_vocab()
    size, rows = max(vocabulary.values()) + 1, read_description(folder / "config.json").get("vocab_size")
    # Some models come with special tokens beyond their table, which no text gives.
    ordinary = max(set(vocabulary.values()) - set(tokenizer.all_special_ids), default=0) + 1
    if rows and (ordinary > rows or size < _LEAST_SHARE_USED * rows):
        raise InputError(
            f"the encoder's tokenizer has {size:,} tokens and its weights have {rows:,}, so they are not of "
            "one model; copy the tokenizer's files from the model that the weights came from"
        )
    words = sorted(word[1] for token in vocabulary if (word := _WORD.fullmatch(token)))
    capitalised = [word for word in words if not word.islower()]
    # With its own words, since others may be unknown in either case.
    probe = " ".join((capitalised or words)[:: len(words) // 100 + 1])
    upper, lower = (
        tokenizer(text)["input_ids"] for text in (probe if capitalised else probe.title(), probe.lower())
    )
    if upper == lower and len(capitalised) > 0.01 * size:
        raise InputError(
            "the encoder has a cased vocabulary, but its tokenizer lower-cases text; "
            'write "do_lower_case": false in its tokenizer_config.json'
        )
    loses_capitals = upper.count(tokenizer.unk_token_id) > lower.count(tokenizer.unk_token_id)
    if (
        loses_capitals
        and not capitalised
        and len(words) > size / 2
        and not sentence_model(folder).lower_cases
    ):
        raise InputError(
            "the encoder has a lower-case vocabulary, but its tokenizer keeps capitals; "
            'write "do_lower_case": true in its tokenizer_config.json'
        )
