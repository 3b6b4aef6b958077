"""`clbench data`: what is read from a benchmark's files."""

from functools import partial

from clbench.data.summary import describe_data
from clbench.execution import calls
from clbench.execution.sweep import open_sweep
from clbench.planning.request import Request
from clbench.records.settings import make_settings
from clbench.support.files import cached_json


def show_data(request: Request) -> str:
    with open_sweep(request) as sweep:
        experiment = sweep.experiment
        given = {key: values[0] for key, values in experiment.overrides.items()}
        settings = make_settings(experiment.defaults | given)

        def count_tokens(texts: list[str]) -> list[int]:
            # Cached, since loading a tokenizer takes seconds.
            weights = experiment.encoders.fetch(settings.encoder)
            count = partial(sweep.pool.ask, calls.count_tokens, weights.folder, texts)
            return list(cached_json("lengths", [weights.fingerprint, texts], lambda: count().unwrap()))

        return describe_data(experiment.corpus, settings, count_tokens)
