"""What a worker does with a run: lock it, train it, and store its record or its failure."""

import gc
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from clbench.discovery.loading import load_method
from clbench.execution.jobs import RunJob, RunStatus
from clbench.models.chunks import Limits
from clbench.records.record import Outcome, Record
from clbench.support.console import warn
from clbench.support.machine import describe_environment, peak_memory_mb, reset_peak_memory
from clbench.training.checkpoint import Checkpoint
from clbench.training.data import load_data
from clbench.training.run import Run
from clbench.training.setup import build_strategy
from clbench.training.state import UnsavableError
from clbench.training.strategy import Strategy

# The state after the last first task that this worker trained, by `RunJob.first_task_key`.
_first_task: dict[str, dict[str, Any]] = {}
# The libraries' objects are here to stay. Frozen, they cost the collection before each run nothing.
gc.freeze()


def execute(job: RunJob) -> RunStatus:
    with job.files.claim() as claimed:
        if not claimed:
            return RunStatus("busy")
        if job.files.record.exists():
            return RunStatus("found")
        # A strategy is full of cycles, so the last run's model and rows are still here.
        gc.collect()
        reset_peak_memory()
        try:
            outcome = train(job)
        except (Exception, SystemExit) as error:
            job.files.fail(job.spec, type(error).__name__, traceback.format_exc())
            return RunStatus("failed", f"{type(error).__name__}: {error}")
        outcome.peak_memory_mb = peak_memory_mb()
        job.files.finish(Record.of(job.spec, outcome, describe_environment(job.device)))
        return RunStatus("trained")


def reset_process(job: RunJob) -> None:
    """Undoes what an earlier method may have changed, so that no run depends on what ran before."""
    torch.set_num_threads(job.settings.threads)
    torch.set_default_dtype(torch.float32)
    torch.set_grad_enabled(True)
    torch.set_float32_matmul_precision("highest")
    # Adam's averages for unused embedding rows decay into denormals, which are slow.
    torch.set_flush_denormal(True)
    if job.device != "cpu":
        torch.cuda.set_device(job.device)


def train(job: RunJob) -> Outcome:
    limits = Limits.default(torch.device(job.device))
    while True:
        try:
            return _train(job, limits)
        except (MemoryError, RuntimeError) as error:
            smaller = limits.smaller()
            if not _is_out_of_memory(error) or smaller is None or job.settings.frozen:
                raise
        warn(f"{job.spec.title} ran out of memory, and goes on in smaller chunks")
        limits = smaller
        gc.collect()
        torch.cuda.empty_cache()


def _is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error)


def _train(job: RunJob, limits: Limits) -> Outcome:
    reset_process(job)
    method, code = load_method(job.method)
    data = load_data(job.tasks)
    checkpoint = Checkpoint(job.files.checkpoint, job.spec.title)
    loggers = [_tensorboard(job.files.tensorboard)] if job.tensorboard else []
    try:
        run = Run(build_strategy(method, job.setup, data, limits, loggers), job.setup, data, checkpoint, code)
        # A method that arranges the stream may let later tasks shape the first. Logs should be whole.
        starts_alike = method.arrange_stream is Strategy.arrange_stream or not method.continual
        shares = starts_alike and not hasattr(run.strategy.evaluator, "loggers")
        if snapshot := checkpoint.load() or (shares and _shared_first_task(job)):
            try:
                run.restore(snapshot)
            except UnsavableError as reason:
                warn(f"{job.spec.title} restarts from the beginning: {reason}")
        elif shares and job.has_sibling:
            run.advance(tasks=1)
            _first_task.clear()
            with suppress(UnsavableError):
                _first_task[job.first_task_key] = run.snapshot()
        run.advance()
        return run.outcome()
    finally:
        for logger in loggers:
            logger.writer.close()
        sys.stdout.flush()


def _shared_first_task(job: RunJob) -> dict[str, Any] | None:
    key = job.first_task_key
    return _first_task.get(key) if job.has_sibling else _first_task.pop(key, None)


def _tensorboard(folder: Path) -> Any:
    from avalanche.logging import TensorboardLogger

    return TensorboardLogger(folder)
