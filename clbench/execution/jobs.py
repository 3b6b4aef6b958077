"""What the sweep hands a worker, and what it gets back."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from clbench.discovery.method import Method
from clbench.records.record import RunSpec, Value
from clbench.records.settings import Settings, make_settings
from clbench.records.store import RunFiles
from clbench.support.files import digest


@dataclass(frozen=True)
class SplitInputs:
    blocks: tuple[Path, ...]
    # Classes as 16-bit integers.
    labels: bytes


@dataclass(frozen=True)
class TaskInputs:
    name: str
    train: SplitInputs
    # Under validation there are no test rows, and the last `held_out` training rows stand in for them.
    test: SplitInputs | None
    held_out: int
    text_file: Path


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
    def options(self) -> dict[str, Value]:
        return self.spec.identity.config.options

    @property
    def classes(self) -> int:
        return self.spec.data.classes

    @property
    def seed(self) -> int:
        return self.spec.identity.seed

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
