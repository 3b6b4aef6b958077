"""Training whatever a list of planned runs still lacks."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from clbench.discovery.code import MethodFile, short_path
from clbench.discovery.finding import Describer
from clbench.execution import calls
from clbench.execution.devices import default_jobs, examine_devices, warn_of_emulation
from clbench.execution.jobs import RunJob
from clbench.execution.pool import Pool, environment_for
from clbench.execution.prepare import prepare_jobs
from clbench.execution.scheduler import Summary, run_jobs
from clbench.execution.slurm import Slurm
from clbench.planning.experiment import Experiment
from clbench.planning.request import Request
from clbench.records.identity import Planned
from clbench.records.record import Record
from clbench.records.settings import make_settings
from clbench.support.console import progress, say, warn
from clbench.support.errors import InputError


@dataclass(frozen=True)
class Execution:
    """How runs are carried out. None of it changes a result."""

    jobs: int | None = None
    tensorboard: bool = False
    slurm: Slurm | None = None

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise InputError(f"--jobs must be 1 or more, not {self.jobs}")


@dataclass(frozen=True)
class Sweep:
    """An experiment, with the workers that train it."""

    experiment: Experiment
    pool: Pool
    execution: Execution

    @cached_property
    def gpu_bytes(self) -> int | None:
        return examine_devices(self.pool, self.experiment.devices)

    def train(self, runs: list[Planned], announce: bool = True) -> Summary:
        experiment = self.experiment
        distinct = {experiment.identity(run).run_id: run for run in runs}
        missing = experiment.missing(distinct.values())
        for line in _changes(experiment, missing):
            say(line)
        jobs = self.prepare(missing) if missing else []
        experiment.save_manifest()
        summary = self._run(jobs) if jobs else Summary()
        experiment.reload()
        if not (summary.submitted or summary.failures):
            changes = _changes(experiment, experiment.missing(missing))
            summary.failures += [f"new runs are outdated already. {line}" for line in changes]
        _tidy(experiment)
        _repeat_warnings(experiment.finished(runs))
        summary.found += len(distinct) - len(missing)
        if announce:
            say(f"{summary}. Records are in {experiment.store.folder / 'runs'}")
        return summary

    def prepare(self, runs: list[Planned]) -> list[RunJob]:
        experiment = self.experiment
        for note in experiment.corpus.notes():
            warn(note)
        settings = [
            make_settings(config.settings) for config in {run.config.key: run.config for run in runs}.values()
        ]
        if not self.execution.slurm:
            warn_of_emulation(experiment.devices, settings)
        threads = max(one.threads for one in settings)
        self.pool.size = self.execution.jobs or default_jobs(
            experiment.devices, self.gpu_bytes, threads, experiment.profile
        )
        return prepare_jobs(experiment, self.pool, runs, self.execution.tensorboard)

    def _run(self, jobs: list[RunJob]) -> Summary:
        if slurm := self.execution.slurm:
            return slurm.run(jobs, self.experiment.store.folder, self.execution.jobs or 1)
        with progress("Training (runs)", len(jobs)) as advance:
            return run_jobs(jobs, self.pool, self.experiment.devices, advance, self.gpu_bytes)


@contextmanager
def open_sweep(
    request: Request, execution: Execution | None = None, trains: bool = False, announce: bool = True
) -> Iterator[Sweep]:
    """No worker starts before one is needed."""
    execution = execution or Execution()
    if execution.slurm:
        if request.device not in ("auto", "cpu"):
            raise InputError("on Slurm, ask for GPUs with --gpus N instead of --device")
        request = replace(request, device="cpu")
    with Pool() as pool:
        examine = partial(pool.ask, calls.imported, "models.encoders", "examine")
        experiment = Experiment(
            request,
            trains,
            describer(pool),
            examine,
            lambda *given: pool.call(calls.apply_metric(*given)).unwrap(),
        )
        pool.environment = environment_for(experiment.devices)
        if announce:
            experiment.announce()
        yield Sweep(experiment, pool, execution)


def describer(pool: Pool) -> Describer:
    def describe(source: MethodFile) -> dict[str, Any]:
        reply = pool.call(calls.describe(source), f"importing {short_path(source.path)}")
        if reply.crash is None:
            return dict(reply.unwrap())
        return {"problem": [str(source.path), 1, f"importing it ended the process ({reply.crash})"]}

    return describe


def _changes(experiment: Experiment, runs: list[Planned]) -> list[str]:
    ids = {experiment.identity(run).run_id for run in runs}
    latest = {
        record.run_id: record for record in experiment.records if record.outcome and record.run_id in ids
    }
    return experiment.explain_changes(latest.values())


def _repeat_warnings(records: list[Record]) -> None:
    """Also of runs that were finished before, since their numbers are about to be used."""
    for name, message in {
        (one.method.name, text): None
        for one in records
        if not one.is_untrained
        for text in one.result.warnings
    }:
        warn(f"{name}: {message}")
    if names := {record.method.name: None for record in records if record.is_untrained}:
        warn(
            f"{', '.join(names)} took no training step, because the stream is shorter than one episode; "
            "add examples, or lower support_batches, batch_size or rows_per_class"
        )


def _tidy(experiment: Experiment) -> None:
    """Clears up after runs whose process was killed just as they finished."""
    folder = experiment.store.folder
    left = {path.stem for name in ("locks", "checkpoints", "logs") for path in (folder / name).glob("*")}
    for record in experiment.records if left else ():
        if (files := experiment.store.files(record.identity)).stem in left and files.record.exists():
            files.tidy()
