"""Training a run in the process that was made for it, and storing its record or its failure."""

import re
import traceback
from pathlib import Path
from typing import Any

import torch

from clbench.discovery.loading import load_method, unhashed_helpers
from clbench.execution.isolation import CAN_FORK, Crash, in_child
from clbench.execution.jobs import RunJob, RunStatus, after_crash
from clbench.models.chunks import Limits
from clbench.records.record import Record
from clbench.support.console import say
from clbench.support.machine import describe_environment, peak_memory_mb, reset_peak_memory, write_calls
from clbench.training.checkpoint import Checkpoint
from clbench.training.data import Data, load_data
from clbench.training.declarations import declared
from clbench.training.run import Run
from clbench.training.seeding import global_state, set_global_state
from clbench.training.setup import build_strategy
from clbench.training.snapshot import UnsavableError
from clbench.training.strategy import Strategy

# Only torch's own allocator raises OutOfMemoryError. The CPU's, CUDA and its libraries say so in words.
_OUT_OF_MEMORY = re.compile(r"can't allocate memory|CUDA error: out of memory|_STATUS_\w*ALLOC\w*_FAILED")


def train(jobs: list[RunJob], limits: Limits) -> list[RunStatus]:
    """Trains the first job, and the others too if they can start from an exact copy of its first task."""
    first = jobs[0]
    # Only the tasks of a class split differ between the orders of a method that is trained once.
    are_the_same = first.is_trained_once and first.groups is None
    reset_peak_memory()
    footprint = _footprint()
    checkpoint = Checkpoint(first.files.checkpoint, first.spec.title)
    try:
        run = start_run(first, checkpoint, limits)
        if snapshot := checkpoint.load():
            run.restore(snapshot)
            say(f"{first.spec.title} resumes from its checkpoint")
        are_copies = False
        if jobs[1:] and not (snapshot or are_the_same) and _starts_alike(run, first):
            run.advance(tasks=1, scores=not first.is_trained_once)
            are_copies = footprint is not None and footprint == _footprint(checkpoint.writes)
        if not are_copies:
            run.advance()
    except (Exception, SystemExit) as error:
        return [_failure(first, error, limits)]
    if are_copies:
        return _finish_each(run, jobs, limits)
    return [_store(job, run) for job in (jobs if are_the_same else jobs[:1])]


def start_run(
    job: RunJob,
    checkpoint: Checkpoint,
    limits: Limits | None = None,
    kind: type[Run] = Run,
    data: Data | None = None,
) -> Run:
    set_up_process(job)
    data = data or load_data(job.tasks, job.training_groups)
    method, code = load_method(job.method)
    loggers = [_tensorboard(job.files.tensorboard)] if job.tensorboard else []
    return kind(build_strategy(method, job.setup, data, limits, loggers, code), job.setup, data, checkpoint)


def set_up_process(job: RunJob) -> None:
    torch.set_num_threads(job.settings.threads)
    # Adam's averages for unused embedding rows decay into denormals, which are slow.
    torch.set_flush_denormal(True)
    if job.device != "cpu":
        torch.cuda.set_device(job.device)
        # cuDNN builds and keeps a graph for each shape, and nearly every batch has a new one.
        torch.backends.cuda.enable_cudnn_sdp(False)


def _starts_alike(run: Run, job: RunJob) -> bool:
    """Whether nothing of the later tasks can reach the first, and a fork is possible."""
    method = type(run.strategy)
    return (
        CAN_FORK
        and run.setup.device == "cpu"
        and (run.stages == 1 if job.is_trained_once else method.arrange_stream is Strategy.arrange_stream)
        and not declared(method).uses_task_identity
        # Logs should be whole.
        and not hasattr(run.strategy.evaluator, "loggers")
    )


def _footprint(excused_writes: int = 0) -> tuple[int, int, int] | None:
    """What a fork would not copy: threads, open files, and whatever was written to a file."""
    if not Path("/proc/self/io").exists():
        return None
    threads, files = (len(list(Path("/proc/self", name).iterdir())) for name in ("task", "fd"))
    return threads, files, write_calls() - excused_writes


def _finish_each(run: Run, jobs: list[RunJob], limits: Limits) -> list[RunStatus]:
    """All but the last go on in a copy of this process."""
    # Python reseeds `random` in a fork.
    generators, peak = global_state(), peak_memory_mb()

    def finish(job: RunJob) -> RunStatus:
        try:
            set_global_state(generators)
            run.follow(job.setup, Checkpoint(job.files.checkpoint, job.spec.title))
            run.advance()
        except (Exception, SystemExit) as error:
            return _failure(job, error, limits)
        return _store(job, run, peak)

    statuses = []
    for job in jobs[:-1]:
        try:
            statuses.append(in_child(finish, job))
        except Crash as crash:
            statuses.append(after_crash(job, str(crash)))
    return [*statuses, finish(jobs[-1])]


def _store(job: RunJob, run: Run, earlier_peak: int = 0) -> RunStatus:
    for logger in getattr(run.strategy.evaluator, "loggers", []):
        if hasattr(logger, "writer"):
            logger.writer.close()
    outcome = run.outcome()
    outcome.peak_memory_mb = max(peak_memory_mb(), earlier_peak)
    outcome.warnings = [*outcome.warnings, *unhashed_helpers(job.method.source)]
    job.files.finish(Record.of(job.spec, outcome, describe_environment(job.device)))
    return RunStatus("trained")


def _failure(job: RunJob, error: BaseException, limits: Limits) -> RunStatus:
    if isinstance(error, UnsavableError):
        Checkpoint(job.files.checkpoint, job.spec.title).discard(str(error))
        return RunStatus("restart")
    if _is_out_of_memory(error) and limits.smaller() and not job.settings.frozen:
        return RunStatus("out of memory")
    job.files.fail(job.spec, type(error).__name__, traceback.format_exc())
    return RunStatus("failed", f"{type(error).__name__}: {error}")


def _is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or (
        isinstance(error, RuntimeError) and bool(_OUT_OF_MEMORY.search(str(error)))
    )


def _tensorboard(folder: Path) -> Any:
    from avalanche.logging import TensorboardLogger

    return TensorboardLogger(folder)
