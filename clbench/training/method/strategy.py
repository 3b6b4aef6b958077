"""Strategy: Avalanche's supervised template, fitted to the protocol."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Protocol

import torch
from avalanche.training.plugins import EvaluationPlugin
from avalanche.training.templates import SupervisedTemplate
from avalanche.training.utils import trigger_plugins
from torch import Tensor, nn

from clbench.models.tokens import on_host
from clbench.records.settings import VARIANT_KEYS, Settings
from clbench.support.errors import InputError, unknown
from clbench.training.method.adam import Adam, weight_groups
from clbench.training.method.arrivals import Arrivals
from clbench.training.method.declarations import KEYWORDS, Declarations, declare
from clbench.training.method.hooks import Hooks, OwnHooks, hooks_of
from clbench.training.method.memory import Memory
from clbench.training.method.plugin_rules import check_plugin
from clbench.training.method.rows import Examples, concatenated, moved
from clbench.training.method.stream import Experience, Task, no_test_labels

_STEPS_BETWEEN_LOSS_CHECKS = 25


class AnswerKind(Protocol):
    """What training needs to know of classes or words."""

    def criterion(self, arrivals: Arrivals) -> nn.Module: ...
    def metrics(self) -> list[Any]: ...


@dataclass
class Tally:
    loss_sum: Tensor
    optimizer_steps: int = 0
    memory_reads: int = 0
    # What the user should know about the run, each once.
    warnings: list[str] = field(default_factory=list)

    def warn(self, message: str | None) -> None:
        if message and message not in self.warnings:
            self.warnings.append(message)


class Strategy(SupervisedTemplate, Declarations, Hooks):
    """A method that takes one Adam step for each batch of the stream.

    Give a subclass a `name`, write its settings as typed fields with defaults, and override the hooks
    that it needs. docs/strategy.md describes the rest.
    """

    name: ClassVar[str]
    # The row's heading in tables; the name by default.
    label: ClassVar[str | None] = None
    HOOKS: ClassVar[list[str]] = hooks_of(Hooks)

    experience: Any
    mbatch: list[Any]
    loss: Tensor
    # None only where `build_optimizer` says so.
    optimizer: Any

    def __init_subclass__(cls, **keywords: Any) -> None:
        others = {key: keywords.pop(key) for key in keywords.keys() - KEYWORDS}
        try:
            super().__init_subclass__(**others)
        except TypeError as error:
            raise unknown("keyword", min(others), KEYWORDS) if others else error from error
        declare(cls, keywords)

    def __init__(
        self,
        *,
        model: Any,
        answers: AnswerKind,
        settings: Settings,
        options: Mapping[str, Any],
        device: torch.device,
        examples: Examples,
        encoder_folder: Path,
        loggers: Sequence[Any] = (),
    ) -> None:
        # `self.lr` must be the rate of this run, not the default that the class declares.
        declared = {key: getattr(settings, key) for key in VARIANT_KEYS if hasattr(self, key)}
        self.__dict__.update(declared, **options)
        self.settings, self.device = settings, device
        self._examples, self._encoder_folder = examples, encoder_folder
        self.classes: int = model.classes
        size = getattr(self, "memory_size", 0)
        self.memory = Memory(None if size == "unlimited" else size, self.classes, device, examples)
        built = self.build_model(model)
        if not isinstance(built, nn.Module):
            raise InputError(f"build_model() must return the model, not {type(built).__name__}")
        self._arrivals = Arrivals(
            self.classes, device, settings.head == "growing", not self.trains_all_classes
        )
        self._arrivals.hook_into(built)
        # Its own evaluator warns when it has no logger.
        super().__init__(
            model=built.to(device),
            optimizer=None,
            criterion=answers.criterion(self._arrivals),
            train_mb_size=settings.batch_size,
            train_epochs=settings.epochs,
            device=device,
            evaluator=_NoEvaluator(),
        )
        self._stop_training = False
        self.tally = Tally(torch.zeros((), device=device, dtype=torch.float64))
        self.optimizer = self.build_optimizer()
        # What the optimiser leaves out of these, it leaves out on purpose.
        self._first_weights = dict(trainable_weights(self.model))
        self.make_state()
        plugins = self.make_plugins()
        if not isinstance(plugins, Iterable):
            raise InputError(f"make_plugins() must return a list of plugins, not {type(plugins).__name__}")
        plugins = list(plugins)
        for plugin in plugins:
            check_plugin(plugin, self, plugins)
        if all_loggers := [*self.make_loggers(), *loggers]:
            self.evaluator = EvaluationPlugin(answers.metrics(), loggers=all_loggers, collect_all=False)
            plugins.append(self.evaluator)
        # The clock comes last, as in Avalanche.
        self.plugins = [OwnHooks(type(self)), *plugins, self.clock]

    # What a method may override.

    def build_model(self, model: Any) -> nn.Module:
        """Gets the plain model, and gives the one to train."""
        return model

    def make_state(self) -> None:
        """The place for attributes of the method's own."""

    def make_plugins(self) -> Sequence[Any]:
        return []

    def make_loggers(self) -> Sequence[Any]:
        return []

    def build_optimizer(self) -> torch.optim.Optimizer | None:
        groups = weight_groups(self.model, self.settings.head_lr)
        return Adam(groups, lr=self.settings.lr, eps=self.settings.adam_eps, fused=True)

    def arrange_stream(self, tasks: list[Task]) -> list[Task]:
        """Receives the shuffled tasks in the run's order. Scores are taken after each one returned."""
        return tasks

    def training_step(self, **kwargs: Any) -> None:
        """Learns from `mb_x` and `mb_y`."""
        self.optimizer.zero_grad()
        self.loss = torch.zeros((), device=self.device)
        self._before_forward(**kwargs)
        self.mb_output = self.forward()
        self._after_forward(**kwargs)
        self.loss = self.loss + self.criterion()
        self._before_backward(**kwargs)
        self.backward()
        self._after_backward(**kwargs)
        self._before_update(**kwargs)
        self.optimizer_step()
        self._after_update(**kwargs)

    def forward(self) -> Tensor:
        return self.model(self.mb_x)

    def prepare_to_predict(self) -> None:
        """Called before test examples are scored. It must not change what training goes on from."""

    def predict(self, x: Tensor) -> Tensor:
        """A score for each class."""
        return self.model(x)

    def state_dict(self) -> dict[str, Any]:
        """Of a `resumable` method: its state beyond the model, optimiser, memory and plain attributes."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Called on a freshly built method, before the harness restores the rest."""

    # What a method may call.

    @property
    def mb_y(self) -> Tensor:
        if self.mbatch is None or self.mbatch[1] is None:
            raise InputError("there is no batch yet") if self.is_training else no_test_labels()
        return self.mbatch[1]

    def loss_on(self, x: Tensor, y: Tensor) -> Tensor:
        """The benchmark's own loss on other examples, which go through `forward()` as a batch does."""
        batch, self.mbatch = self.mbatch, [x, y, torch.zeros_like(y)]
        try:
            return self._criterion(self.forward(), y)
        finally:
            self.mbatch = batch

    def extend_batch(self, x: Tensor, y: Tensor) -> None:
        """Adds rows to the current batch. Call it before the forward pass."""
        pairs = zip(self.mbatch, (x, y, torch.zeros_like(on_host(y))), strict=True)
        self.mbatch = [concatenated(pair, self.device) for pair in pairs]

    def log(self, name: str, value: float | Tensor) -> None:
        """Sends a number to TensorBoard, at the current step. Without a logger it costs nothing."""
        for logger in getattr(getattr(self, "evaluator", None), "loggers", ()):
            number = value.detach().item() if isinstance(value, Tensor) else float(value)
            logger.log_single_metric(name, number, self.clock.train_iterations)

    def replay_due(self) -> bool:
        """Whether the current step is on the sparse schedule. The count runs on across tasks."""
        return (self.clock.train_iterations + 1) % self.settings.batches_between_replays == 0

    def draw_replay(self) -> list[list[Tensor]]:
        """The batches of one sparse replay."""
        return [self.memory.sample(self.settings.batch_size) for _ in range(self.settings.replay_batches)]

    # The loops.

    def training_epoch(self, **kwargs: Any) -> None:
        for batch in self.dataloader:
            if self._stop_training:
                break
            self.mbatch = [moved(column, self.device) for column in batch]
            from_stream = self.mbatch[:2]
            self._iterate(**kwargs)
            if not self.memory.is_repeating:
                self._offer(from_stream)
            self._end_step()

    def eval_epoch(self, **kwargs: Any) -> None:
        self.prepare_to_predict()
        for x in self.dataloader:
            self.mbatch = [moved(x, self.device), None, torch.zeros(len(x), dtype=torch.long)]
            self._before_eval_iteration(**kwargs)
            self._before_eval_forward(**kwargs)
            self.mb_output = self.predict(self.mb_x)
            self._after_eval_forward(**kwargs)
            self._after_eval_iteration(**kwargs)
            self.experience.scores.append(self.mb_output.to("cpu", copy=True))

    def _iterate(self, **kwargs: Any) -> None:
        self._before_training_iteration(**kwargs)
        # Only at first, because it takes time.
        self._arrivals.is_watched = self.clock.train_iterations < _STEPS_BETWEEN_LOSS_CHECKS
        self.training_step(**kwargs)
        self._arrivals.is_watched = False
        self._after_training_iteration(**kwargs)

    def _offer(self, batch: Sequence[Tensor]) -> None:
        trigger_plugins(self, "after_stream_batch", x=batch[0], y=batch[1])

    def _end_step(self) -> None:
        self.tally.loss_sum += self.loss.detach().view(())
        self.tally.memory_reads += self.memory.was_read
        self.memory.was_read = False
        # Not at every step: reading the loss makes the host wait for a GPU.
        if self.clock.train_iterations % _STEPS_BETWEEN_LOSS_CHECKS == 0:
            self._check_loss()
        self.experience.after_step()

    def _check_loss(self) -> None:
        if not self.tally.loss_sum.isfinite():
            raise FloatingPointError(f"the loss was not finite by step {self.clock.train_iterations}")
        self._arrivals.check_loss(self.tally.loss_sum)

    # Avalanche's steps that the protocol changes.

    def train_dataset_adaptation(self, **kwargs: Any) -> None:
        self.adapted_dataset = self.experience.dataset

    def eval_dataset_adaptation(self, **kwargs: Any) -> None:
        self.adapted_dataset = None

    def make_train_dataloader(self, *args: Any, **kwargs: Any) -> None:
        if self.adapted_dataset is self.experience.served_dataset:
            self.dataloader = self.experience.batches
        else:
            # A plugin's own data set is often sorted by class.
            super().make_train_dataloader(*args, **kwargs | {"shuffle": True})

    def make_eval_dataloader(self, *args: Any, **kwargs: Any) -> None:
        self.dataloader = self.experience.batches

    def stop_training(self) -> None:
        self.tally.warn("it called stop_training(), which cuts a task's stream short")
        super().stop_training()

    def model_adaptation(self, model: Any = None) -> Any:
        return model or self.model

    def check_model_and_optimizer(self, **kwargs: Any) -> None:
        """Adam is never reset between tasks. It follows the model at each step."""

    def _before_training_epoch(self, **kwargs: Any) -> None:
        _begin_pass(self)
        super()._before_training_epoch(**kwargs)

    def _after_training_epoch(self, **kwargs: Any) -> None:
        super()._after_training_epoch(**kwargs)
        self.memory.is_repeating = False
        self.experience.after_pass()


class _NoEvaluator:
    def get_last_metrics(self) -> dict[str, Any]:
        return {}


def trainable_weights(model: nn.Module) -> list[tuple[str, nn.Parameter]]:
    return [(name, weight) for name, weight in model.named_parameters() if weight.requires_grad]


def _begin_pass(strategy: Strategy, start: int = 0) -> None:
    if (number := strategy.clock.train_exp_epochs) >= strategy.settings.epochs:
        raise InputError(
            f"it sets train_epochs above its {strategy.settings.epochs} pass(es), which no table would show; "
            f"declare `epochs = {strategy.train_epochs}` on the class"
        )
    strategy.experience.batches.begin_pass(number, start)
    strategy.memory.is_repeating = number > 0


def train_task(strategy: Strategy, experience: Experience) -> None:
    """Trains on a task, from where its batches stand."""
    # Avalanche passes these to every hook. With one pass, ReplayPlugin must not shuffle the stream again.
    arguments = {"shuffle": strategy.settings.epochs > 1}
    # Reads made while scoring are no training step's.
    strategy.memory.was_read = False
    if start := experience.batches.position:
        # The hooks that open the task and the pass ran before the interruption.
        strategy.is_training, strategy.experience = True, experience
        strategy.adapted_dataset, strategy.dataloader = experience.dataset, experience.batches
        _begin_pass(strategy, start)
        strategy.training_epoch(**arguments)
        strategy._after_training_epoch(**arguments)
        for _ in range(strategy.clock.train_exp_epochs, strategy.train_epochs):
            strategy._before_training_epoch(**arguments)
            if strategy._stop_training:
                strategy._stop_training = False
                break
            strategy.training_epoch(**arguments)
            strategy._after_training_epoch(**arguments)
        strategy._after_training_exp(**arguments)
        strategy._after_training(**arguments)
        strategy._train_cleanup()
    else:
        strategy.train(experience, eval_streams=[], **arguments)
    strategy._arrivals.add(experience.task.y)
    strategy._check_loss()
