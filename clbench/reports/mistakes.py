"""Where a method's wrong answers go, by the tasks that own the classes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from clbench.records.predictions import NO_ANSWER, Predictions
from clbench.records.record import Record
from clbench.reports.results import Results

KINDS = ("Own task", "Last task", "Other tasks", "No answer")


@dataclass(frozen=True)
class Mistakes:
    """Of one run. Tasks are counted by their place in its order."""

    # Wrong answers of each of the KINDS.
    kinds: NDArray[np.int64]
    # [task of the example][task whose class was answered]. A shared class counts for the example's own task
    # if that has it, and otherwise for the latest that does.
    confusion: NDArray[np.int64]
    # Of each task.
    examples: NDArray[np.int64]

    @classmethod
    def of(cls, predictions: Predictions, tasks: int) -> "Mistakes":
        task, label, predicted = predictions.task, predictions.label, predictions.predicted
        # The spare last column is NO_ANSWER's.
        owns = np.zeros((tasks, max(label.max(), predicted.max()) + 2), bool)
        owns[task, label] = True
        latest = np.where(owns.any(0), tasks - 1 - owns[::-1].argmax(0), -1)
        owner = np.where(owns[task, predicted], task, latest[predicted])
        kind = np.select([predicted == NO_ANSWER, owner == task, owner == tasks - 1], [3, 0, 1], 2)
        confusion = np.zeros((tasks, tasks), np.int64)
        np.add.at(confusion, (task[owner >= 0], owner[owner >= 0]), 1)
        return cls(np.bincount(kind[predicted != label], minlength=len(KINDS)), confusion, np.bincount(task))


def mistakes_of(results: Results, runs: list[Record]) -> list[Mistakes]:
    """Empty unless every run has its predictions, and where all tasks share a class."""
    paths = [path for run in runs if (path := results.predictions(run))]
    if not paths or len(paths) < len(runs):
        return []
    found, tasks = list(map(Predictions.load, paths)), len(results.benchmark.tasks)
    shared = set.intersection(*(set(found[0].label[found[0].task == task]) for task in range(tasks)))
    return [] if shared else [Mistakes.of(predictions, tasks) for predictions in found]
