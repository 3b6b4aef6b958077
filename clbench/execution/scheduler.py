"""Handing jobs to workers until each is finished or has failed."""

import math
import time
from collections import deque
from dataclasses import dataclass, field, replace

from clbench.discovery.code import short_path
from clbench.execution import calls
from clbench.execution.heartbeats import Monitor
from clbench.execution.jobs import RunJob, RunStatus, after_crash, by_training
from clbench.execution.pool import Pool
from clbench.support.console import Advance, say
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


def run_jobs(
    jobs: list[RunJob],
    pool: Pool,
    devices: list[str],
    advance: Advance,
    gpu_bytes: int | None = None,
) -> Summary:
    """A run that another sweep is training is waited for, and taken over if that sweep dies."""
    waiting, summary = deque(by_training(jobs)), Summary()
    running: dict[int, list[RunJob]] = {}
    monitor = Monitor()
    postponed: deque[tuple[float, list[RunJob]]] = deque()
    share = gpu_bytes and gpu_bytes // math.ceil(min(pool.size, len(jobs)) / len(devices))
    while waiting or postponed or running:
        if postponed and not waiting and postponed[0][0] <= time.monotonic():
            waiting.append(postponed.popleft()[1])
        while waiting and pool.has_room:
            device = min(devices, key=[group[0].device for group in running.values()].count)
            group = [replace(job, device=device, gpu_bytes=share) for job in waiting.popleft()]
            running[pool.submit(calls.train(group))] = group
        replies = pool.wait(_RETRY_SECONDS / 4)
        if any("SIGTERM" in (reply.crash or "") for reply in replies):
            # If the whole sweep is being stopped, its own signal arrives now, and the run has not failed.
            time.sleep(0.5)
        advance(0, monitor.lines(running))
        for reply in replies:
            group, again, busy = running.pop(reply.ticket), [], []
            statuses = [after_crash(job, reply.crash) for job in group] if reply.crash else reply.unwrap()
            for job, status in zip(group, statuses, strict=True):
                if status.state == "busy":
                    busy.append(job)
                elif status.state in ("restart", "out of memory"):
                    again.append(replace(job, shrinks=job.shrinks + (status.state == "out of memory")))
                else:
                    summary.add(job, status)
                    advance(1)
            if again:
                waiting.appendleft(again)
            if busy:
                postponed.append((time.monotonic() + _RETRY_SECONDS, busy))
    return summary
