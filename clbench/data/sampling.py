"""Fixed, proportional samples of a source's examples."""

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.int64]

# How many examples all classes above some size may be off together. Six classes or fewer, each within
# one example, are always within it.
_GROUP_TOLERANCE = 3


def sample_order(labels: NDArray[np.integer], seed: int) -> Rows:
    """Row numbers, with each class shuffled and spread evenly. Every class opens the order with one."""
    # RandomState's stream is frozen across NumPy versions; Generator's is not.
    random = np.random.RandomState(seed)
    position = np.empty(len(labels))
    for rows in _by_class(np.arange(len(labels)), labels):
        position[rows] = random.permutation(len(rows)) / max(len(rows), 1)
    return np.lexsort((labels, position))


class Sampler:
    """Cuts `sample_order` where that is proportional, so that a smaller sample is the start of a larger.

    Elsewhere the examples are interleaved anew: with many small classes, the order's start is all theirs.
    """

    def __init__(self, labels: NDArray[np.integer], seed: int) -> None:
        self._labels, self._seed = labels, seed
        self._counts = np.bincount(labels)
        self.order = sample_order(labels, seed)

    def first(self, rows: Rows, size: int | None) -> Rows:
        return self._arranged(rows, slice(size), kept=slice(size))

    def starting_evenly(self, rows: Rows, size: int) -> Rows:
        """All of `rows`, of which the first `size` are a sample."""
        return self._arranged(rows, slice(size))

    def hold_out(self, rows: Rows, size: int) -> tuple[Rows, Rows]:
        """The rest, and the `size` examples that are held out."""
        cut = len(rows) - size
        rows = self._arranged(rows, slice(cut, None))
        return rows[:cut], rows[cut:]

    def _arranged(self, rows: Rows, part: slice, kept: slice = slice(None)) -> Rows:
        if len(rows[part]) == len(rows) or self._is_proportional(rows[part]):
            return rows[kept]
        classes = [group for group in _by_class(rows, self._labels[rows]) if len(group)]
        shuffled = [classes[index] for index in np.random.RandomState(self._seed).permutation(len(classes))]
        arranged = _interleave(sorted(shuffled, key=len))
        # Where it is the same examples after all, nothing is gained by another order of them.
        if np.array_equal(np.sort(arranged[part]), np.sort(rows[part])):
            return rows[kept]
        return arranged[kept]

    def _is_proportional(self, rows: Rows) -> bool:
        total = len(self._labels)
        # In units of 1 / total examples, to stay with whole numbers.
        excess = np.bincount(self._labels[rows], minlength=len(self._counts)) * total - self._counts * len(
            rows
        )
        # Hundreds of small classes, each half an example too large, are a bias too.
        by_size = np.bincount(np.unique(self._counts, return_inverse=True)[1], weights=excess).cumsum()
        return bool(np.abs(excess).max() <= total and np.abs(by_size).max() <= _GROUP_TOLERANCE * total)


def _by_class(rows: Rows, labels: NDArray[np.integer]) -> list[Rows]:
    return np.split(rows[np.argsort(labels, kind="stable")], np.cumsum(np.bincount(labels))[:-1])


def _interleave(classes: list[Rows]) -> Rows:
    """Merges the smaller half of the classes evenly with the larger, each half being merged likewise.

    Rounding each class on its own would leave out all that are too small for one example.
    """
    if len(classes) == 1:
        return classes[0]
    sizes = np.cumsum([len(rows) for rows in classes])
    middle = 1 + int(np.abs(2 * sizes[:-1] - sizes[-1]).argmin())
    halves = [_interleave(classes[:middle]), _interleave(classes[middle:])]
    position = np.concatenate([(np.arange(len(half)) + 0.5) / len(half) for half in halves])
    return np.concatenate(halves)[np.argsort(position, kind="stable")]
