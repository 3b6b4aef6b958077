"""`clbench.load_predictions`: a stored run's answers, joined to texts and class names."""

from dataclasses import replace

import pandas as pd

from clbench.execution.sweep import open_sweep
from clbench.planning.predictions import scored_examples
from clbench.planning.request import Request
from clbench.records.predictions import Predictions
from clbench.support.errors import InputError


def predictions_of_run(request: Request, run_id: str) -> pd.DataFrame:
    with open_sweep(request, announce=False) as sweep:
        experiment, store = sweep.experiment, sweep.experiment.store
        found = [record for record in experiment.records if record.run_id == run_id and record.outcome]
        if len(found) > 1:
            # The same run on other inputs.
            found = [record for record in experiment.unchanged if record in found] or found
    if not found:
        raise InputError(f"{store.folder} holds no finished run {run_id}; check benchmark= and profile=")
    if not (path := store.predictions(record := found[-1])):
        raise InputError(f"{record.title} has no predictions: published runs and older releases keep none")
    with open_sweep(
        replace(request, validation=record.identity.split == "validation"), announce=False
    ) as sweep:
        examples = scored_examples(sweep.experiment, record.identity)
    return Predictions.load(path).frame(record.identity.tasks, examples)
