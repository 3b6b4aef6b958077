"""What the sweep hands a worker, and what it gets back."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from clbench.discovery.method import Method
from clbench.models.inputs import TaskInputs
from clbench.records.record import RunSpec
from clbench.records.settings import Settings, make_settings
from clbench.records.store import RunFiles
from clbench.support.files import digest

if TYPE_CHECKING:
    from clbench.training.setup import Setup


@dataclass(frozen=True)
class RunJob:
    spec: RunSpec
    method: Method
    tasks: tuple[TaskInputs, ...]
    encoder_folder: Path
    files: RunFiles
    device: str = "cpu"
    tensorboard: bool = False
    # Whether another run that starts the same way is waiting.
    has_sibling: bool = False

    @property
    def settings(self) -> Settings:
        return make_settings(self.spec.identity.config.settings)

    @property
    def setup(self) -> "Setup":
        """For workers: it imports torch."""
        from clbench.training.setup import Setup

        run = self.spec.identity
        classes = self.spec.data.classes
        return Setup(
            self.settings, run.config.options, classes, run.seed, self.order, self.device, self.encoder_folder
        )

    @property
    def order(self) -> list[str]:
        """A ceiling gets the tasks by name in every order, so that one training serves them all."""
        tasks = self.spec.identity.tasks
        return tasks if self.spec.method.continual else sorted(tasks)

    @property
    def first_task_key(self) -> str:
        """Equal for runs that are the same until their first task is trained and scored."""
        return digest(self.spec.identity.model_dump() | {"order": None, "tasks": self.order[:1]})


@dataclass(frozen=True)
class RunStatus:
    # "found" and "busy": another sweep has finished it, or is training it.
    state: Literal["trained", "found", "busy", "failed"]
    message: str = ""
