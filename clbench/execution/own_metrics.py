"""Calling a user's metric, in a process of its own."""

import math
from pathlib import Path

from clbench.discovery.code import short_path
from clbench.discovery.describe import locate
from clbench.discovery.loading import import_source
from clbench.discovery.metrics import OwnMetric
from clbench.records.predictions import Predictions, ScoredExamples
from clbench.support.errors import InputError


def apply_metric(
    metric: OwnMetric, examples: ScoredExamples, runs: list[tuple[Path, list[str]]]
) -> list[float]:
    """Each run is the file of its predictions, and its order of tasks."""
    function, values = getattr(import_source(metric.source), metric.name), []
    for path, tasks in runs:
        frame = Predictions.load(path).frame(tasks, examples)
        try:
            values.append(float(function(frame)))
        except Exception as error:  # Whatever the user's code raises is the finding.
            file, line, cause = locate(error, list(metric.source.read()), 1)
            raise InputError(
                f"the metric {metric.name} failed: {short_path(file)}, line {line}: {cause}"
            ) from error
        if not math.isfinite(values[-1]):
            raise InputError(
                f"the metric {metric.name} gives {values[-1]} for {path.stem}; it must be finite"
            )
    return values
