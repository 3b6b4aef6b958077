"""Handing jobs to workers until each is finished or has failed."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from clbench.discovery.code import short_path
from clbench.execution import calls
from clbench.execution.jobs import RunJob, RunStatus
from clbench.execution.pool import Pool, Reply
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

    def raise_on_failure(self) -> None:
        if self.failures:
            shown = "\n".join(f"  {failure}" for failure in self.failures[:10])
            raise SweepError(
                f"{len(self.failures)} run(s) failed; the same command tries them again.\n{shown}"
            )


class _Queue:
    """Jobs by first task. A worker keeps to one such group, so that it trains that task once."""

    def __init__(self, jobs: list[RunJob]) -> None:
        self._groups: dict[str, list[RunJob]] = {}
        for job in jobs:
            self._groups.setdefault(job.first_task_key, []).append(job)
        self._last_group: dict[int, str] = {}
        self._postponed: list[tuple[float, RunJob]] = []

    def __bool__(self) -> bool:
        return bool(self._groups or self._postponed)

    def postpone(self, job: RunJob) -> None:
        self._postponed.append((time.monotonic() + _RETRY_SECONDS, job))

    def take(self, worker: int) -> RunJob | None:
        if not self._groups:
            return (
                self._postponed.pop(0)[1]
                if self._postponed and self._postponed[0][0] <= time.monotonic()
                else None
            )
        key = self._last_group.get(worker, "")
        if key not in self._groups:
            taken = set(self._last_group.values())
            key = next((key for key in self._groups if key not in taken), next(iter(self._groups)))
        self._last_group[worker] = key
        job = self._groups[key].pop(0)
        if not self._groups[key]:
            del self._groups[key]
        return replace(job, has_sibling=key in self._groups)


def run_jobs(jobs: list[RunJob], pool: Pool, devices: list[str], advance: Callable[[int], None]) -> Summary:
    """A run that another sweep is training is waited for, and taken over if that sweep dies."""
    queue, running, summary = _Queue(jobs), {}, Summary()
    states: Counter[str] = Counter()
    while queue or pool.busy:
        for worker in pool.idle():
            if job := queue.take(worker):
                running[worker] = replace(job, device=devices[worker % len(devices)])
                pool.submit(worker, calls.execute, running[worker])
        for reply in pool.wait(_RETRY_SECONDS / 4):
            job = running.pop(reply.worker)
            status = _status(job, reply)
            if status.state == "busy":
                queue.postpone(job)
                continue
            if status.state == "failed":
                cause = status.message.strip().partition("\n")[0][:300]
                summary.failures.append(f"{job.spec.title}: {cause} (log: {short_path(job.files.log)})")
                say(f"failed: {job.spec.title}: {cause}")
                # A failure can leave a process, or its GPU context, unfit for the next run.
                if job.device != "cpu":
                    pool.retire(reply.worker)
            states[status.state] += 1
            advance(1)
    summary.trained, summary.found = states["trained"], states["found"]
    return summary


def _status(job: RunJob, reply: Reply) -> RunStatus:
    if reply.crash is None:
        status: RunStatus = reply.unwrap()
        return status
    if "SIGTERM" in reply.crash:
        # If the whole sweep is being stopped, its own signal arrives now, and the run has not failed.
        time.sleep(0.5)
    if job.files.record.exists():
        return RunStatus("trained")
    hint = (
        "; the system does that when memory runs out, so try fewer --jobs" if "SIGKILL" in reply.crash else ""
    )
    message = f"its worker ended ({reply.crash}){hint}"
    job.files.fail(job.spec, "WorkerDied", message + "\n")
    return RunStatus("failed", message)
