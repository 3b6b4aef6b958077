"""What a run has counted so far, and the record's outcome that follows from it and the final scores."""

from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import torch

from clbench.data.streams import Stream
from clbench.records.predictions import NO_ANSWER
from clbench.records.record import Outcome
from clbench.training.method.strategy import Strategy
from clbench.training.method.stream import Task
from clbench.training.scoring import answers, are_right
from clbench.training.setup import Setup


@dataclass
class Progress:
    tasks_trained: int = 0
    # Of the pass in training.
    batches: int = 0
    # After each earlier task, the accuracy on the test sample of each task so far.
    curve: list[dict[str, float]] = field(default_factory=list)
    # By episode: how many distinct words occur once in memory, twice, and so on.
    unigrams: dict[int, dict[int, int]] = field(default_factory=dict)
    # The most at the end of any task. Bytes are None for a state that cannot be serialised.
    memory_peak: int = 0
    examples_outside: int = 0
    state_bytes: int | None = 0
    other_bytes: int | None = 0
    train_flops: float = 0
    test_flops: float = 0
    seconds: float = 0.0
    # How many of the stream's examples were predicted before they were learned from, and how many rightly.
    predicted: int = 0
    predicted_right: int = 0
    online_flops: float = 0
    anytime: list[float] = field(default_factory=list)


def accuracies(scored: list[Task], sample: int | None = None) -> dict[str, float]:
    return {task.name: _percent(are_right(task)[:sample]) for task in scored}


def classes_by_task(train: list[Task], test: list[Task]) -> dict[str, list[int]]:
    labels = {task.name: task.y for task in train}
    return {task.name: torch.cat([labels[task.name], task.y]).unique().tolist() for task in test}


def outcome_of(
    progress: Progress, strategy: Strategy, setup: Setup, scored: list[Task], classes: dict[str, list[int]]
) -> Outcome:
    tally, stream = strategy.tally, setup.stream
    measures: dict[str, Any] = {
        "macro_f1": macro_f1(torch.cat([task.y for task in scored]), torch.cat(list(map(answers, scored)))),
        # The accuracy when only the classes of an example's own task compete.
        "task_aware": average([are_right(task, classes[task.name]) for task in scored], stream),
        "state_bytes": progress.state_bytes,
        "bytes_outside_memory": progress.other_bytes,
        "train_flops": round(progress.train_flops),
        "test_flops": round(progress.test_flops + progress.online_flops),
    }
    if progress.predicted:
        measures |= {
            "online": 100 * progress.predicted_right / progress.predicted,
            "online_delay": stream.online_delay,
        }
    if curve := progress.anytime:
        measures |= {
            "anytime": fmean(curve),
            "eval_every": stream.eval_every,
            "anytime_curve": [round(score, 3) for score in curve],
        }
    return Outcome.model_validate(
        {
            "accuracy": accuracies(scored),
            "curve": [*progress.curve, accuracies(scored, setup.settings.curve_size)],
            "overall": average(list(map(are_right, scored)), stream) if stream.pools_scores else None,
            "optimizer_steps": tally.optimizer_steps,
            # Reads of a buffer that is not ours cannot be seen.
            "memory_reads": None if progress.examples_outside else tally.memory_reads,
            "memory_peak": progress.memory_peak,
            "mean_loss": float(tally.loss_sum) / max(strategy.clock.train_iterations, 1),
            "unigrams": progress.unigrams,
            "seconds": round(progress.seconds, 3),
            "warnings": tally.warnings,
        }
        | measures
    )


def average(rights: list[torch.Tensor], stream: Stream) -> float:
    return _percent(torch.cat(rights)) if stream.pools_scores else fmean(map(_percent, rights))


def macro_f1(labels: torch.Tensor, given: torch.Tensor) -> float:
    """In percent, over the classes that are a label or an answer. No answer is a miss, and not a class."""
    counted = labels[labels == given], torch.cat([labels, given[given != NO_ANSWER]])
    hits, occurrences = (some.bincount(minlength=int(counted[1].max()) + 1).double() for some in counted)
    return 100 * float((2 * hits / occurrences)[occurrences > 0].mean())


def _percent(right: torch.Tensor) -> float:
    return 100 * int(right.sum()) / len(right)
