"""What the sweep hands a worker, and what it gets back."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from clbench.discovery.method import Method
from clbench.models.inputs import ClassGroups, TaskInputs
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
    pooling: str
    files: RunFiles
    device: str = "cpu"
    tensorboard: bool = False
    # Of a class split: the tasks of this order, and of order 1.
    groups: ClassGroups | None = None
    first_groups: ClassGroups | None = None
    # Its share of its GPU's free memory.
    gpu_bytes: int | None = None

    @property
    def run_id(self) -> str:
        return self.spec.identity.run_id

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
            self.settings,
            run.config.options,
            classes,
            run.seed,
            self.order,
            self.device,
            self.encoder_folder,
            self.pooling,
            self.groups is not None,
            self.is_trained_once and self.spec.method.continual,
            None if self.groups == self.training_groups else self.groups,
        )

    @property
    def is_trained_once(self) -> bool:
        """Whether every order gets the same stream, so that one training serves them all."""
        method = self.spec.method
        return not method.continual or (method.order_free and not self.settings.each_order)

    @property
    def training_groups(self) -> ClassGroups | None:
        return self.first_groups if self.is_trained_once else self.groups

    @property
    def order(self) -> list[str]:
        tasks = self.spec.identity.tasks
        return sorted(tasks) if self.is_trained_once else tasks

    @property
    def first_task_key(self) -> str:
        """Equal for runs that are the same until their first task is trained and scored."""
        start = {"order": None, "tasks": self.order[:1], "groups": self.training_groups}
        return digest(self.spec.identity.model_dump() | start)


@dataclass(frozen=True)
class RunStatus:
    # "found" and "busy": another sweep has finished it, or is training it.
    # "restart" and "out of memory" ask for another process, and never leave the worker.
    state: Literal["trained", "found", "busy", "failed", "restart", "out of memory"]
    message: str = ""


def after_crash(job: RunJob, crash: str) -> RunStatus:
    if "SIGTERM" in crash:
        # If the whole sweep is being stopped, its own signal arrives now, and the run has not failed.
        time.sleep(0.5)
    if job.files.record.exists():
        return RunStatus("trained")
    hint = "; the system does that when memory runs out, so try fewer --jobs" if "SIGKILL" in crash else ""
    message = f"its process ended ({crash}){hint}"
    job.files.fail(job.spec, "WorkerDied", message + "\n")
    return RunStatus("failed", message)
