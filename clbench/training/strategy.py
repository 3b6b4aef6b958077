"""Strategy: Avalanche's supervised template, fitted to the protocol."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from avalanche.core import SupervisedPlugin
from avalanche.evaluation.metrics import accuracy_metrics, loss_metrics
from avalanche.training.plugins import EvaluationPlugin
from avalanche.training.templates import SupervisedTemplate
from avalanche.training.utils import trigger_plugins
from torch import Tensor
from torch.nn import functional

from clbench.models.classifier import Classifier
from clbench.models.tokens import on_host, to_device
from clbench.records.settings import Settings
from clbench.support.errors import InputError
from clbench.training.attributes import Transient
from clbench.training.declarations import declare
from clbench.training.memory import Memory
from clbench.training.plugin_rules import check_plugin, hooks_of
from clbench.training.stream import Experience, Task

# Avalanche passes these to every hook. Without them, ReplayPlugin would shuffle the stream again.
_HOOK_ARGUMENTS = {"shuffle": False}
_STEPS_BETWEEN_LOSS_CHECKS = 25


@dataclass
class Tally:
    loss_sum: Tensor
    optimizer_steps: int = 0
    memory_reads: int = 0


class Strategy(SupervisedTemplate):
    """A method that takes one Adam step for each batch of the stream.

    Give a subclass a `name`, declare its settings as typed fields with defaults, and return
    Avalanche plugins from `make_plugins`. docs/adding-a-method.md describes the rest.
    """

    name: ClassVar[str]
    # The row's heading in tables; the name by default.
    label: ClassVar[str | None] = None
    # False for a ceiling that sees all tasks at once: it is never bold, and no order affects it.
    continual: ClassVar[bool] = True
    # Whether a one-hidden-layer network sits before the head. On frozen features one always does.
    hidden_layer: ClassVar[bool] = False
    # Whether the method reads memory on the sparse schedule.
    sparse_replay: ClassVar[bool] = False
    HOOKS: ClassVar[list[str]] = [*hooks_of(SupervisedPlugin), "after_stream_batch"]

    experience: Transient[Experience]
    adapted_dataset: Transient[Any]
    dataloader: Transient[Any]
    mbatch: Transient[list[Tensor]]
    mb_output: Transient[Tensor]
    loss: Transient[Tensor]
    is_training: Transient[bool]
    current_eval_stream: Transient[Any]
    _eval_streams: Transient[Any]
    # None only where `build_optimizer` says so.
    optimizer: Any

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__()
        declare(cls, keywords)

    def __init__(
        self,
        *,
        model: Classifier,
        settings: Settings,
        options: Mapping[str, Any],
        device: torch.device,
        loggers: Sequence[Any] = (),
    ) -> None:
        self.__dict__.update(options)
        self.settings = settings
        self.classes: int = model.head.out_features
        size = getattr(self, "memory_size", 0)
        self.memory = Memory(None if size == "unlimited" else size, self.classes, device)
        # Its own evaluator warns when it has no logger.
        super().__init__(
            model=model,
            optimizer=None,
            train_mb_size=settings.batch_size,
            device=device,
            evaluator=_NoEvaluator(),
        )
        self.tally = Tally(torch.zeros((), device=device, dtype=torch.float64))
        self.optimizer = self.build_optimizer()
        if self.optimizer is not None:
            self.optimizer.register_step_post_hook(self._count_optimizer_step)
        self.make_state()
        plugins = self.make_plugins()
        if not isinstance(plugins, Iterable):
            raise InputError(f"make_plugins() must return a list of plugins, not {type(plugins).__name__}")
        plugins = list(plugins)
        for plugin in plugins:
            check_plugin(plugin, type(self).__name__, self.HOOKS)
        if all_loggers := [*self.make_loggers(), *loggers]:
            scales = {"minibatch": True, "epoch": True, "experience": True}
            self.evaluator = EvaluationPlugin(
                accuracy_metrics(**scales), loss_metrics(**scales), loggers=all_loggers, collect_all=False
            )
            plugins.append(self.evaluator)
        # The clock comes last, as in Avalanche.
        self.plugins = [*plugins, self.clock]

    # What a method may override.

    def make_state(self) -> None:
        """The place for attributes of the method's own."""

    def make_plugins(self) -> Sequence[Any]:
        return []

    def make_loggers(self) -> Sequence[Any]:
        return []

    def build_optimizer(self) -> torch.optim.Optimizer | None:
        settings = self.settings
        return torch.optim.Adam(self.model.parameters(), lr=settings.lr, eps=settings.adam_eps, fused=True)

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
        """Called once for each test set. It must not change what training goes on from."""

    def predict(self, x: Tensor) -> Tensor:
        """A score for each class."""
        return self.model(x)

    # What a method may call.

    def extend_batch(self, x: Tensor, y: Tensor) -> None:
        """Adds rows to the current batch. Call it before the forward pass."""
        pairs = zip(self.mbatch, (x, y, torch.zeros_like(on_host(y))), strict=True)
        self.mbatch = [to_device(torch.cat([on_host(old), on_host(new)]), self.device) for old, new in pairs]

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
            self._receive(batch)
            from_stream = self.mbatch[:2]
            self._iterate(**kwargs)
            self._offer(from_stream)
            self._end_step()

    def eval_epoch(self, **kwargs: Any) -> None:
        self.prepare_to_predict()
        self.experience.report_progress()
        for batch in self.dataloader:
            self._receive(batch)
            self._before_eval_iteration(**kwargs)
            self._before_eval_forward(**kwargs)
            self.mb_output = self.predict(self.mb_x)
            self._after_eval_forward(**kwargs)
            self.loss = functional.cross_entropy(self.mb_output, self.mb_y)
            self._after_eval_iteration(**kwargs)
            self.experience.report_progress()

    def _receive(self, batch: Sequence[Tensor]) -> None:
        self.mbatch = [to_device(column, self.device) for column in batch]

    def _iterate(self, **kwargs: Any) -> None:
        self._before_training_iteration(**kwargs)
        self.training_step(**kwargs)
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
        self.experience.report_progress()

    def _check_loss(self) -> None:
        if not self.tally.loss_sum.isfinite():
            raise FloatingPointError(f"the loss was not finite by step {self.clock.train_iterations}")

    def _count_optimizer_step(self, *_: Any) -> None:
        self.tally.optimizer_steps += 1

    # Avalanche's steps that the protocol changes.

    def train_dataset_adaptation(self, **kwargs: Any) -> None:
        self.adapted_dataset = self.experience.dataset

    def eval_dataset_adaptation(self, **kwargs: Any) -> None:
        self.adapted_dataset = self.experience.dataset

    def make_train_dataloader(self, *args: Any, **kwargs: Any) -> None:
        if self.adapted_dataset is self.experience.dataset:
            self.dataloader = self.experience.batches
        else:
            super().make_train_dataloader(*args, **kwargs)

    def make_eval_dataloader(self, *args: Any, **kwargs: Any) -> None:
        self.dataloader = self.experience.batches

    def model_adaptation(self, model: Any = None) -> Any:
        return model or self.model

    def check_model_and_optimizer(self, **kwargs: Any) -> None:
        """Adam is never reset between tasks."""


class _NoEvaluator:
    def get_last_metrics(self) -> dict[str, Any]:
        return {}


def train_task(strategy: Strategy, experience: Experience) -> None:
    """Trains on a task, from where its batches stand."""
    # Reads made while scoring are no training step's.
    strategy.memory.was_read = False
    if experience.batches.position:
        # The hooks that open a task ran before the interruption.
        strategy.is_training, strategy.experience = True, experience
        strategy.adapted_dataset, strategy.dataloader = experience.dataset, experience.batches
        for stage in (
            strategy.training_epoch,
            strategy._after_training_epoch,
            strategy._after_training_exp,
            strategy._after_training,
        ):
            stage(**_HOOK_ARGUMENTS)
        strategy._train_cleanup()
    else:
        strategy.train(experience, eval_streams=[], **_HOOK_ARGUMENTS)
    strategy._check_loss()
