"""What the sweep hands a worker, and what it gets back."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from clbench.data.streams import Stream
from clbench.discovery.inputs import changed_inputs
from clbench.discovery.method import Method
from clbench.models.inputs import SplitInputs
from clbench.records.record import RunSpec, read_record
from clbench.records.settings import Settings
from clbench.records.store import RunFiles

if TYPE_CHECKING:
    from clbench.training.setup import Setup


@dataclass(frozen=True)
class RunJob:
    spec: RunSpec
    method: Method
    inputs: tuple[SplitInputs, ...]
    stream: Stream
    # Order 1's, on which a method that is trained once for all orders is trained.
    first_stream: Stream
    encoder_folder: Path
    pooling: str
    files: RunFiles
    device: str = "cpu"
    tensorboard: bool = False
    # Its share of its GPU's free memory.
    gpu_bytes: int | None = None
    feature_flops: float = 0.0
    class_names: tuple[str, ...] = ()
    # How often it has run out of memory, and got smaller chunks for that.
    shrinks: int = 0

    @property
    def run_id(self) -> str:
        return self.spec.identity.run_id

    @property
    def settings(self) -> Settings:
        return self.method.as_run(self.spec.identity.config.settings)

    @property
    def setup(self) -> "Setup":
        """For workers: it imports torch."""
        import torch

        from clbench.models.chunks import Limits
        from clbench.training.setup import Setup

        limits = (
            Limits.within(self.gpu_bytes) if self.gpu_bytes else Limits.default(torch.device(self.device))
        )
        for _ in range(self.shrinks):
            limits = limits.smaller() or limits
        run = self.spec.identity
        return Setup(
            settings=self.settings,
            options=run.config.options,
            classes=self.spec.data.classes,
            seed=run.seed,
            stream=self.trained_stream,
            device=self.device,
            encoder_folder=self.encoder_folder,
            pooling=self.pooling,
            is_trained_once=self.is_trained_once,
            feature_flops=self.feature_flops,
            limits=limits,
            class_names=self.class_names,
        )

    @property
    def is_trained_once(self) -> bool:
        """Whether every order gets the same stream and the same scores, so that one run serves them all."""
        method, stream = self.spec.method, self.stream
        is_order_free = method.order_free and not (
            self.settings.each_order or stream.is_scored_throughout or stream.blur
        )
        return (is_order_free or not method.continual) and not (
            method.uses_task_identity or stream.differs_by_order
        )

    @property
    def trained_stream(self) -> Stream:
        examples = (self.first_stream if self.is_trained_once else self.stream).examples
        ignores_order = self.is_trained_once or not self.spec.method.continual
        order = tuple(sorted(self.stream.order)) if ignores_order else self.stream.order
        return replace(self.stream, examples=examples, order=order)


def by_training(jobs: list[RunJob]) -> list[list[RunJob]]:
    """Each group needs one training: it is one job, or the orders of a method that is trained once."""
    groups: dict[str, list[RunJob]] = {}
    for job in jobs:
        run = job.spec.identity
        key = f"{run.version} {run.seed}" if job.is_trained_once else job.run_id
        groups.setdefault(key, []).append(job)
    return list(groups.values())


@dataclass(frozen=True)
class RunStatus:
    # "found" and "busy": another sweep has finished it, or is training it.
    # "restart" and "out of memory" ask for another try in a new process.
    state: Literal["trained", "found", "busy", "failed", "restart", "out of memory"]
    message: str = ""


def set_aside_if_outdated(job: RunJob) -> None:
    """Its record may be of the same run on other inputs. The caller must have claimed the run."""
    with suppress(FileNotFoundError):
        if changed_inputs((record := read_record(job.files.record)).inputs, job.method):
            job.files.set_aside(record)


def after_crash(job: RunJob, crash: str) -> RunStatus:
    if job.files.record.exists():
        return RunStatus("trained")
    hint = "; the system does that when memory runs out, so try fewer --jobs" if "SIGKILL" in crash else ""
    message = f"its process ended ({crash}){hint}"
    job.files.fail(job.spec, "WorkerDied", message + "\n")
    return RunStatus("failed", message)
