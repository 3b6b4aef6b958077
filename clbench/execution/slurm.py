"""Running jobs as a Slurm array, through submitit. Progress is read from the records, never from sacct."""

import shutil
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from clbench.discovery.code import BUILT_IN_FOLDERS, MethodFile, code_hash, short_path
from clbench.discovery.method import Method
from clbench.execution.devices import examine_devices, warn_of_emulation
from clbench.execution.jobs import RunJob, by_training, set_aside_if_outdated
from clbench.execution.pool import Pool, environment_for
from clbench.execution.scheduler import Summary, run_jobs
from clbench.support.console import progress, say
from clbench.support.errors import InputError, SweepError
from clbench.support.files import atomic

# Slurm's default MaxArraySize is 1,001.
_LARGEST_ARRAY = 1000
_LOOK_SECONDS = 2
# Slurm's manual asks that squeue be called sparingly, so the pause between calls doubles up to this.
_LONGEST_PAUSE = 60
_PATIENCE_SECONDS = 600
_REQUEUES_AT_TIME_LIMIT = 50
# Slurm may send its signal this much earlier than it is asked to, and a job takes a moment to start.
_SLACK_SECONDS = 90


@dataclass(frozen=True)
class Slurm:
    partition: str | None = None
    account: str | None = None
    gpus: int = 0
    minutes: int = 240
    memory_gb: int | None = None
    concurrency: int = 64
    runs_per_job: int | None = None
    wait: bool = True

    def __post_init__(self) -> None:
        try:
            import submitit  # noqa: F401
        except ImportError:
            raise InputError("--backend slurm needs submitit: pip install submitit") from None
        if not (shutil.which("sbatch") and shutil.which("squeue")):
            raise InputError("--backend slurm needs sbatch and squeue on the PATH; use --backend local here")

    def run(self, jobs: list[RunJob], folder: Path, workers: int) -> Summary:
        """The jobs' inputs and weights must be cached already, on a file system that the nodes share."""
        methods = {job.method.name: job.method for job in jobs}
        copies = {
            name: _copy(method, folder.absolute() / "slurm" / "methods") for name, method in methods.items()
        }
        for job in jobs:
            job.files.failure.unlink(missing_ok=True)
        for job in [job for job in jobs if job.files.record.exists()]:
            with job.files.claim() as is_ours:
                if is_ours:
                    set_aside_if_outdated(job)
        arrays = self._submit(list(self._packs(jobs, workers, copies)), folder.absolute() / "slurm", workers)
        say(f"Submitted {len(jobs)} run(s) as Slurm job {', '.join(arrays)}; `clbench status` follows them")
        if not self.wait:
            return Summary(submitted=len(jobs))
        try:
            _wait(jobs, arrays)
        except (KeyboardInterrupt, SystemExit):
            say(f"The jobs go on without this command. To stop them: scancel {' '.join(arrays)}")
            raise
        summary = Summary()
        for job in jobs:
            if job.files.record.exists():
                summary.trained += 1
            elif job.files.failure.exists():
                cause = job.files.log.read_text(encoding="utf-8").strip().rpartition("\n")[2][:300]
                summary.failures.append(f"{job.spec.title}: {cause} (log: {short_path(job.files.log)})")
            else:
                summary.failures.append(
                    f"{job.spec.title}: its job ended first (logs: {short_path(folder / 'slurm')})"
                )
        return summary

    def _packs(self, jobs: list[RunJob], workers: int, copies: dict[str, Method]) -> Iterator["Pack"]:
        # A job takes seconds to start, which is longer than a run on cached features.
        size = self.runs_per_job or workers * (60 if jobs[0].settings.frozen else 2)
        ordered = [job for group in by_training(jobs) for job in group]
        devices = [f"cuda:{index}" for index in range(self.gpus)] or ["cpu"]
        for start in range(0, len(ordered), size):
            yield Pack(ordered[start : start + size], max(workers, self.gpus), devices, self.minutes, copies)

    def _submit(self, packs: list["Pack"], folder: Path, workers: int) -> list[str]:
        import submitit

        executor = submitit.SlurmExecutor(folder, max_num_timeout=_REQUEUES_AT_TIME_LIMIT)
        cores = packs[0].workers * max(job.settings.threads for pack in packs for job in pack.jobs)
        parameters: dict[str, Any] = {
            "job_name": "clbench",
            "partition": self.partition,
            "account": self.account,
            "time": self.minutes,
            "gpus_per_node": self.gpus or None,
            "mem": self.memory_gb and f"{self.memory_gb}G",
            "cpus_per_task": cores,
            # From 22.05 to 23.11, srun does not inherit it.
            "srun_args": [f"--cpus-per-task={cores}"],
            "array_parallelism": self.concurrency,
            "signal_delay_s": _signal_delay(self.minutes),
            "additional_parameters": {"requeue": True},
            "setup": ["export HF_HUB_OFFLINE=1"],
        }
        executor.update_parameters(**{key: value for key, value in parameters.items() if value is not None})
        arrays = []
        for start in range(0, len(packs), _LARGEST_ARRAY):
            try:
                submitted = executor.submit_array(packs[start : start + _LARGEST_ARRAY])
            except submitit.core.utils.FailedJobError as error:
                raise InputError(f"Slurm refused the jobs: {' '.join(str(error).split())}") from error
            arrays.append(submitted[0].job_id.partition("_")[0])
        return arrays


@dataclass
class Pack:
    """One Slurm job. Run again, it skips its finished runs and resumes the others."""

    jobs: list[RunJob]
    workers: int
    devices: list[str]
    minutes: int
    # By name, for a method that the node cannot see, or that has been edited since.
    copies: dict[str, Method]
    # Of this attempt: when it began, and the runs that have had all of its time.
    started: float = 0.0
    first: list[RunJob] = field(default_factory=list)

    def __call__(self) -> None:
        terminations: list[bool] = []
        signal.signal(signal.SIGTERM, lambda *_: terminations.append(True))
        methods = {job.method.name: job.method for job in self.jobs}
        moved = {name: self.copies[name] for name, method in methods.items() if not _is_in_place(method)}
        jobs = [replace(job, method=moved.get(job.method.name, job.method)) for job in _unfinished(self.jobs)]
        self.started = time.time()
        self.first = [job for group in by_training(jobs)[: self.workers] for job in group]
        pool = Pool(self.workers, environment_for(self.devices))
        with pool, progress("Training (runs)", len(jobs)) as advance:

            def advance_unless_terminated(amount: int, under_way: Sequence[str] | None = None) -> None:
                # The workers end at once, which frees their runs. This process must live on, because
                # pre-emption sends submitit's signal to requeue after SIGTERM. Slurm kills it otherwise.
                while terminations:
                    pool.close()
                    time.sleep(1)
                advance(amount, under_way)

            warn_of_emulation(self.devices, (job.settings for job in jobs))
            gpu_bytes = examine_devices(pool, self.devices) if jobs else None
            run_jobs(jobs, pool, self.devices, advance_unless_terminated, gpu_bytes).raise_on_failure()

    def checkpoint(self) -> Any:
        """submitit calls this to requeue the job when it is pre-empted or nears its time limit."""
        from submitit.helpers import DelayedSubmission

        if time.time() - self.started >= 60 * self.minutes - _signal_delay(self.minutes) - _SLACK_SECONDS:
            for group in by_training(_unfinished(self.first)):
                if not any(map(self._has_new_checkpoint, group)):
                    self._fail_at_the_limit(group)
        return DelayedSubmission(self) if _unfinished(self.jobs) else None

    def _has_new_checkpoint(self, job: RunJob) -> bool:
        return job.files.checkpoint.exists() and job.files.checkpoint.stat().st_mtime >= self.started

    def _fail_at_the_limit(self, jobs: list[RunJob]) -> None:
        """Another attempt would get no further than this one did."""
        for job in jobs:
            why = "wrote no checkpoint" if job.method.resumable else "cannot resume, as it is not `resumable`"
            reason = f"it met the time limit of {self.minutes} minute(s) and {why}; raise --time-limit"
            job.files.fail(job.spec, "TimeLimit", reason + "\n")


def _unfinished(jobs: list[RunJob]) -> list[RunJob]:
    return [job for job in jobs if not (job.files.record.exists() or job.files.failure.exists())]


def _signal_delay(minutes: int) -> int:
    """How many seconds before its time limit a job is told to requeue itself."""
    return min(90, 15 * minutes)


def _is_in_place(method: Method) -> bool:
    with suppress(OSError, SyntaxError):
        return code_hash(method.source.read()) == method.code
    return False


def _copy(method: Method, folder: Path) -> Method:
    """The method's code, beside the results."""
    source = method.source
    if source.entry_point or source.root == BUILT_IN_FOLDERS["clbench.baselines"]:
        return method
    root = folder / method.code
    for path in source.read():
        if path.is_relative_to(source.root):
            with atomic(root / path.relative_to(source.root)) as file:
                file.write(path.read_bytes())
    return method.model_copy(update={"source": MethodFile(root / source.path.name, root)})


def _wait(jobs: list[RunJob], arrays: list[str]) -> None:
    """Records are looked for often. squeue is needed only to notice jobs that ended without one."""
    waiting, pause = jobs, _LOOK_SECONDS
    answered = asked = time.monotonic()
    with progress("Training on Slurm (runs)", len(jobs)) as advance:
        is_queued = True
        while waiting and is_queued:
            time.sleep(_LOOK_SECONDS)
            if time.monotonic() - asked >= pause:
                queue = subprocess.run(
                    ["squeue", "--noheader", "--me", "--format=%F"], capture_output=True, text=True
                )
                asked, pause = time.monotonic(), min(2 * pause, _LONGEST_PAUSE)
                if not queue.returncode:
                    answered, is_queued = asked, bool(set(arrays) & set(queue.stdout.split()))
                elif asked - answered > _PATIENCE_SECONDS:
                    raise SweepError(
                        f"squeue does not answer ({queue.stderr.strip()}); the jobs may still be running"
                    )
            left = _unfinished(waiting)
            advance(len(waiting) - len(left))
            waiting = left
