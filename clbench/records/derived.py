"""What follows from one run's record, however old it is."""

from collections.abc import Sequence
from statistics import fmean

from clbench.records.record import Record


def accuracy_matrix(run: Record) -> list[list[float]] | None:
    """[t][j] is the accuracy on task j after task t, for j up to t. None unless they came one by one."""
    tasks, curve = run.identity.tasks, run.result.curve
    if not run.method.continual or len(curve) != len(tasks):
        return None
    return [[stage[task] for task in tasks[:seen]] for seen, stage in enumerate(curve, 1)]


def seen_accuracies(run: Record) -> list[float]:
    """After each task, the accuracy on the tasks seen so far, averaged as the final score is."""
    weights = [run.rows[task][1] if run.benchmark.is_split else 1 for task in run.identity.tasks]
    return [fmean(stage, weights[: len(stage)]) for stage in accuracy_matrix(run) or []]


def incremental_accuracy(run: Record) -> float | None:
    return fmean(seen) if (seen := seen_accuracies(run)) else None


def forgetting_of(run: Record) -> float | None:
    return forgetting(matrix) if (matrix := accuracy_matrix(run)) and len(matrix) > 1 else None


def machine_of(run: Record) -> str | None:
    """What did the run's arithmetic."""
    found = run.environment
    instructions = f" ({found['instructions']})" if "instructions" in found else ""
    return found.get("gpu") or (found["cpu"] + instructions if "cpu" in found else None)


def forgetting(matrix: Sequence[Sequence[float]]) -> float:
    """`matrix[t][j]` is the accuracy on task j after task t. The mean fall from each task's peak."""
    last = len(matrix) - 1
    return fmean(max(row[task] for row in matrix[task:last]) - matrix[last][task] for task in range(last))


def backward_transfer(matrix: Sequence[Sequence[float]]) -> float:
    """The mean change in each task's accuracy from just after its training to the end."""
    return fmean(matrix[-1][task] - matrix[task][task] for task in range(len(matrix) - 1))
