"""Handing jobs to workers until each is finished or has failed."""

import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from clbench.discovery.code import short_path
from clbench.execution import calls
from clbench.execution.jobs import RunJob, RunStatus, after_crash
from clbench.execution.pool import Pool
from clbench.support.console import say
from clbench.support.errors import SweepError

_RETRY_SECONDS = 1.0


@dataclass
class Summary:
    trained: int = 0
    # Finished before, or by another sweep.
    found: int = 0
    failures: list[str] = field(default_factory=list)
    # Handed to a cluster, and not waited for.
    submitted: int = 0

    def __str__(self) -> str:
        counts = f"{self.trained} trained, {self.found} already done, {len(self.failures)} failed"
        return counts + (f", {self.submitted} submitted" if self.submitted else "")

    def add(self, job: RunJob, status: RunStatus) -> None:
        self.trained += status.state == "trained"
        self.found += status.state == "found"
        if status.state == "failed":
            cause = status.message.strip().partition("\n")[0][:300]
            self.failures.append(f"{job.spec.title}: {cause} (log: {short_path(job.files.log)})")
            say(f"failed: {job.spec.title}: {cause}")

    def raise_on_failure(self) -> None:
        if self.failures:
            shown = "\n".join(f"  {failure}" for failure in self.failures[:10])
            raise SweepError(
                f"{len(self.failures)} run(s) failed; the same command tries them again.\n{shown}"
            )


class _Queue:
    """Jobs by first task. A worker takes all of one group, so that it can train that task once."""

    def __init__(self, jobs: list[RunJob]) -> None:
        groups: dict[str, list[RunJob]] = {}
        for job in jobs:
            groups.setdefault(job.first_task_key, []).append(job)
        self._groups = deque(groups.values())
        self._postponed: deque[tuple[float, RunJob]] = deque()

    def __bool__(self) -> bool:
        return bool(self._groups or self._postponed)

    def postpone(self, job: RunJob) -> None:
        self._postponed.append((time.monotonic() + _RETRY_SECONDS, job))

    def take(self, idle_workers: int) -> list[RunJob]:
        if not self._groups:
            is_due = self._postponed and self._postponed[0][0] <= time.monotonic()
            return [self._postponed.popleft()[1]] if is_due else []
        group = self._groups.popleft()
        # Sharing a first task saves less than a worker that would stay idle.
        if group[1:] and len(self._groups) + 1 < idle_workers and not group[0].is_trained_once:
            self._groups.appendleft(group[1:])
            return group[:1]
        return group


def run_jobs(
    jobs: list[RunJob],
    pool: Pool,
    devices: list[str],
    advance: Callable[[int], None],
    gpu_bytes: int | None = None,
) -> Summary:
    """A run that another sweep is training is waited for, and taken over if that sweep dies."""
    queue, running, summary = _Queue(jobs), {}, Summary()
    share = gpu_bytes and gpu_bytes // math.ceil(min(pool.size, len(jobs)) / len(devices))
    while queue or pool.busy:
        for worker in pool.idle():
            if group := queue.take(len(pool.idle())):
                device = devices[worker % len(devices)]
                running[worker] = [replace(job, device=device, gpu_bytes=share) for job in group]
                pool.submit(worker, calls.execute, running[worker])
        for reply in pool.wait(_RETRY_SECONDS / 4):
            group = running.pop(reply.worker)
            statuses = (
                reply.unwrap() if reply.crash is None else [after_crash(job, reply.crash) for job in group]
            )
            for job, status in zip(group, statuses, strict=True):
                if status.state == "busy":
                    queue.postpone(job)
                else:
                    summary.add(job, status)
                    advance(1)
    return summary
