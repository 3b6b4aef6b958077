"""Trying methods out on a small slice of `demo`, for `clbench methods test`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from clbench.execution.prepare import prepare_jobs
from clbench.planning.experiment import Experiment, Request
from clbench.planning.grid import Overrides
from clbench.support.machine import usable_cores

_SMALL: Overrides = {"train_size": [1000], "test_size": [250], "replay_interval": [600]}


def try_methods(
    names: str, folders: Sequence[Path], overrides: Overrides
) -> Iterator[tuple[str, list[tuple[str, bool, str]]]]:
    """Yields each method's title and checks. Nothing is stored."""
    request = Request("demo", "quick", overrides=_SMALL | overrides, methods_dirs=folders, device="cpu")
    with Experiment(request, trains=True) as experiment:
        experiment.pool.size = min(usable_cores(), 4)
        jobs = prepare_jobs(experiment, experiment.plan(names, 1, 0))
        for index, checks in experiment.pool.map(
            "clbench.execution.method_checks:check_method", [(job,) for job in jobs]
        ):
            yield jobs[index].method.name, checks
