"""Training whatever a list of planned runs still lacks."""

from dataclasses import dataclass, replace

from clbench.execution.devices import default_jobs, require_cuda
from clbench.execution.prepare import prepare_jobs
from clbench.execution.scheduler import Summary, run_jobs
from clbench.execution.slurm import Slurm
from clbench.planning.experiment import Experiment, Request
from clbench.records.record import Planned, run_title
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


def open_experiment(request: Request, execution: Execution | None = None, trains: bool = False) -> Experiment:
    """Also prints the first line of output."""
    if execution and execution.slurm:
        if request.device not in ("auto", "cpu"):
            raise InputError("on Slurm, ask for GPUs with --gpus N instead of --device")
        request = replace(request, device="cpu", remote_gpus=execution.slurm.gpus > 0)
    experiment = Experiment(request, trains)
    experiment.announce()
    return experiment


def list_missing(experiment: Experiment, runs: list[Planned]) -> str:
    missing, lines = experiment.missing(runs), []
    for config, order, seed in missing:
        differences = experiment.grid.differences(experiment.catalog.methods[config.method], config)
        lines.append(run_title(config.method, differences, order, seed))
    return "\n".join(
        [*lines, f"{len(missing)} run(s) would be trained; {len(runs) - len(missing)} are done."]
    )


def train(
    experiment: Experiment, runs: list[Planned], execution: Execution, announce: bool = True
) -> Summary:
    distinct = {experiment.identity(run).run_id: run for run in runs}
    missing = experiment.missing(distinct.values())
    summary = Summary()
    if missing:
        for found in experiment.corpus.scans.values():
            for note in found.notes:
                warn(f"{found.source.place(0).rpartition(',')[0]}: {note}")
        threads = max(int(str(run.config.settings["threads"])) for run in missing)
        experiment.pool.size = execution.jobs or default_jobs(experiment.devices, threads, experiment.profile)
        if experiment.devices != ["cpu"]:
            require_cuda(experiment.pool)
        jobs = prepare_jobs(experiment, missing, execution.tensorboard)
        experiment.save_manifest()
        if execution.slurm:
            summary = execution.slurm.run(jobs, experiment.store.folder, execution.jobs or 1)
        else:
            with progress("Training (runs)", len(jobs)) as advance:
                summary = run_jobs(jobs, experiment.pool, experiment.devices, advance)
    else:
        experiment.save_manifest()
    experiment.reload()
    _tidy(experiment)
    _warn_of_untrained(experiment, runs)
    summary.found += len(distinct) - len(missing)
    if announce:
        say(f"{summary}. Records are in {experiment.store.folder / 'runs'}")
    return summary


def _warn_of_untrained(experiment: Experiment, runs: list[Planned]) -> None:
    if names := {record.method.name: None for record in experiment.finished(runs) if record.is_untrained}:
        warn(
            f"{', '.join(names)} took no training step, because the stream is shorter than one episode; "
            "add rows, or lower support_batches, batch_size or rows_per_class"
        )


def _tidy(experiment: Experiment) -> None:
    """Clears up after runs whose process was killed just as they finished."""
    folder = experiment.store.folder
    left = {path.stem for name in ("locks", "checkpoints", "logs") for path in (folder / name).glob("*")}
    for record in experiment.records if left else ():
        if record.outcome and (files := experiment.store.files(record.identity)).stem in left:
            files.tidy()
