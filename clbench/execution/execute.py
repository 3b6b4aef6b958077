"""What a worker does with runs that start alike: lock them, and have each trained in a clean process."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, TypeVar

import torch

from clbench.execution.isolation import CAN_FORK, Crash, in_child
from clbench.execution.jobs import RunJob, RunStatus, after_crash
from clbench.execution.preloading import preload
from clbench.execution.training import train
from clbench.models.chunks import Limits
from clbench.support.console import warn

_T = TypeVar("_T")


def execute(jobs: list[RunJob]) -> list[RunStatus]:
    """The jobs have the same `first_task_key`."""
    statuses: dict[str, RunStatus] = {}
    with ExitStack() as locks:
        for job in jobs:
            if not locks.enter_context(job.files.claim()):
                statuses[job.run_id] = RunStatus("busy")
            elif job.files.record.exists():
                statuses[job.run_id] = RunStatus("found")
        share = jobs[0].gpu_bytes
        limits = Limits.within(share) if share else Limits.default(torch.device(jobs[0].device))
        while waiting := [job for job in jobs if job.run_id not in statuses]:
            waiting.sort(key=lambda job: not job.files.checkpoint.exists())
            for job, status in zip(waiting, _attempt(waiting, limits), strict=False):
                if status.state == "out of memory":
                    warn(f"{job.spec.title} ran out of memory, and goes on in smaller chunks")
                    limits = limits.smaller() or limits
                elif status.state != "restart":
                    statuses[job.run_id] = status
    return [statuses[job.run_id] for job in jobs]


def _attempt(jobs: list[RunJob], limits: Limits) -> list[RunStatus]:
    try:
        return in_clean_process(jobs[0], train, jobs, limits)
    except Crash as crash:
        unfinished = next((job for job in jobs if not job.files.record.exists()), jobs[-1])
        return [after_crash(job, str(crash)) for job in jobs[: jobs.index(unfinished) + 1]]


def in_clean_process(job: RunJob, function: Callable[..., _T], *arguments: Any) -> _T:
    # CUDA does not survive a fork.
    if forks := CAN_FORK and job.device == "cpu":
        preload(job)
    return in_child(function, *arguments, fork=forks)
