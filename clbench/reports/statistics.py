"""Intervals and tests.

Orders that share a seed share their shuffles and initial weights, so the runs are not independent.
The seed is the unit: its runs are averaged over orders first, and five seeds give four degrees of freedom.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

ALPHA = 0.05

# Scores by (order, seed).
Scores = Mapping[tuple[int, int], float]


@dataclass(frozen=True)
class Estimate:
    value: float
    # None with a single seed.
    error: float | None
    orders: int
    seeds: int
    # The least that the quantity can be.
    floor: float = -math.inf

    def interval(self, comparisons: int = 1) -> tuple[float, float] | None:
        """Student's 95% interval. With Bonferroni's correction, that many hold together at 95%."""
        from scipy.special import stdtrit

        if self.error is None:
            return None
        margin = float(stdtrit(self.seeds - 1, 1 - ALPHA / 2 / comparisons)) * self.error
        return max(self.floor, self.value - margin), self.value + margin

    def p_value(self) -> float | None:
        """Two-sided, against zero."""
        from scipy.special import stdtr

        if self.error is None:
            return None
        return (
            2 * float(stdtr(self.seeds - 1, -abs(self.value) / self.error))
            if self.error
            else float(self.value == 0)
        )


def by_seed(scores: Scores) -> list[list[float]]:
    """Each seed's scores over the orders. A seed that lacks one is not comparable, so it is left out."""
    orders, seeds = (sorted({key[part] for key in scores}) for part in (0, 1))
    return [
        [scores[order, seed] for order in orders]
        for seed in seeds
        if all((order, seed) in scores for order in orders)
    ]


def mean_of(scores: Scores) -> Estimate | None:
    if not (rows := by_seed(scores)):
        return None
    means = [fmean(row) for row in rows]
    return Estimate(
        fmean(means),
        stdev(means) / math.sqrt(len(means)) if len(means) > 1 else None,
        len(rows[0]),
        len(rows),
    )


def paired_difference(first: Scores, second: Scores) -> Estimate | None:
    return mean_of({key: first[key] - second[key] for key in first if key in second})


def difference_p_value(first: Scores, second: Scores) -> float | None:
    """Paired if both have the same seeds. Otherwise Welch's test, since pairing would waste the others."""
    from scipy.special import stdtr

    one, other = mean_of(first), mean_of(second)
    if not (one and other and one.error is not None and other.error is not None):
        return None
    if first.keys() == second.keys():
        return gap.p_value() if (gap := paired_difference(first, second)) else None
    if not (variance := one.error**2 + other.error**2):
        return float(one.value == other.value)
    freedom = variance**2 / (one.error**4 / (one.seeds - 1) + other.error**4 / (other.seeds - 1))
    return 2 * float(stdtr(freedom, -abs(one.value - other.value) / math.sqrt(variance)))


def spread_across_orders(scores: Scores) -> Estimate | None:
    """The standard deviation of the order means, with a jackknife error over seeds."""
    rows = by_seed(scores)
    if not rows or len(rows[0]) < 2:
        return None

    def spread(kept: list[list[float]]) -> float:
        return stdev(map(fmean, zip(*kept, strict=True)))

    count, error = len(rows), None
    if count > 1:
        error = (
            stdev(spread(rows[:seed] + rows[seed + 1 :]) for seed in range(count))
            * (count - 1)
            / math.sqrt(count)
        )
    return Estimate(spread(rows), error, len(rows[0]), count, floor=0.0)


def holm(p_values: Sequence[float]) -> list[float]:
    adjusted, highest = [0.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = adjusted[index] = max(highest, min(1.0, (len(p_values) - rank) * p_values[index]))
    return adjusted
