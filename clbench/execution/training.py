"""Training a run in the process that was made for it, and storing its record or its failure."""

import re
import traceback
from bdb import BdbQuit
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from clbench.discovery.inputs import changed_inputs
from clbench.discovery.loading import load_method
from clbench.discovery.observing import Observer
from clbench.execution.heartbeats import Heartbeat
from clbench.execution.jobs import RunJob, RunStatus, set_aside_if_outdated
from clbench.records.predictions import Predictions
from clbench.records.record import Record
from clbench.support.console import say, warn
from clbench.support.machine import describe_environment, peak_memory_mb, reset_peak_memory
from clbench.training.answer_kinds import answer_kind
from clbench.training.checkpoint import Checkpoint
from clbench.training.data import load_data
from clbench.training.method.strategy import Strategy
from clbench.training.resuming import NotResumable
from clbench.training.run import Run
from clbench.training.scoring import predictions_of

# Only torch's own allocator raises OutOfMemoryError. The CPU's, CUDA and its libraries say so in words.
_OUT_OF_MEMORY = re.compile(r"can't allocate memory|CUDA error: out of memory|_STATUS_\w*ALLOC\w*_FAILED")


def train(jobs: list[RunJob]) -> list[RunStatus]:
    """One training serves all of these jobs."""
    statuses: dict[str, RunStatus] = {}
    with ExitStack() as locks:
        for job in jobs:
            if not locks.enter_context(job.files.claim()):
                statuses[job.run_id] = RunStatus("busy")
                continue
            set_aside_if_outdated(job)
            if job.files.record.exists():
                statuses[job.run_id] = RunStatus("found")
        ours = [job for job in jobs if job.run_id not in statuses]
        status = _train(ours) if ours else RunStatus("found")
    return [statuses.get(job.run_id, status) for job in jobs]


def _train(jobs: list[RunJob]) -> RunStatus:
    first = max(jobs, key=lambda job: job.files.checkpoint.exists())
    reset_peak_memory()
    heartbeat, observer = Heartbeat(first.files.heartbeat), Observer(first.method.source)
    checkpoint = Checkpoint(first.files.checkpoint, first.spec.title, observer.inputs)
    try:
        with observer.observing():
            run = start_run(first, checkpoint)
            run.report = heartbeat
            if state := checkpoint.load(first.device):
                if changed := changed_inputs(state["inputs"], first.method):
                    raise NotResumable(f"{changed[0]} has changed")
                observer.earlier = state["inputs"]
                run.load_state_dict(state)
                say(f"{first.spec.title} resumes from its checkpoint")
            run.advance()
    except NotResumable as reason:
        say(f"{first.spec.title} restarts from the beginning: {reason}")
        first.files.checkpoint.unlink()
        return RunStatus("restart")
    except (Exception, SystemExit) as error:
        return _failure(_with_inputs(jobs, observer), error)
    _store(_with_inputs(jobs, observer), run)
    return RunStatus("trained")


def _with_inputs(jobs: list[RunJob], observer: Observer) -> list[RunJob]:
    inputs = observer.inputs()
    return [replace(job, spec=job.spec.model_copy(update={"inputs": inputs})) for job in jobs]


def start_run(
    job: RunJob,
    checkpoint: Checkpoint | None = None,
    kind: type[Run] = Run,
    method: type[Strategy] | None = None,
) -> Run:
    set_up_process(job)
    loggers = [_tensorboard(job.files.tensorboard)] if job.tensorboard else []
    data = load_data(job.inputs, job.trained_stream.examples)
    return kind(method or load_method(job.method), job.setup, data, checkpoint, loggers)


def set_up_process(job: RunJob) -> None:
    torch.set_num_threads(job.settings.threads)
    # Adam's averages for unused embedding rows decay into denormals, which are slow.
    torch.set_flush_denormal(True)
    if job.device != "cpu":
        torch.cuda.set_device(job.device)
        # cuDNN builds and keeps a graph for each shape, and nearly every batch has a new one.
        torch.backends.cuda.enable_cudnn_sdp(False)
        # By default cuDNN rounds the inputs of convolutions, and fp32 must mean fp32.
        torch.backends.cudnn.allow_tf32 = False


def _store(jobs: list[RunJob], run: Run) -> None:
    for logger in getattr(run.strategy.evaluator, "loggers", []):
        if hasattr(logger, "writer"):
            logger.writer.close()
    for job in jobs:
        record, predictions = result_of(job, run)
        # First, so that a finished run always has them.
        predictions.save(job.files.predictions(record.inputs))
        job.files.finish(record)


def result_of(job: RunJob, run: Run) -> tuple[Record, Predictions]:
    outcome = run.outcome(job.stream if job.is_trained_once else None)
    outcome.peak_memory_mb = peak_memory_mb()
    record = Record.of(job.spec, outcome, describe_environment(job.device))
    return record, predictions_of(run.scored, job.stream, run.answers.confidence)


def _failure(jobs: list[RunJob], error: BaseException) -> RunStatus:
    if _is_out_of_memory(error) and answer_kind(jobs[0].setup).can_take_less_memory():
        warn(f"{jobs[0].spec.title} ran out of memory, and goes on in smaller chunks")
        return RunStatus("out of memory")
    for job in jobs:
        job.files.fail(job.spec, type(error).__name__, traceback.format_exc())
    if isinstance(error, BdbQuit):
        return RunStatus(
            "failed", f"it met a breakpoint, which works in `clbench debug {jobs[0].method.name}`"
        )
    return RunStatus("failed", f"{type(error).__name__}: {error}")


def _is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or (
        isinstance(error, RuntimeError) and bool(_OUT_OF_MEMORY.search(str(error)))
    )


def _tensorboard(folder: Path) -> Any:
    from avalanche.logging import TensorboardLogger

    return TensorboardLogger(folder)
