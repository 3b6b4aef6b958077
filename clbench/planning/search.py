"""Choosing the points of a search: explore the whole space, then refine around the best.

Each round follows from the scores before it alone, so a search repeats, and a longer one begins alike.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from clbench.planning.spaces import Choice, Range, Space
from clbench.records.settings import VARIANT_KEYS, Value

Point = dict[str, Value]
# A point with its score, where higher is better. None if it diverged.
Scored = tuple[Point, float | None]

# Points that are trained side by side in a round of refining.
_ROUND = 2
# Rounds that leave a method's own weights alone, where it does about as well without them.
_RATE_ROUNDS = 3
# From the best point, as shares of a range.
_STEPS = (1 / 3, 1 / 6, 1 / 12, 1 / 24)
# The share of a range, at each end, that counts as its edge.
_EDGE = 0.2
# Of the Gaussian process that guesses scores: how far a score says something, and its noise.
_REACH, _NOISE = 0.2, 0.05


@dataclass(frozen=True)
class Searcher:
    space: Space
    defaults: Point
    # Whether the settings' types allow a point.
    allows: Callable[[Point], bool]

    def next_round(self, scored: list[Scored]) -> list[Point]:
        """Empty once no point is left."""
        tried = [point for point, _ in scored]
        if not scored:
            return self._new([self.defaults, *self._spread()], tried)
        ranked = _best_first(scored)
        best = ranked[0][0]
        zeros = self._zeros(best)
        if rates_alone := self._new(self._rates_alone(scored, zeros), tried):
            return rates_alone
        limit = [] if any(zeros.items() <= point.items() for point in tried) else [best | zeros]
        chosen = self._new([*limit, *self._outwards(best, tried)], tried)[:_ROUND]
        while len(chosen) < _ROUND:
            around = (self._new(list(self._neighbours(point)), tried + chosen) for point, _ in ranked)
            if not (candidates := next(filter(None, around), None)):
                break
            chosen.append(candidates[int(self._promise(candidates, scored, chosen).argmax())])
        return chosen

    def _new(self, points: list[Point], tried: list[Point]) -> list[Point]:
        distinct = {tuple(point.values()): point for point in points}.values()
        return [point for point in distinct if point not in tried and self.allows(point)]

    def _spread(self) -> list[Point]:
        """A Latin hypercube: each setting's values are spread evenly, and every value of a list occurs."""
        from scipy.stats import qmc

        if not self.space:
            return []
        lists = {key: values for key, values in self.space.items() if isinstance(values, Choice)}
        count = max([2 * len(self.space) + 1, *(len(values.values) for values in lists.values())])
        # Unscrambled, Sobol's sequence is the same in every SciPy version.
        sobol = qmc.Sobol(len(self.space), scramble=False).random_base2(count.bit_length())[1 : count + 1]
        points = [
            {
                key: values.at(float(share))
                for (key, values), share in zip(self.space.items(), row, strict=True)
            }
            for row in (sobol.argsort(0).argsort(0) + 0.5) / count
        ]
        # The defaults have covered their own values of the lists.
        return sorted(points, key=lambda point: sum(point[key] == self.defaults[key] for key in lists))

    def _zeros(self, best: Point) -> Point:
        """The limit: the method's own weights at 0, which no log scale reaches. A penalty is then absent."""
        return {
            key: type(values.at(0))(0)
            for key, values in self.space.items()
            if isinstance(values, Range) and key not in VARIANT_KEYS and self.allows(best | {key: 0})
        }

    def _rates_alone(self, scored: list[Scored], zeros: Point) -> list[Point]:
        """If the limit came first or second, the rates are refined as finely as plain training's are."""
        limit = next((number for number, one in enumerate(scored) if zeros.items() <= one[0].items()), 0)
        leaders = [point for point, _ in _best_first(scored[: limit + 1])[:2]]
        rates = {key: values for key, values in self.space.items() if key not in zeros}
        is_due = 0 < limit < len(scored) <= limit + _RATE_ROUNDS * _ROUND
        if not (rates and is_due and scored[limit][0] in leaders):
            return []
        held, second = leaders
        # A weight that has lost to the limit, or a heavier one, may have hidden what its rate can do.
        comparable = [
            ({key: point[key] for key in rates}, score)
            for point, score in scored
            if all(
                _size(point[key]) <= _size(held[key]) or _size(point[key]) < _size(second[key])
                for key in zeros
            )
        ]
        searcher = Searcher(rates, {}, lambda point: self.allows(held | point))
        return [held | point for point in searcher.next_round(comparable)]

    def _outwards(self, best: Point, tried: list[Point]) -> Iterator[Point]:
        """A long step past each edge that the best lies at. A guess from inside would only creep there."""
        for key, values in self.space.items():
            if isinstance(values, Range) and best[key]:
                share, shares = values.share_of(best[key]), [values.share_of(point[key]) for point in tried]
                if share <= min(*shares, _EDGE):
                    yield best | {key: values.at(share - _STEPS[1])}
                if share >= max(*shares, 1 - _EDGE):
                    yield best | {key: values.at(share + _STEPS[1])}

    def _neighbours(self, point: Point) -> Iterator[Point]:
        """Each differs in one setting, or in two, since rates trade off. A step may go past an edge."""
        for step in _STEPS:
            moves = {key: _moves(values, point[key], step) for key, values in self.space.items()}
            for keys in [*itertools.combinations(moves, 1), *itertools.combinations(moves, 2)]:
                for values in itertools.product(*(moves[key] for key in keys)):
                    yield point | dict(zip(keys, values, strict=True))

    def _promise(
        self, candidates: list[Point], scored: list[Scored], waiting: list[Point]
    ) -> NDArray[np.floating]:
        """A guess of each one's score, plus its doubt. It fits ranks, so that a collapse weighs little."""
        from scipy.stats import rankdata

        tried = [point for point, _ in scored]
        ranks = rankdata([-math.inf if score is None else score for _, score in scored])
        ranks = (ranks - ranks.mean()) / (ranks.std() or 1)

        def weights(known: list[Point]) -> NDArray[np.floating]:
            among = self._likeness(known, known) + _NOISE * np.eye(len(known))
            return np.linalg.solve(among, self._likeness(known, candidates))

        explained = (weights(tried + waiting) * self._likeness(tried + waiting, candidates)).sum(0)
        # Rounded, so that a tie goes the same way on every processor.
        return (ranks @ weights(tried) + np.sqrt(1 - explained)).round(6)

    def _likeness(self, first: list[Point], second: list[Point]) -> NDArray[np.floating]:
        def gap(key: str, one: Point, other: Point) -> float:
            if isinstance(values := self.space[key], Choice):
                return _REACH * (one[key] != other[key])
            return values.share_of(one[key]) - values.share_of(other[key])

        gaps = [[[gap(key, one, other) for key in self.space] for other in second] for one in first]
        return np.exp(-(np.linalg.norm(gaps, axis=2) ** 2) / (2 * _REACH**2))


def _best_first(scored: list[Scored]) -> list[Scored]:
    return sorted(scored, key=lambda one: math.inf if one[1] is None else -one[1])


def _size(weight: Value) -> float:
    return abs(weight) if isinstance(weight, int | float) else math.inf


def _moves(values: Range | Choice, value: Value, step: float) -> list[Value]:
    if isinstance(values, Choice):
        return values.values
    return [values.at(values.share_of(value) + change) for change in (-step, step)]
