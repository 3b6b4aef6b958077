"""One run: train on each task in turn, score after each, and keep a checkpoint."""

import copy
import re
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from types import ModuleType
from typing import Any

import torch
from torch import nn

from clbench.execution.jobs import RunJob
from clbench.models.chunks import Limits
from clbench.models.classifier import Classifier
from clbench.records.record import Outcome
from clbench.training.census import rows_outside_memory
from clbench.training.checkpoint import Checkpoint
from clbench.training.data import Data
from clbench.training.meta import MetaStrategy
from clbench.training.seeding import derive_seed, global_state, seed_globals, set_global_state, shielded
from clbench.training.state import StateKeeper, UnsavableError
from clbench.training.strategy import Strategy
from clbench.training.stream import Experience, Task, shuffled

TEST_BATCH_ROWS = 500
# The episodes of the paper's Figure 2.
UNIGRAM_EPISODES = (50, 150, 250)


@dataclass
class Progress:
    tasks_trained: int = 0
    # Of the task in training.
    batches: int = 0
    # For each finished evaluation of one test set: rows right in the curve's sample, and in all.
    scores: list[list[int]] = field(default_factory=list)
    # The same for the evaluation under way, and its finished batches.
    scoring: list[int] = field(default_factory=lambda: [0, 0, 0])
    memory_peak: int = 0
    rows_outside_memory: int = 0
    unigrams: dict[int, dict[int, int]] = field(default_factory=dict)
    seconds: float = 0.0


def build_strategy(
    method: type[Strategy], job: RunJob, data: Data, limits: Limits | None = None, loggers: Sequence[Any] = ()
) -> Strategy:
    settings, device = job.settings, torch.device(job.device)
    encoder, width = None, data.train[0].x.shape[1]
    if not settings.frozen:
        from clbench.models.encoders import load_encoder

        encoder = copy.deepcopy(load_encoder(job.encoder_folder, mean_pooled=False))
        encoder.limits, width = limits or Limits.default(device), encoder.width
    model = build_model(encoder, width, method.hidden_layer, job)
    return method(model=model, settings=settings, options=job.options, device=device, loggers=loggers)


def build_model(encoder: nn.Module | None, width: int, hidden_layer: bool, job: RunJob) -> Classifier:
    """Also seeds the global generators for the run."""
    settings = job.settings
    seed_globals(derive_seed("head", job.seed))
    hidden_width = settings.hidden_width if hidden_layer or settings.frozen else None
    model = Classifier(encoder, width, hidden_width, job.classes, settings.precision == "bf16")
    seed_globals(derive_seed("training", job.seed))
    return model.to(job.device)


class Run:
    def __init__(
        self,
        strategy: Strategy,
        job: RunJob,
        data: Data,
        checkpoint: Checkpoint,
        code: Iterable[ModuleType] = (),
    ) -> None:
        self.strategy, self._job, self._data, self._checkpoint = strategy, job, data, checkpoint
        self._started = time.perf_counter()
        by_name = {task.name: task for task in data.train}
        self._stream = strategy.arrange_stream([shuffled(by_name[name], job.seed) for name in job.order])
        self._keeper = StateKeeper(strategy, code)
        self.progress = Progress()

    def snapshot(self, generators: dict[str, Any] | None = None) -> dict[str, Any]:
        """Raises UnsavableError unless the run can go on from it exactly."""
        strategy = self.strategy
        if self.progress.batches and (
            strategy.dataloader is not strategy._batches or strategy.train_epochs != 1
        ):
            raise UnsavableError("a plugin replaced the data loader")
        return {
            "progress": asdict(self.progress) | {"seconds": self._seconds()},
            "strategy": self._keeper.capture(),
            "generators": generators or global_state(),
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        self._keeper.restore(snapshot["strategy"])
        self.progress = Progress(**copy.deepcopy(snapshot["progress"]))
        set_global_state(snapshot["generators"])

    def advance(self, tasks: int | None = None) -> None:
        """Goes on until that many tasks, or all, are trained and scored."""
        progress, tests = self.progress, self._data.test
        for finished, task in enumerate(self._stream[:tasks], 1):
            if progress.tasks_trained < finished:
                self.strategy._train_task(task, progress.batches, self._after_step)
                progress.tasks_trained, progress.batches = finished, 0
                self._count_memory()
                self._enforce_budget()
            while len(progress.scores) < finished * len(tests):
                self.score(len(progress.scores) % len(tests), whole=finished == len(self._stream))

    def _count_memory(self) -> None:
        progress, memory = self.progress, self.strategy.memory
        outside = rows_outside_memory(self.strategy, self._data.index)
        progress.rows_outside_memory = max(progress.rows_outside_memory, outside)
        progress.memory_peak = max(progress.memory_peak, memory.peak, len(memory) + outside)

    def _enforce_budget(self) -> None:
        progress, budget = self.progress, self._job.options.get("memory_size")
        if isinstance(budget, int) and progress.memory_peak > budget:
            raise ValueError(
                f"the method holds {progress.memory_peak:,} rows, over its memory_size of {budget:,}"
            )

    def _after_step(self) -> None:
        strategy = self.strategy
        assert strategy._batches is not None
        self.progress.batches = max(strategy._batches.position, 1)
        episode = strategy.clock.train_iterations
        if episode in UNIGRAM_EPISODES and isinstance(strategy, MetaStrategy) and strategy.memory.per_class:
            self.progress.unigrams[episode] = self._count_unigrams()
        self._checkpoint.save_if_due(self.snapshot)

    def _count_unigrams(self) -> dict[int, int]:
        """How many distinct words occur once in memory, how many twice, and so on. The words are not kept."""
        stored = self.strategy.memory.peek()
        places = self._data.index.find(stored[0]) if stored else []
        text = " ".join(self._data.train_texts[task][row] for task, row in places)
        return dict(sorted(Counter(Counter(re.findall(r"\w+", text.lower())).values()).items()))

    def score(self, number: int, whole: bool) -> None:
        strategy, progress, sample = self.strategy, self.progress, self._job.settings.curve_size
        test = self._data.test[number].take(slice(None if whole else sample))
        draw = ("test", self._job.seed, progress.tasks_trained, test.name)
        with shielded() as training_generators:

            def after_batch() -> None:
                assert strategy._batches is not None
                if (done := strategy._batches.position) > progress.scoring[2]:
                    first = (done - 1) * TEST_BATCH_ROWS
                    right = _predictions(strategy, test.y[first : first + TEST_BATCH_ROWS])
                    progress.scoring[0] += int(right[: max(sample - first, 0)].sum())
                    progress.scoring[1:] = progress.scoring[1] + int(right.sum()), done
                    self._checkpoint.save_if_due(lambda: self.snapshot(training_generators))
                # Each batch has its own seed, so that scoring can resume at any of them.
                seed_globals(derive_seed(*draw, done))

            seed_globals(derive_seed(*draw))
            # A copy, because the worker's later runs read the same rows.
            experience = Experience(
                Task(test.name, test.x.clone(), test.y.clone()), TEST_BATCH_ROWS, number, "test"
            )
            strategy._predict_task(experience, progress.scoring[2], after_batch)
        progress.scores.append(progress.scoring[:2])
        progress.scoring = [0, 0, 0]

    def _seconds(self) -> float:
        return self.progress.seconds + time.perf_counter() - self._started

    def outcome(self) -> Outcome:
        progress, strategy, tests = self.progress, self.strategy, self._data.test
        stages = [
            progress.scores[start : start + len(tests)]
            for start in range(0, len(progress.scores), len(tests))
        ]
        sample = self._job.settings.curve_size
        return Outcome(
            accuracy={
                test.name: 100 * right[1] / len(test) for test, right in zip(tests, stages[-1], strict=True)
            },
            curve=[
                {
                    test.name: 100 * right[0] / min(sample, len(test))
                    for test, right in zip(tests, stage, strict=True)
                }
                for stage in stages
            ],
            optimizer_steps=strategy.tally.optimizer_steps,
            # Reads of a buffer that is not ours cannot be seen.
            memory_reads=None if progress.rows_outside_memory else strategy.tally.memory_reads,
            memory_peak=progress.memory_peak,
            mean_loss=float(strategy.tally.loss_sum) / max(strategy.clock.train_iterations, 1),
            unigrams=progress.unigrams,
            seconds=round(self._seconds(), 3),
        )


def _predictions(strategy: Strategy, labels: torch.Tensor) -> torch.Tensor:
    """Which rows of the batch just scored are right."""
    scores = strategy.mb_output.cpu()
    if scores.shape != (len(labels), strategy.classes):
        raise ValueError(
            f"predict() must give a score for each row and class, not the shape {tuple(scores.shape)}"
        )
    if scores.isnan().any():
        raise FloatingPointError("the model's scores are not finite")
    return scores.argmax(1) == labels
