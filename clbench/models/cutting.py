"""Cutting a prompted text to a number of tokens, without touching the prompt's own words."""

from itertools import accumulate

from clbench.data.readers.prompts import Pieces
from clbench.support.errors import InputError

_FEWEST_TOKENS = 8


def cut_to_fit(ids: list[int], offsets: list[tuple[int, int]], pieces: Pieces, most: int) -> list[int]:
    """The longest pieces lose their middles, since a text's end may hold its question.

    `offsets` are each token's characters in the joined pieces.
    """
    if len(ids) <= most:
        return ids
    ends = list(accumulate(map(len, pieces)))
    texts = [
        [place for place, (_, last) in enumerate(offsets) if start < last <= end]
        for start, end in zip(ends[::2], ends[1::2], strict=False)
    ]
    fixed = len(ids) - sum(map(len, texts))

    def length_at(longest: int) -> int:
        return fixed + sum(min(len(text), longest) for text in texts)

    if (needed := length_at(_FEWEST_TOKENS)) > most:
        raise InputError(
            f"the prompt that begins {''.join(pieces)[:40]!r} needs {needed:,} tokens to hold any of its "
            f"text, and {most:,} are read; shorten it, or raise max_tokens"
        )
    longest = next(size for size in range(most, 0, -1) if length_at(size) <= most)
    dropped = {place for text in texts if len(text) > longest for place in text[longest // 2 : -longest // 2]}
    return [token for place, token in enumerate(ids) if place not in dropped]
