"""Turning texts into token ids."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import transformers
from numpy.typing import NDArray

from clbench.data.readers.prompts import Pieces
from clbench.models.cutting import cut_to_fit
from clbench.models.sentence_models import sentence_model
from clbench.models.tokenizer_checks import check_tokenizer
from clbench.models.tokens import PADDING
from clbench.support.errors import InputError
from clbench.support.files import digest

transformers.logging.set_verbosity_error()

# The tokenizer's output takes many times the memory of its texts.
_TEXTS_AT_ONCE = 250
# Cutting a text changes the tokens of its last word alone, and a word of WordPiece has at most 100.
_SPARE_TOKENS = 128
_CHARACTERS_A_TOKEN = 6
_PROBE = "The Soup was COLD,  n'est-ce pas? Ünïcödé ﬁ 3.14 \t\n 你好 🙂 [SEP] <s>"


@lru_cache(maxsize=1)
def load_tokenizer(folder: Path) -> Any:
    try:
        return transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:  # The tokenizers library raises plain exceptions.
        raise InputError(
            f"the encoder's tokenizer cannot be loaded: {' '.join(str(error).split())[:300]}"
        ) from error


def _token_ids(folder: Path, texts: list[str], most: int) -> Iterator[list[int]]:
    tokenizer, model = load_tokenizer(folder), sentence_model(folder)
    for start in range(0, len(texts), _TEXTS_AT_ONCE):
        some = [
            model.prompt + _enough_of(text, most, tokenizer) for text in texts[start : start + _TEXTS_AT_ONCE]
        ]
        some = [text.lower() for text in some] if model.lower_cases else some
        yield from tokenizer(some, truncation=True, max_length=most)["input_ids"]


def _enough_of(text: str, most: int, tokenizer: Any) -> str:
    """A part of a long text that gives the same `most` tokens as the whole."""
    size = _CHARACTERS_A_TOKEN * (most + _SPARE_TOKENS)
    while len(text) > 2 * size:
        part = text[:size] if tokenizer.truncation_side == "right" else text[-size:]
        if len(tokenizer(part, verbose=False)["input_ids"]) >= most + _SPARE_TOKENS:
            return part
        size *= 4
    return text


def _prompted_ids(folder: Path, pieces: Pieces, most: int) -> list[int]:
    model = sentence_model(folder)
    pieces = tuple(
        one.lower() if model.lower_cases else one for one in (model.prompt + pieces[0], *pieces[1:])
    )
    tokens = load_tokenizer(folder)("".join(pieces), return_offsets_mapping=True, verbose=False)
    return cut_to_fit(tokens["input_ids"], tokens["offset_mapping"], pieces, most)


def tokenize(folder: Path, texts: Sequence[str | Pieces], max_tokens: int) -> NDArray[np.int32]:
    rows = np.full((len(texts), max_tokens), PADDING, dtype=np.int32)
    plain = _token_ids(folder, [text for text in texts if isinstance(text, str)], max_tokens)
    for row, text in zip(rows, texts, strict=True):
        ids = next(plain) if isinstance(text, str) else _prompted_ids(folder, text, max_tokens)
        # A tokenizer that adds no special token gives nothing for an empty text.
        ids = ids or [load_tokenizer(folder).unk_token_id or 0]
        row[: len(ids)] = ids
    return rows


def count_tokens(folder: Path, texts: list[str], most: int) -> list[int]:
    return list(map(len, _token_ids(folder, texts, most)))


def length_moments(folder: Path, texts: list[str], max_tokens: int) -> list[float]:
    """The means of the squared length in tokens, of the length, and of 1."""
    lengths = np.maximum(count_tokens(folder, texts, max_tokens), 1)
    return [float(np.mean(lengths**power)) for power in (2, 1, 0)]


def checked_behaviour(folder: Path) -> str:
    """A hash of the tokenizer's rules as the library has built them, and of what they make of a hard text."""
    tokenizer = load_tokenizer(folder)
    check_tokenizer(tokenizer, folder)
    # First, since a call sets the rules for truncation.
    ids = tokenizer(_PROBE)["input_ids"]
    rules = tokenizer.backend_tokenizer.to_str() if hasattr(tokenizer, "backend_tokenizer") else None
    return digest([ids, rules, tokenizer.truncation_side])


def unknown_share(folder: Path, texts: list[str], max_tokens: int) -> float:
    tokenizer, rows = load_tokenizer(folder), list(_token_ids(folder, texts, max_tokens))
    of_texts = sum(map(len, rows)) - len(rows) * tokenizer.num_special_tokens_to_add()
    return float(sum(ids.count(tokenizer.unk_token_id) for ids in rows) / max(of_texts, 1))
