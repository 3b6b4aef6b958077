"""One run: train on each task in turn, score after each, and keep a checkpoint."""

import copy
import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from types import ModuleType
from typing import Any

import torch

from clbench.records.record import Outcome
from clbench.training.census import rows_outside_memory
from clbench.training.checkpoint import Checkpoint
from clbench.training.data import Data
from clbench.training.measures import MEASURES
from clbench.training.seeding import derive_seed, global_state, seed_globals, set_global_state, shielded
from clbench.training.setup import Setup
from clbench.training.state import StateKeeper, UnsavableError
from clbench.training.strategy import Strategy, train_task
from clbench.training.stream import Batches, Experience, Task, class_balanced, shuffled

TEST_BATCH_ROWS = 500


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
    seconds: float = 0.0


class Run:
    def __init__(
        self,
        strategy: Strategy,
        setup: Setup,
        data: Data,
        checkpoint: Checkpoint,
        code: Iterable[ModuleType] = (),
    ) -> None:
        self.strategy, self._setup, self._data, self._checkpoint = strategy, setup, data, checkpoint
        self._started = time.perf_counter()
        by_name = {task.name: task for task in data.train}
        self._stream = strategy.arrange_stream([shuffled(by_name[name], setup.seed) for name in setup.order])
        self._keeper = StateKeeper(strategy, code)
        self._measures = [kind() for kind in MEASURES]
        self.progress = Progress()

    def snapshot(self, generators: dict[str, Any] | None = None) -> dict[str, Any]:
        """Raises UnsavableError unless the run can go on from it exactly."""
        strategy = self.strategy
        if self.progress.batches and (
            strategy.dataloader is not strategy.experience.batches or strategy.train_epochs != 1
        ):
            raise UnsavableError("a plugin replaced the data loader")
        return {
            "progress": asdict(self.progress) | {"seconds": self._seconds()},
            "measures": [copy.deepcopy(vars(measure)) for measure in self._measures],
            "strategy": self._keeper.capture(),
            "generators": generators or global_state(),
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        if len(snapshot.get("measures", ())) != len(self._measures):
            raise UnsavableError("its checkpoint is from another version of clbench")
        self._keeper.restore(snapshot["strategy"])
        self.progress = Progress(**copy.deepcopy(snapshot["progress"]))
        for measure, state in zip(self._measures, snapshot["measures"], strict=True):
            vars(measure).update(copy.deepcopy(state))
        set_global_state(snapshot["generators"])

    def advance(self, tasks: int | None = None) -> None:
        """Goes on until that many tasks, or all, are trained and scored."""
        progress, tests = self.progress, self._data.test
        for finished, task in enumerate(self._stream[:tasks], 1):
            if progress.tasks_trained < finished:
                self._train(task)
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
        progress, budget = self.progress, self._setup.options.get("memory_size")
        if isinstance(budget, int) and progress.memory_peak > budget:
            raise ValueError(
                f"the method holds {progress.memory_peak:,} rows, over its memory_size of {budget:,}"
            )

    def _train(self, task: Task) -> None:
        strategy = self.strategy
        sizes: int | list[int] = self._setup.settings.batch_size
        if rows_per_class := getattr(strategy, "rows_per_class", None):
            task, sizes = class_balanced(task, rows_per_class)
        batches = Batches(task, sizes, self.progress.batches)
        index = strategy.clock.train_exp_counter
        train_task(strategy, Experience(task, batches, index, "train", self._after_step))
        for measure in self._measures:
            measure.after_task(strategy, self._data)

    def _after_step(self) -> None:
        self.progress.batches = max(self.strategy.experience.batches.position, 1)
        for measure in self._measures:
            measure.after_step(self.strategy, self._data)
        self._checkpoint.save_if_due(self.snapshot)

    def score(self, number: int, whole: bool) -> None:
        strategy, progress, sample = self.strategy, self.progress, self._setup.settings.curve_size
        test = self._data.test[number].take(slice(None if whole else sample))
        # A copy, because a method may write to its batches.
        own = Task(test.name, test.x.clone(), test.y.clone())
        batches = Batches(own, TEST_BATCH_ROWS, progress.scoring[2])
        draw = ("test", self._setup.seed, progress.tasks_trained, test.name)
        with shielded() as training_generators:

            def after_batch() -> None:
                if (done := batches.position) > progress.scoring[2]:
                    first = (done - 1) * TEST_BATCH_ROWS
                    right = _predictions(strategy, test.y[first : first + TEST_BATCH_ROWS])
                    progress.scoring[0] += int(right[: max(sample - first, 0)].sum())
                    progress.scoring[1:] = progress.scoring[1] + int(right.sum()), done
                    self._checkpoint.save_if_due(lambda: self.snapshot(training_generators))
                # Each batch has its own seed, so that scoring can resume at any of them.
                seed_globals(derive_seed(*draw, done))

            seed_globals(derive_seed(*draw))
            strategy.eval(Experience(own, batches, number, "test", after_batch))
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
        sample = self._setup.settings.curve_size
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
            seconds=round(self._seconds(), 3),
            **{measure.name: measure.value for measure in self._measures},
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
