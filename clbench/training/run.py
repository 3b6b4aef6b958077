"""One run: train on each task in turn, score after each, and keep a checkpoint."""

import re
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import torch

from clbench.data.streams import Stream
from clbench.models.flops import flops_so_far
from clbench.records.record import SIZEABLE_BYTES, Outcome
from clbench.support.errors import InputError
from clbench.training.answer_kinds import answer_kind
from clbench.training.checkpoint import Checkpoint
from clbench.training.data import Data
from clbench.training.ledger import Ledger, with_numbers
from clbench.training.method.context import CurrentTask
from clbench.training.method.meta import MetaStrategy
from clbench.training.method.rows import UNKNOWN
from clbench.training.method.strategy import Strategy, train_task, trainable_weights
from clbench.training.method.stream import Batches, Experience, Task
from clbench.training.optimizers import OptimizerWatch
from clbench.training.ordering import blurred, class_balanced, joined, regrouped, shuffled
from clbench.training.outcome import Progress, accuracies, classes_by_task, outcome_of
from clbench.training.resuming import NotResumable, restore, state_of
from clbench.training.scoring import Deal, mixed, scores_on, task_by_task, tell_loggers
from clbench.training.seeding import derive_seed, global_state, seed_globals, set_global_state, shielded
from clbench.training.setup import Setup
from clbench.training.soundness import boundary_warning, check_finite, check_what_is_scored
from clbench.training.state import Unserialisable
from clbench.training.storage import Scales
from clbench.training.throughout import Throughout

# The episodes of the paper's Figure 2.
_UNIGRAM_EPISODES = (50, 150, 250)


class Run:
    def __init__(
        self,
        method: type[Strategy],
        setup: Setup,
        data: Data,
        checkpoint: Checkpoint | None = None,
        loggers: Sequence[Any] = (),
    ) -> None:
        self.setup, self.data, self.progress = setup, data, Progress()
        self.checkpoint = checkpoint or Checkpoint()
        # The test sets with the method's scores after the last task.
        self.scored: list[Task] = []
        # Is told where the run has got to.
        self.report: Callable[[str], None] = lambda place: None
        self._ledger, self._optimizers = Ledger(data), OptimizerWatch()
        self._feature_flops = setup.feature_flops if method.uses_encoder else 0
        self._counted = time.perf_counter(), self._flops()
        self._classes = classes_by_task(data.train, data.test)
        self.answers = answer_kind(setup)
        model = self.answers.plain_model(data.train[0].x.shape[1], method.hidden_layer)
        self._scales = Scales(model, data)
        with self._optimizers.watching():
            self.strategy = method(
                model=model,
                answers=self.answers,
                settings=setup.settings,
                options=setup.options,
                device=torch.device(setup.device),
                examples=self._ledger,
                encoder_folder=setup.encoder_folder,
                loggers=loggers,
            )
            self.stream = self.arranged({task.name: task for task in data.train})
        self._tells_the_task = method.is_told_the_task(setup.settings.answers_in)
        self._throughout = self.scores_throughout()
        self._optimizers.attach(self.strategy, self.strategy._first_weights)
        self._first_bytes: dict[str, int] = {}
        with suppress(Unserialisable):
            self._first_bytes = self._scales.weigh(self.strategy).other_bytes
        self._last_bytes = self._first_bytes
        self._count_time_and_flops()

    def arranged(self, tasks: dict[str, Task]) -> list[Task]:
        setup, stream, strategy = self.setup, self.setup.stream, self.strategy
        given = [
            tasks[name] if stream.keeps_order else shuffled(tasks[name], setup.seed) for name in stream.order
        ]
        if strategy.continual and not stream.has_boundaries:
            given = [blurred(given, stream.blur, setup.seed)]
            strategy.tally.warn(boundary_warning(strategy))
        served = [replace(task, x=with_numbers(task.x, self.data)) for task in strategy.arrange_stream(given)]
        return [joined(served)] if setup.is_trained_once and strategy.continual else served

    def scores_throughout(self) -> Throughout:
        strategy, stream = self.strategy, self.setup.stream
        # Scores along a stream of the method's own making, or with the task told, compare with no others.
        has_own_stream = (
            type(strategy).arrange_stream is not Strategy.arrange_stream or not strategy.continual
        )
        if has_own_stream or self._tells_the_task:
            stream = replace(stream, eval_every=None, online_delay=None)
        tests = [test.take(slice(self.setup.settings.curve_size)) for test in self.data.test]
        lengths = list(map(len, self.stream))
        return Throughout(stream, lengths, lambda place: self._pass(place, 0)[0], tests, self._predict)

    def advance(self, tasks: int | None = None) -> None:
        """Goes on until that many tasks, or all, are trained and scored."""
        progress, sample = self.progress, self.setup.settings.curve_size
        self._counted = time.perf_counter(), self._flops()
        with self._optimizers.watching():
            for finished, task in enumerate(self.stream[:tasks], 1):
                if progress.tasks_trained < finished:
                    self._train(finished - 1)
                    progress.tasks_trained, progress.batches = finished, 0
                    self.save_if_due()
                if finished == len(self.stream):
                    self._refuse_an_empty_budget()
                    self.scored = self.scored or self.score()
                    self.strategy.tally.warn(self.answers.warning(self.scored))
                    self._throughout.score_if_due(progress, finished - 1, len(task))
                elif len(progress.curve) < finished and not self.setup.is_trained_once:
                    # First, so that work which a method does once and keeps is counted with `online`.
                    self._throughout.predict_ahead(progress, finished, 1)
                    self._throughout.score_if_due(progress, finished, 0)
                    progress.curve.append(accuracies(self.score(sample)))
        self._count_time_and_flops()

    def _pass(self, place: int, number: int) -> tuple[Task, int | list[int]]:
        """A pass over the stream's task at that place: its examples, and the sizes of its batches."""
        task, setup = self.stream[place], self.setup
        ordered = shuffled(task, setup.seed, number) if number else task
        if rows_per_class := getattr(self.strategy, "rows_per_class", None):
            return class_balanced(ordered, rows_per_class, setup.stream.has_timeline and not number)
        return ordered, setup.settings.batch_size

    def _train(self, place: int) -> None:
        strategy = self.strategy

        def before(start: int, end: int) -> None:
            self._throughout.predict_ahead(self.progress, place, end)
            self._throughout.score_if_due(self.progress, place, start)

        batches = Batches(
            partial(self._pass, place), self._ledger, strategy._arrivals, self.progress.batches, before
        )
        has_boundaries = self.setup.stream.has_boundaries or not strategy.continual
        position = strategy.clock.train_exp_counter
        train_task(strategy, Experience(batches, position, self.after_step, self._after_pass, has_boundaries))
        # A method may have left some examples unread.
        self._throughout.predict_ahead(self.progress, place, len(self.stream[place]))
        if not strategy.clock.train_exp_iterations and isinstance(strategy, MetaStrategy):
            strategy.tally.warn(
                "a task got no update, because no episode ended in it; "
                "lower support_batches, batch_size or rows_per_class"
            )
        check_finite(strategy)
        self.weigh()
        self.enforce_budget()

    def _after_pass(self) -> None:
        self._optimizers.refuse_stray_gradients()
        # Before the hooks of the task's end can empty what it has gathered.
        self._weigh_bytes()

    def after_step(self) -> None:
        strategy, clock = self.strategy, self.strategy.clock
        self.progress.batches = max(strategy.experience.batches.position, 1)
        task = f"task {self.progress.tasks_trained + 1} of {len(self.stream)}"
        self.report(f"{task}, step {clock.train_exp_iterations:,}")
        if clock.train_exp_iterations == 1:
            check_what_is_scored(strategy)
        is_episodic = isinstance(strategy, MetaStrategy)
        if is_episodic and clock.train_iterations in _UNIGRAM_EPISODES and strategy.memory.per_class:
            numbers = [number for number in strategy.memory.numbers if number != UNKNOWN]
            words = Counter(re.findall(r"\w+", " ".join(self.data.texts[one] for one in numbers).lower()))
            self.progress.unigrams[clock.train_iterations] = dict(sorted(Counter(words.values()).items()))
        # Another loader's place in the task is not known.
        if strategy.dataloader is strategy.experience.batches and strategy.dataloader.readers == 1:
            self.save_if_due()

    def score(self, sample: int | None = None) -> list[Task]:
        """All test examples or, for the curve, the first `sample` of each task so far."""
        strategy, order, finished = self.strategy, list(self.setup.stream.order), self.progress.tasks_trained
        names = [task.name for task in self.stream]
        later = names[finished:] if sample and names == order else []
        tests = [test.take(slice(sample)) for test in self.data.test if test.name not in later]
        if not tests:
            return []
        places = {name: place for some in (order, names) for place, name in enumerate(some)}
        told = [CurrentTask(one.name, places.get(one.name, 0), self._classes[one.name]) for one in tests]
        # As in the paper, a meta-learner's final score rests on as many draws from memory as there are tasks.
        draws = len(tests) if isinstance(strategy, MetaStrategy) and not sample else 1
        deals = task_by_task(tests, told) if self._tells_the_task else mixed(tests, draws, self.setup.seed)
        scored, self.progress.test_flops = self._predict(tests, "test", finished, deals)
        with shielded():
            for test, scores, task in zip(tests, scored, told, strict=True):
                tell_loggers(strategy, test, scores, task.position)
        return scored

    def _predict(
        self, tests: list[Task], purpose: str, occasion: int, deals: list[Deal] | None = None
    ) -> tuple[list[Task], float]:
        """With the FLOPs that it took. Training goes on as if nothing had been predicted."""
        self._count_time_and_flops()
        seed, finished = self.setup.seed, self.progress.tasks_trained
        place = f"scoring after task {finished} of {len(self.stream)}" if deals else f"scoring {purpose}"

        def begin(number: int) -> None:
            seed_globals(derive_seed(purpose, seed, occasion, number))

        with shielded(), self._ledger.scoring():
            deals = deals or mixed(tests, 1, seed)
            scored = scores_on(self.strategy, self._ledger, tests, deals, begin, partial(self.report, place))
            flops = self._flops() - self._counted[1]
        self._counted = self._counted[0], self._flops()
        return scored, flops

    def outcome(self, stream: Stream | None = None) -> Outcome:
        """With `stream`, the outcome in that order, of a method that is trained once for all."""
        classes = {task.name: list(task.classes) for task in stream.examples} if stream else self._classes
        scored = regrouped(self.scored, stream.examples) if stream else self.scored
        return outcome_of(self.progress, self.strategy, self.setup, scored, classes)

    # Costs.

    def _flops(self) -> float:
        return flops_so_far() + self._feature_flops * self._ledger.count

    def _count_time_and_flops(self) -> None:
        (then, before), self._counted = self._counted, (time.perf_counter(), self._flops())
        self.progress.seconds += self._counted[0] - then
        self.progress.train_flops += self._counted[1] - before

    def weigh(self) -> None:
        progress, memory, outside = self.progress, self.strategy.memory, self._weigh_bytes()
        progress.examples_outside = max(progress.examples_outside, outside)
        progress.memory_peak = max(progress.memory_peak, memory.peak, len(memory) + outside)

    def _weigh_bytes(self) -> int:
        """Gives the number of examples that are held outside the memory."""
        progress, outside = self.progress, 0
        try:
            in_memory, self._last_bytes, outside = self._scales.weigh(self.strategy)
        except Unserialisable as reason:
            self.strategy.tally.warn(f"its bytes are unknown, because {reason}")
            progress.state_bytes = progress.other_bytes = None
        if progress.state_bytes is not None and progress.other_bytes is not None:
            other = sum(self._last_bytes.values())
            progress.state_bytes = max(progress.state_bytes, in_memory + other)
            progress.other_bytes = max(progress.other_bytes, other)
        return outside

    def enforce_budget(self) -> None:
        peak, budget = self.progress.memory_peak, self.setup.options.get("memory_size")
        if isinstance(budget, int) and peak > budget:
            raise ValueError(f"the method holds {peak:,} examples, over its memory_size of {budget:,}")

    def _refuse_an_empty_budget(self) -> None:
        """Tables would list the method under a budget that limits nothing of what it keeps."""
        gains = {name: size - self._first_bytes.get(name, 0) for name, size in self._last_bytes.items()}
        budget, most = self.setup.options.get("memory_size"), max(gains, key=gains.__getitem__, default="")
        if isinstance(budget, int) and not self.progress.memory_peak and gains.get(most, 0) > SIZEABLE_BYTES:
            raise InputError(
                f"the method declares a memory_size of {budget:,}, but leaves self.memory empty and gathers "
                f"{gains[most]:,} bytes in {most}; keep its examples in self.memory, or remove memory_size"
            )

    # Checkpoints.

    def save_if_due(self) -> None:
        if self.strategy.resumable:
            self.checkpoint.save_if_due(self.state_dict)

    def state_dict(self) -> dict[str, Any]:
        self._optimizers.follow_the_model()
        self._count_time_and_flops()
        return {
            "progress": asdict(self.progress),
            "handed out": [self._ledger.count, self._ledger.latest],
            "bytes": self._last_bytes,
            "strategy": state_of(self.strategy),
            "generators": global_state(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Raises NotResumable, after which this run is of no use."""
        try:
            restore(self.strategy, state["strategy"])
            self.progress, self._last_bytes = Progress(**state["progress"]), state["bytes"]
            self._ledger.count, self._ledger.latest = state["handed out"]
            set_global_state(state["generators"])
        except Exception as error:  # The method's own code runs here.
            cause = " ".join(str(error).split())
            raise NotResumable(f"restoring it failed ({type(error).__name__}: {cause})") from error
        self._optimizers.attach(self.strategy, dict(trainable_weights(self.strategy.model)))
