"""Which of each task's examples are trained on and which are scored."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from clbench.data.copies import Keys, keys_of
from clbench.data.readers.scan import Scan
from clbench.data.sampling import Rows, Sampler
from clbench.data.spec import Benchmark
from clbench.data.task_spec import Split, TaskSpec
from clbench.records.settings import Settings
from clbench.support.errors import InputError

# The settings on which a sample depends.
SAMPLE_KEYS = ("train_size", "test_size", "curve_size", "sample_seed", "validation_share")


@dataclass
class Selection:
    task: TaskSpec
    source: Scan
    sampler: Sampler
    trained: Rows
    scored_source: Scan
    scored: Rows
    # The training sample, before any of it is held out for validation.
    sampled: Rows


def select(
    benchmark: Benchmark, scans: list[dict[Split, Scan]], settings: Settings, validation: bool
) -> list[Selection]:
    """`scans` has one entry for each of the benchmark's tasks."""

    def take(task: TaskSpec, sampler: Sampler, rows: Rows, key: str) -> Rows:
        size, tasks = getattr(settings, key), benchmark.tasks_per_source
        if size and size * tasks > len(rows) and benchmark.exact_sizes:
            raise InputError(
                f"{key} is {size:,}, but {'a task' if benchmark.split else task.name} has "
                f"{len(rows) // tasks:,} examples; try --set {key}={len(rows) // tasks}"
            )
        return sampler.first(rows, size and size * tasks)

    chosen = []
    for task, found in zip(benchmark.tasks, scans, strict=True):
        train, sampler = found["train"], Sampler(found["train"].labels, settings.sample_seed)
        source = found.get("validation" if validation else "test", train)
        chosen.append(
            Selection(task, train, sampler, sampler.order, source, sampler.order[:0], sampler.order)
        )
    _hold_out(chosen, benchmark.clean, lambda task: 0 if task.has_test_split else task.test_share)
    for one in chosen:
        one.sampled = one.trained = take(one.task, one.sampler, one.trained, "train_size")
    if validation:
        _hold_out(chosen, benchmark.clean, lambda task: 0 if task.validation else settings.validation_share)
    for one in chosen:
        scoring = one.sampler
        if one.scored_source is not one.source:
            scoring = Sampler(one.scored_source.labels, settings.sample_seed)
            one.scored = scoring.order
        if not validation:
            one.scored = take(one.task, scoring, one.scored, "test_size")
        one.scored = scoring.starting_evenly(one.scored, settings.curve_size)
    return chosen


def _hold_out(chosen: list[Selection], cleaned: bool, share_of: Callable[[TaskSpec], float]) -> None:
    """All copies of a text go to one side, in all of the tasks that share its labels."""
    for space in {one.task.space: None for one in chosen if share_of(one.task)}:
        placed = held = np.empty(0, np.int64)
        # First those that hold out nothing, and so have no choice.
        for one in sorted(chosen, key=lambda one: share_of(one.task) > 0):
            if one.task.space != space:
                continue
            rows, keys = one.trained, keys_of(one.source, one.trained, cleaned)
            if share := share_of(one.task):
                new = _one_of_each(one, keys)
                new = rows[new[~np.isin(keys[new], placed)]]
                _, drawn = one.sampler.hold_out(new, held_out_count(one.source, len(new), share))
                held = np.concatenate([held, keys[np.isin(rows, drawn)]])
                one.trained, one.scored = rows[~np.isin(keys, held)], rows[np.isin(keys, held)]
                if not (len(one.trained) and len(one.scored)):
                    raise InputError(
                        f"{one.task.subject} has too few training examples with a text of their own "
                        f"({len(new)}) to hold any out"
                    )
            placed = np.concatenate([placed, keys])


def _one_of_each(chosen: Selection, keys: Keys) -> Rows:
    """The place in `trained` of one copy of each text, in order.

    The copy that comes first in the file has a random place, so that a text is as likely to be held out
    as any other. A class's opening example goes before that, so that the class is trained on.
    """
    priority = chosen.trained.copy()
    priority[np.unique(chosen.source.labels[chosen.trained], return_index=True)[1]] = -1
    places = priority.argsort(kind="stable")
    return np.sort(places[np.unique(keys[places], return_index=True)[1]])


def held_out_count(train: Scan, texts: int, share: float) -> int:
    """It leaves at least as many as there are classes."""
    return max(min(max(round(texts * share), 1), texts - len(train.classes)), 0)
