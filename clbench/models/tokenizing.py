"""Turning texts into token ids."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import transformers
from numpy.typing import NDArray

from clbench.models.tokens import PADDING
from clbench.support.files import digest

transformers.logging.set_verbosity_error()

_COUNTED_TOGETHER = 1000
_PROBE = "The Soup was COLD,  n'est-ce pas? Ünïcödé ﬁ 3.14 \t\n 你好 🙂 [SEP] <s>"


@lru_cache(maxsize=1)
def load_tokenizer(folder: Path) -> Any:
    return transformers.AutoTokenizer.from_pretrained(folder)


def tokenize(folder: Path, texts: list[str], max_tokens: int) -> NDArray[np.int32]:
    rows = np.full((len(texts), max_tokens), PADDING, dtype=np.int32)
    tokenizer = load_tokenizer(folder)
    for row, ids in zip(
        rows, tokenizer(texts, truncation=True, max_length=max_tokens)["input_ids"], strict=True
    ):
        # A tokenizer that adds no special token gives nothing for an empty text.
        ids = ids or [tokenizer.unk_token_id or 0]
        row[: len(ids)] = ids
    return rows


def count_tokens(folder: Path, texts: list[str]) -> list[int]:
    # In parts, since the tokenizer's output takes many times the memory of the texts.
    parts = (texts[start : start + _COUNTED_TOGETHER] for start in range(0, len(texts), _COUNTED_TOGETHER))
    return [len(ids) for part in parts for ids in load_tokenizer(folder)(part, verbose=False)["input_ids"]]


def length_moments(folder: Path, texts: list[str], max_tokens: int) -> list[float]:
    """The means of the squared length in tokens, of the length, and of 1."""
    parts = (texts[start : start + _COUNTED_TOGETHER] for start in range(0, len(texts), _COUNTED_TOGETHER))
    lengths = np.concatenate([(tokenize(folder, part, max_tokens) != PADDING).sum(1) for part in parts])
    return [float(np.mean(lengths**power)) for power in (2, 1, 0)]


def behaviour(folder: Path) -> str:
    """A hash of the tokenizer's rules as the library has built them, and of what they make of a hard text."""
    tokenizer = load_tokenizer(folder)
    # First, since a call sets the rules for truncation.
    ids = tokenizer(_PROBE)["input_ids"]
    rules = tokenizer.backend_tokenizer.to_str() if hasattr(tokenizer, "backend_tokenizer") else None
    return digest([ids, rules, tokenizer.truncation_side])


def unknown_share(folder: Path, texts: list[str]) -> float:
    tokenizer = load_tokenizer(folder)
    rows = tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]
    return sum(ids.count(tokenizer.unk_token_id) for ids in rows) / max(sum(map(len, rows)), 1)
