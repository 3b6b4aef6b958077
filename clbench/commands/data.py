"""`clbench data`: what is read from a benchmark's files."""

from clbench.data.summary import describe_data
from clbench.execution.sweep import open_sweep
from clbench.execution.tokenizer import Tokenizer
from clbench.planning.request import Request
from clbench.records.settings import make_settings


def show_data(request: Request) -> str:
    with open_sweep(request) as sweep:
        experiment = sweep.experiment
        given = {key: values[0] for key, values in experiment.overrides.items()}
        settings = make_settings(experiment.defaults | given)

        def count_tokens(texts: list[str]) -> list[int]:
            return Tokenizer(sweep.pool, experiment.encoders.fetch(settings.encoder)).count_tokens(texts)

        return describe_data(experiment.corpus, settings, count_tokens)
