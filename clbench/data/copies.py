"""Telling the copies of a text, whatever their case and spacing."""

import hashlib
import unicodedata

import numpy as np
from numpy.typing import NDArray

from clbench.data.cleaning import clean
from clbench.data.readers.scan import Scan

Keys = NDArray[np.int64]


def folded(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


def keys_of(source: Scan, rows: NDArray[np.int64], cleaned: bool) -> Keys:
    """A hash for each row that its copies share, so that the texts need not all be in memory."""

    def key(text: str) -> int:
        content = folded(clean(text) if cleaned else text).encode()
        return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest(), signed=True)

    return np.array(source.gather(rows, key, "cleaned-keys" if cleaned else "keys"), np.int64)
