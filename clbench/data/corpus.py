"""A benchmark's examples: its label space, its fingerprint and its samples."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from clbench.data.class_splits import Assignment, assignments
from clbench.data.cleaning import clean
from clbench.data.copies import folded
from clbench.data.label_spaces import Scans, answer_classes, head_classes
from clbench.data.readers.prompts import Pieces, pieces_of
from clbench.data.readers.scan import Scan, check_is_label_column, lone_examples, scan
from clbench.data.sampling import Rows
from clbench.data.selection import SAMPLE_KEYS, Selection, held_out_count, select
from clbench.data.sources.choosing import is_published_file, needs_download, open_source
from clbench.data.sources.local_files import shared_file
from clbench.data.spec import Benchmark
from clbench.data.task_spec import Split, TaskSpec
from clbench.records.settings import Settings
from clbench.support.errors import InputError
from clbench.support.files import digest

_LABELS_SHOWN = 5


@dataclass(frozen=True)
class Texts:
    """Examples in sample order. Of those that are scored, the first `curve_size` are a sample too."""

    texts: list[str]
    labels: NDArray[np.int64]
    # Each one's place in `as_cached`.
    places: Rows
    # Each one's place in its file.
    rows: Rows
    # The same texts, where a prompt has made them.
    pieces: list[Pieces] | None = None

    @property
    def as_cached(self) -> list[str | Pieces]:
        """In the order that they had before any were held out, so that all runs share their features."""
        return [(self.pieces or self.texts)[index] for index in self.places.argsort()]


@dataclass(frozen=True)
class TaskTexts:
    name: str
    train: Texts
    # Under validation this is the `validation` source. Without one it is None, and the last `held_out`
    # training examples stand in for it.
    test: Texts | None
    held_out: int

    @property
    def scored(self) -> Texts:
        part = slice(len(self.train.texts) - self.held_out, None)
        return self.test or Texts(
            self.train.texts[part], self.train.labels[part], self.train.places[part], self.train.rows[part]
        )


class Corpus:
    def __init__(
        self, benchmark: Benchmark, folder: Path, data: Path | None, validation: bool, in_words: bool = False
    ) -> None:
        """With `validation`, no test split is opened."""
        self.benchmark, self._in_words = benchmark, in_words
        self._folder, self._data, self._validation = folder, data, validation
        self._selections: dict[str, list[Selection]] = {}

    @property
    def is_local(self) -> bool:
        return not any(needs_download(task, self._folder, self._data) for task in self.benchmark.tasks)

    @cached_property
    def scans(self) -> Scans:
        scans: Scans = {}
        for task in self.benchmark.tasks:
            train = scans[task.name, "train"] = self._scan(task, "train")
            check_is_label_column(train)
            if split := self._scored_split(task):
                scored = scans[task.name, split] = self._scan(task, split)
                if shared := shared_file(train.source, scored.source):
                    raise InputError(f"{shared}: {task.overlap_message('train', split)}")
                # The one case that names do not settle, and in which the test file is open already.
                if split == "validation" and task.same_name("validation", "test"):
                    test = open_source(task, "test", self._folder, self._data)
                    if shared := shared_file(scored.source, test):
                        raise InputError(f"{shared}: {task.overlap_message('validation', 'test')}")
        return scans

    def _scored_split(self, task: TaskSpec) -> Split | None:
        """None where the examples to score are held out of the training source."""
        if self._validation:
            return "validation" if task.validation else None
        return "test" if task.has_test_split else None

    def _scan(self, task: TaskSpec, split: Split) -> Scan:
        source = open_source(task, split, self._folder, self._data)
        found = scan(source, task.label_rules(split))
        all_marked = found.classes == ["-1"] and task.unlabelled is None and not found.named
        if not found.classes or (all_marked and split != "train"):
            raise InputError(
                f"{source.name}: the {split} split of {task.subject} has no labels. All {len(found.codes):,} "
                "examples are marked as unlabelled, as when a publisher hides them. Name another split"
                + ("." if split == "train" else f", or leave `{split}` out to hold out training examples.")
            )
        expected = task.public_rows.get(split, len(found.labels))
        if self._data is None and len(found.labels) != expected:
            raise InputError(
                f"the download of {task.folder or task.name} has {len(found.labels):,} {split} examples, "
                f"not {expected:,}; pass --data DIR with the files"
            )
        return found

    def _scans_of(self, task: TaskSpec) -> dict[Split, Scan]:
        return {split: found for (name, split), found in self.scans.items() if name == task.name}

    @cached_property
    def classes(self) -> dict[tuple[str, str], int]:
        """The head's output for each (label space, label)."""
        classes = head_classes(self.benchmark.tasks, self.scans)
        return answer_classes(list(classes)) if self._in_words else classes

    @cached_property
    def class_names(self) -> list[str]:
        """By the head's output, as the training files spell them."""
        names = {
            self.classes[task.space, label]: name
            for task in reversed(self.benchmark.tasks)
            for found in [self.scans[task.name, "train"]]
            for label, name in zip(found.classes, found.spelt, strict=True)
        }
        return [names[output] for output in range(len(names))]

    @cached_property
    def _assignments(self) -> list[Assignment]:
        split = self.benchmark.split
        return assignments(split, [label for _, label in self.classes]) if split else []

    def class_groups(self, order: int) -> dict[str, list[int]] | None:
        """The head's outputs that each task of a split has in an order, which is counted from 1."""
        if not self.benchmark.split:
            return None
        if not 1 <= order <= len(self._assignments):
            raise InputError(f"there is no order {order}; choose from 1-{len(self._assignments)}")
        return dict(zip(self.benchmark.titles, map(list, self._assignments[order - 1]), strict=True))

    @cached_property
    def fingerprint(self) -> str:
        """Of the examples as read, whatever their format, place or sample size."""
        tasks = [
            [
                task.name,
                None if task.has_test_split else task.test_share,
                [
                    [found.content_hash, self._outputs(task, found).tolist()]
                    for found in self._scans_of(task).values()
                ],
            ]
            for task in self.benchmark.tasks
        ]
        split = self.benchmark.split
        options = {"keep_order": self.benchmark.keep_order, "sizes": split and split.sizes}
        return digest([self.benchmark.clean, tasks, *self._assignments, *filter(options.get, options)])

    @cached_property
    def origin(self) -> Literal["synthetic", "public", "local"]:
        if self.benchmark.synthetic:
            return "synthetic"
        return "public" if all(map(self._is_public, self.benchmark.tasks)) else "local"

    def _is_public(self, task: TaskSpec) -> bool:
        scans = self._scans_of(task)
        if task.folder:
            return all(is_published_file(task, split, found.source) for split, found in scans.items())
        if task.dataset:
            return needs_download(task, self._folder, self._data)
        return task.public_rows.get("train") == len(scans["train"].labels)

    def notes(self) -> list[str]:
        """Warnings of what was skipped or assumed, each of which names its file."""
        lines = []
        for task in self.benchmark.tasks:
            scans = self._scans_of(task)
            for split, found in scans.items():
                if is_published_file(task, split, found.source):
                    # Its quirks are known, and no user can mend them.
                    continue
                notes = found.notes + (lone_examples(found) if split == "train" else [])
                if task.source_name(split) in task.files:
                    notes.append(
                        "its SHA-256 is not the published file's, so the results count as on local data"
                    )
                if split != "train" and found.content_hash == scans["train"].content_hash:
                    notes.append(f"its {split} examples are the very ones that are trained on")
                lines += [f"{found.source.name}: {note}" for note in notes]
        return list(dict.fromkeys(lines))

    def training_rows(self) -> dict[str, int]:
        """How many examples each task has to sample from. In a split, that is an even share of the pool."""
        counts = []
        for task in self.benchmark.tasks:
            train = self.scans[task.name, "train"]
            held = 0 if task.has_test_split else held_out_count(train, len(train.labels), task.test_share)
            counts.append((len(train.labels) - held) // self.benchmark.tasks_per_source)
        return dict(zip(self.benchmark.titles, itertools.cycle(counts)))

    def sample(self, settings: Settings) -> list[TaskTexts]:
        """One for each source, so a split gives its whole pool."""
        sample = []
        for chosen in self._select(settings):
            task, train = chosen.task, chosen.source
            self._check_every_task_has_examples(chosen)
            if self._validation and not task.validation:
                rows = np.concatenate([chosen.trained, chosen.scored])
                sample.append(
                    TaskTexts(
                        task.name, self._texts(task, train, chosen.sampled, rows), None, len(chosen.scored)
                    )
                )
            else:
                scored = self._texts(task, chosen.scored_source, chosen.scored)
                sample.append(TaskTexts(task.name, self._texts(task, train, chosen.trained), scored, 0))
        return sample

    def overlap(self, sample: list[TaskTexts]) -> dict[str, float]:
        """By source, the share of its scored texts that are trained on under the same labels, if any are."""
        trained: dict[str, set[str]] = {}
        pairs = list(zip(self.benchmark.tasks, sample, strict=True))
        for task, texts in pairs:
            end = len(texts.train.texts) - texts.held_out
            trained.setdefault(task.space, set()).update(map(folded, texts.train.texts[:end]))
        shares = {
            task.name: fmean(folded(text) in trained[task.space] for text in texts.test.texts)
            for task, texts in pairs
            if texts.test
        }
        return {name: round(share, 6) for name, share in shares.items() if share}

    def sample_notes(self, settings: Settings) -> list[str]:
        notes = []
        for chosen in self._select(settings):
            train = chosen.source
            counts = np.bincount(train.labels[chosen.trained], minlength=len(train.classes))
            if missing := [train.classes[index] for index in np.flatnonzero(counts == 0)]:
                shown = ", ".join(map(repr, missing[:_LABELS_SHOWN])) + ", ..." * (
                    len(missing) > _LABELS_SHOWN
                )
                notes.append(
                    f"{train.source.name}: {len(missing):,} of the {len(counts):,} classes of "
                    f"{chosen.task.subject} get no training example ({shown}); "
                    "raise train_size, or add examples of them"
                )
        return notes

    def _select(self, settings: Settings) -> list[Selection]:
        key = digest([getattr(settings, name) for name in SAMPLE_KEYS])
        if key not in self._selections:
            scans = [self._scans_of(task) for task in self.benchmark.tasks]
            self._selections[key] = select(self.benchmark, scans, settings, self._validation)
        return self._selections[key]

    def _check_every_task_has_examples(self, chosen: Selection) -> None:
        for use, source, rows in (
            ("train on", chosen.source, chosen.trained),
            ("score", chosen.scored_source, chosen.scored),
        ):
            present = set(self._outputs(chosen.task, source)[np.unique(source.labels[rows])].tolist())
            for order, groups in enumerate(self._assignments, 1):
                if empty := [number for number, group in enumerate(groups, 1) if present.isdisjoint(group)]:
                    raise InputError(
                        f"{source.source.name}: task {empty[0]} of order {order} would have no "
                        f"example to {use}; take a larger sample, or fewer tasks"
                    )

    def _texts(self, task: TaskSpec, source: Scan, rows: Rows, reordered: Rows | None = None) -> Texts:
        places = np.arange(len(rows))
        if reordered is not None:
            places[reordered.argsort()] = rows.argsort()
        read, labels = source.texts(rows), self._outputs(task, source)[source.labels[rows[places]]]
        pieces = [pieces_of(read[place]) if task.prompt else ("", read[place], "") for place in places]
        if self.benchmark.clean:
            pieces = [tuple(clean(one) if n % 2 else one for n, one in enumerate(some)) for some in pieces]
        return Texts(
            list(map("".join, pieces)), labels, places, rows[places], pieces if task.prompt else None
        )

    def _outputs(self, task: TaskSpec, source: Scan) -> NDArray[np.int64]:
        return np.array([self.classes[task.space, label] for label in source.classes], dtype=np.int64)
