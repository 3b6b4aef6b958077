"""Fixed, stratified, nested samples of rows."""

import numpy as np
from numpy.typing import NDArray


def sample_order(labels: NDArray[np.integer], seed: int) -> NDArray[np.int64]:
    """Row numbers, arranged so that every prefix is a stratified sample.

    Smaller samples are therefore subsets of larger ones. Each class opens the order with one row,
    so rows held out from the end never take a class's last training row.
    """
    # RandomState's stream is frozen across NumPy versions; Generator's is not.
    random = np.random.RandomState(seed)
    position = np.empty(len(labels))
    by_class = np.argsort(labels, kind="stable")
    for rows in np.split(by_class, np.cumsum(np.bincount(labels))[:-1]):
        position[rows] = random.permutation(len(rows)) / max(len(rows), 1)
    return np.lexsort((labels, position))
