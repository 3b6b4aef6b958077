"""`clbench.train` and `clbench debug`: one run in this process. Nothing is stored."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from clbench.commands.tune import review_winners
from clbench.discovery.code import MethodFile
from clbench.discovery.describe import describe_class
from clbench.execution.in_process import train_here
from clbench.execution.sweep import open_sweep
from clbench.execution.training import result_of
from clbench.planning.predictions import scored_examples
from clbench.planning.request import Request
from clbench.reports.export import scores_of
from clbench.support.console import warn
from clbench.support.errors import InputError
from clbench.training.method.strategy import Strategy


@dataclass(frozen=True)
class Trained:
    strategy: Any
    # By the names of the export's columns.
    scores: dict[str, Any]
    predictions: pd.DataFrame = field(repr=False)


def train_one(request: Request, method: str | type[Strategy], order: int, seed: int) -> Trained:
    if not (isinstance(method, str) or (isinstance(method, type) and issubclass(method, Strategy))):
        raise InputError(f"give a method's name, or a subclass of Strategy, not {method!r}")
    given, name = (
        (None, method) if isinstance(method, str) else (method, vars(method).get("name", method.__name__))
    )
    with open_sweep(replace(request, methods=[name]), trains=True) as sweep:
        experiment = sweep.experiment
        if given:
            source = MethodFile(Path(given.__name__), Path.cwd())
            experiment.catalog.methods[name] = describe_class(given, name, given.__name__, source, code="")
            experiment.catalog.clashes.pop(name, None)
        if len(runs := experiment.plan(order, seed)) > 1:
            raise InputError(
                "this trains one run, so give one method, order and seed, and one value a setting"
            )
        review_winners(experiment)
        (job,) = sweep.prepare(runs)
        job = replace(job, device=experiment.devices[0], gpu_bytes=sweep.gpu_bytes)
        examples = scored_examples(experiment, job.spec.identity)
    run = train_here(job, given)
    record, predictions = result_of(job, run)
    for message in record.result.warnings:
        warn(f"{name}: {message}")
    return Trained(run.strategy, scores_of(record), predictions.frame(record.identity.tasks, examples))
