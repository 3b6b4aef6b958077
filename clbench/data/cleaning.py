"""The protocol's text cleaning."""

import re

# Each pattern opens with a plain character, so that `re` can skip to it. Every run command cleans its sample.
_ESCAPE = re.compile(r'\\(?:u([0-9a-fA-F]{4}(?:\\u[0-9a-fA-F]{4})*)|(")|n?)')
_URL = re.compile(r"https?://\S+|w(?<!\ww)ww\.\S+")
_PUNCTUATION_RUN = re.compile(r"[.?!][.?!]*([.?!])")


def _unescape(match: re.Match[str]) -> str:
    if match[1]:
        # Decoded together, so that a surrogate pair becomes one character.
        return bytes.fromhex(match[1].replace("\\u", "")).decode("utf-16-be", errors="replace")
    return match[2] or " "


def clean(text: str) -> str:
    text = _ESCAPE.sub(_unescape, text).lower()
    text = _PUNCTUATION_RUN.sub(r"\1", _URL.sub("", text))
    return " ".join(text.split())
