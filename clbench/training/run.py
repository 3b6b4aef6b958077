"""One run: train on each task in turn, score after each, and keep a checkpoint."""

import copy
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

import torch
from torch import Tensor

from clbench.records.record import Outcome
from clbench.support.errors import InputError
from clbench.training.census import Census, take_census
from clbench.training.checkpoint import Checkpoint
from clbench.training.context import context, undeclared_identity
from clbench.training.data import Data, grouped
from clbench.training.declarations import declared
from clbench.training.measures import MEASURES
from clbench.training.meta import MetaStrategy
from clbench.training.seeding import derive_seed, global_state, seed_globals, set_global_state, shielded
from clbench.training.setup import Setup
from clbench.training.snapshot import UnsavableError
from clbench.training.soundness import check_finite, check_what_is_scored, checked_scores
from clbench.training.state import capture, pour_again, restore
from clbench.training.strategy import Strategy, follower_of, train_task
from clbench.training.stream import (
    Batches,
    Experience,
    ScoredExperience,
    Task,
    class_balanced,
    joined,
    shuffled,
)

TEST_BATCH_ROWS = 500
_SNAPSHOT_VERSION = 2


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
    # At the end of the latest task.
    census: Census

    def __init__(self, strategy: Strategy, setup: Setup, data: Data, checkpoint: Checkpoint) -> None:
        self.strategy, self.data = strategy, data
        self._started = time.perf_counter()
        self._context = context(strategy)
        self._shuffled = {
            task.name: shuffled(task, setup.seed) for task in data.train if task.name in setup.order
        }
        self._measures = [kind() for kind in MEASURES]
        self._resumed_scoring: dict[str, Any] | None = None
        self.progress = Progress()
        self._stream = strategy.arrange_stream([self._shuffled[name] for name in setup.order])
        if setup.joins_tasks:
            self._stream = [joined(self._stream)]
        self._become(setup, checkpoint)

    @property
    def stages(self) -> int:
        return len(self._stream)

    def follow(self, setup: Setup, checkpoint: Checkpoint) -> None:
        """Goes on as another run that has been the same so far, and that does not arrange its other tasks."""
        self._become(setup, checkpoint)
        self._stream[1:] = [self._shuffled[name] for name in setup.order[1 : self.stages]]

    def _become(self, setup: Setup, checkpoint: Checkpoint) -> None:
        self.setup, self._checkpoint = setup, checkpoint
        self.tests, trains = self.data.test, self.data.train
        if setup.test_groups:
            self.tests, trains = grouped(self.tests, setup.test_groups), grouped(trains, setup.test_groups)
        # Each task's own.
        self.classes = {
            train.name: torch.cat([test.y, train.y]).unique().tolist()
            for train in trains
            for test in self.tests
            if test.name == train.name
        }

    def snapshot(self, generators: dict[str, Any] | None = None) -> dict[str, Any]:
        """Raises UnsavableError."""
        strategy = self.strategy
        if self.progress.batches and (
            strategy.dataloader is not strategy.experience.batches or strategy.dataloader.readers > 1
        ):
            raise UnsavableError("a plugin replaced the data loader, or reads it too")
        strategy.memory.trim()
        return {
            "version": _SNAPSHOT_VERSION,
            "progress": asdict(self.progress) | {"seconds": self._seconds()},
            "measures": {measure.name: copy.deepcopy(vars(measure)) for measure in self._measures},
            "served": list(self._context.served),
            "strategy": capture(self._context.graph),
            "generators": generators or global_state(),
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        """Raises UnsavableError unless the state comes back whole."""
        names = [measure.name for measure in self._measures]
        if snapshot.get("version") != _SNAPSHOT_VERSION or list(snapshot["measures"]) != names:
            raise UnsavableError("its checkpoint is from another version of clbench")
        restore(self._context.graph, snapshot["strategy"])
        self.progress = Progress(**copy.deepcopy(snapshot["progress"]))
        self._resumed_scoring = snapshot["strategy"] if self.progress.scoring[2] else None
        for measure in self._measures:
            vars(measure).update(copy.deepcopy(snapshot["measures"][measure.name]))
        self._context.served.extend(snapshot["served"])
        set_global_state(snapshot["generators"])

    def advance(self, tasks: int | None = None, scores: bool = True) -> None:
        """Goes on until that many tasks, or all, are trained and scored."""
        progress, tests = self.progress, self.tests
        self._started = time.perf_counter()
        for finished, task in enumerate(self._stream[:tasks], 1):
            if progress.tasks_trained < finished:
                self._train(task)
                progress.tasks_trained, progress.batches = finished, 0
                self._checkpoint.save_if_due(self.snapshot, between_tasks=True)
            while scores and len(progress.scores) < finished * len(tests):
                self.score(len(progress.scores) % len(tests), whole=finished == len(self._stream))
        progress.seconds, self._started = self._seconds(), time.perf_counter()

    def _count_memory(self) -> None:
        progress, memory = self.progress, self.strategy.memory
        self.census = take_census(self.strategy, self.data)
        outside = self.census.rows_outside_memory
        progress.rows_outside_memory = max(progress.rows_outside_memory, outside)
        progress.memory_peak = max(progress.memory_peak, memory.peak, len(memory) + outside)

    def _enforce_budget(self) -> None:
        progress, budget = self.progress, self.setup.options.get("memory_size")
        if isinstance(budget, int) and progress.memory_peak > budget:
            raise ValueError(
                f"the method holds {progress.memory_peak:,} examples, over its memory_size of {budget:,}"
            )

    def _train(self, task: Task) -> None:
        strategy, setup = self.strategy, self.setup

        def arrange(number: int) -> tuple[Task, int | list[int]]:
            ordered = shuffled(task, setup.seed, number) if number else task
            if rows_per_class := getattr(strategy, "rows_per_class", None):
                return class_balanced(ordered, rows_per_class)
            return ordered, setup.settings.batch_size

        batches = Batches(arrange, self._context.served, self.progress.batches)
        for measure in self._measures:
            measure.before_task(self)
        index = strategy.clock.train_exp_counter
        train_task(strategy, Experience(batches.task, batches, index, "train", self._after_step))
        if not strategy.clock.train_exp_iterations and isinstance(strategy, MetaStrategy):
            strategy.tally.warn(
                "a task got no update, because no episode ended in it; "
                "lower support_batches, batch_size or rows_per_class"
            )
        check_finite(strategy)
        strategy.tally.warn(follower_of(strategy).check())
        self._count_memory()
        self._enforce_budget()
        for measure in self._measures:
            measure.after_task(self)

    def _after_step(self) -> None:
        self.progress.batches = max(self.strategy.experience.batches.position, 1)
        if self.strategy.clock.train_exp_iterations == 1:
            check_what_is_scored(self.strategy)
        for measure in self._measures:
            measure.after_step(self)
        self._checkpoint.save_if_due(self.snapshot)

    def score(self, number: int, whole: bool) -> None:
        strategy, progress, sample = self.strategy, self.progress, self.setup.settings.curve_size
        test = self.tests[number].take(slice(None if whole else sample))
        draw = ("test", self.setup.seed, progress.tasks_trained, test.name)
        first_scores: list[Tensor] = []
        with shielded() as training_generators:

            def after_batch() -> None:
                if self._resumed_scoring:
                    # The hooks that open a test set have run a second time.
                    pour_again(self._context.graph, self._resumed_scoring)
                    self._resumed_scoring = None
                if (done := experience.batches.position) > progress.scoring[2]:
                    first = (done - 1) * TEST_BATCH_ROWS
                    labels = test.y[first : first + TEST_BATCH_ROWS]
                    scores = checked_scores(strategy, len(labels), whole)
                    first_scores.extend([scores.clone()] if done == 1 else [])
                    right = scores.argmax(1) == labels
                    progress.scoring[0] += int(right[: max(sample - first, 0)].sum())
                    progress.scoring[1:] = progress.scoring[1] + int(right.sum()), done
                    for measure in self._measures if whole else ():
                        measure.after_final_scores(self, test.name, scores, labels)
                    self._checkpoint.save_if_due(lambda: self.snapshot(training_generators))
                # Each batch has its own seed, so that scoring can resume at any of them.
                seed_globals(derive_seed(*draw, done))

            seed_globals(derive_seed(*draw))
            experience = self._test_experience(test, test.name, progress.scoring[2], after_batch)
            strategy.eval(experience)
            if progress.scoring[2] != len(experience.batches):
                raise InputError("not every test batch was scored; override predict(), not eval_epoch()")
            if experience.was_identified and first_scores and not declared(type(strategy)).uses_task_identity:
                self._refuse_use_of_identity(test, first_scores[0], draw)
        progress.scores.append(progress.scoring[:2])
        progress.scoring = [0, 0, 0]

    def _test_experience(
        self, test: Task, name: str, start: int, after_batch: Callable[[], None]
    ) -> ScoredExperience:
        # A copy, because a method may write to its batches.
        own = test.gather(torch.arange(len(test)), name)
        names = [task.name for task in self._stream]
        position = (
            names if name in names else self.setup.order if name in self.setup.order else [name]
        ).index(name)
        batches = Batches(lambda _: (own, TEST_BATCH_ROWS), self._context.served_for_scoring, start)
        experience = ScoredExperience(own, batches, position, "test", after_batch)
        experience.classes_in_this_experience = self.classes.get(name, [])
        return experience

    def _refuse_use_of_identity(self, test: Task, scores: Tensor, draw: tuple[Any, ...]) -> None:
        """A method may read the task to log it. It is refused if another identity changes its scores."""
        strategy = self.strategy

        def after_batch() -> None:
            if not decoy.batches.position:
                seed_globals(derive_seed(*draw, 0))
            elif not torch.equal(strategy.mb_output.cpu(), scores):
                raise undeclared_identity(strategy)

        for name in sorted(self.classes.keys() - {test.name}):
            seed_globals(derive_seed(*draw))
            decoy = self._test_experience(test.take(slice(TEST_BATCH_ROWS)), name, 0, after_batch)
            strategy.eval(decoy)

    def _seconds(self) -> float:
        return self.progress.seconds + time.perf_counter() - self._started

    def outcome(self) -> Outcome:
        progress, strategy, tests = self.progress, self.strategy, self.tests
        stages = [
            progress.scores[start : start + len(tests)]
            for start in range(0, len(progress.scores), len(tests))
        ]
        sample = self.setup.settings.curve_size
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
            seconds=round(progress.seconds, 3),
            overall=100 * sum(right[1] for right in stages[-1]) / sum(map(len, tests))
            if self.setup.is_split
            else None,
            warnings=strategy.tally.warnings,
            **{measure.name: measure.value for measure in self._measures},
        )
