"""The text of the `demo` benchmark: short, noisy phrases of real words, which a pretrained encoder knows.

Reviews and headlines borrow each other's words. Without that overlap, no method would forget much.
"""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from clbench.data.readers.notes import Notes
from clbench.data.readers.rows import Extent, Row
from clbench.support.files import stamp

T = TypeVar("T")

_ROWS = {"train": 5000, "test": 2000}
_VERDICTS = [
    "terrible awful horrible disgusting dreadful useless unacceptable miserable",
    "poor disappointing weak lacking flawed dull annoying shabby",
    "okay average ordinary acceptable fair adequate plain moderate",
    "good nice pleasant solid enjoyable decent reliable satisfying",
    "excellent amazing wonderful superb perfect fantastic outstanding brilliant",
]
_REVIEWED = {
    "places": (
        "diner cafe bakery hotel salon pub restaurant spa bar grill",
        "service menu waiter coffee dessert soup patio staff lunch pizza music room",
    ),
    "products": (
        "blender novel camera jacket printer album lamp toy watch speaker",
        "battery cover packaging plot screen fabric manual sound design cable handle size",
    ),
}
_TOPICS = [
    "minister treaty election embassy border parliament refugees summit troops president rebels ceasefire",
    "coach league striker tournament medal stadium playoffs referee champion season goalkeeper race",
    "shares profit merger investors bank earnings inflation retailer stocks tariff dividend exports",
    "software satellite processor genome browser robot telescope network laboratory chip algorithm fossil",
]
# How often a word points at the wrong class.
_NOISE = 0.3


@dataclass(frozen=True)
class Generated:
    generator: str
    split: str

    @property
    def name(self) -> str:
        return f"the generator {self.generator}"

    def extents(self) -> list[Extent]:
        return []

    def cache_key(self) -> Any:
        return [self.generator, self.split, stamp(Path(__file__))]

    def place(self, number: int) -> str:
        return f"generated row {number}"

    def rows(self, notes: Notes) -> Iterator[Row]:
        # One stream of distinct texts, test rows first, so that no text is in both splits.
        rng = random.Random(self.generator)
        classes = len(_TOPICS if self.generator == "topics" else _VERDICTS)
        first = _ROWS["test"] if self.split == "train" else 0
        seen: set[str] = set()
        while len(seen) < first + _ROWS[self.split]:
            label = len(seen) % classes
            text = (
                _headline(rng, label) if self.generator == "topics" else _review(rng, self.generator, label)
            )
            if text not in seen:
                seen.add(text)
                if len(seen) > first:
                    yield len(seen) - first, str(label + 1), text


def _pick(rng: random.Random, options: Sequence[T]) -> T:
    # random() is the only method whose stream Python promises to keep.
    return options[int(rng.random() * len(options))]


def _review(rng: random.Random, kind: str, stars: int) -> str:
    def verdict() -> str:
        drift = _pick(rng, [-2, -1, -1, 1, 1, 2]) if rng.random() < _NOISE else 0
        return _pick(rng, _VERDICTS[min(max(stars + drift, 0), 4)].split())

    things, aspects = (words.split() for words in _REVIEWED[kind])
    first, second = (f"{verdict()} {_pick(rng, aspects)}" for _ in range(2))
    return f"{_news_word(rng)} {verdict()} {_pick(rng, things)} with {first} and {second} {_news_word(rng)}"


def _news_word(rng: random.Random) -> str:
    return _pick(rng, _pick(rng, _TOPICS).split())


def _headline(rng: random.Random, topic: int) -> str:
    words = [
        _news_word(rng) if rng.random() < _NOISE else _pick(rng, _TOPICS[topic].split()) for _ in range(4)
    ]
    tones = [_pick(rng, _pick(rng, _VERDICTS).split()) for _ in range(2)]
    aspect = _pick(rng, _pick(rng, list(_REVIEWED.values()))[1].split())
    return f"{words[0]} {tones[0]} {words[1]} with {words[2]} and {tones[1]} {aspect} {words[3]}"
