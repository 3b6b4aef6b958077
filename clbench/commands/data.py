"""`clbench data`: what is read from a benchmark's files."""

from clbench.data.summary import describe_data
from clbench.execution.input_checks import check_inputs
from clbench.execution.sweep import open_sweep
from clbench.execution.tokenizer import Tokenizer
from clbench.models.sentence_models import tokens_read
from clbench.planning.request import Request
from clbench.records.settings import make_settings


def show_data(request: Request) -> str:
    with open_sweep(request) as sweep:
        experiment = sweep.experiment
        given = {key: values[0] for key, values in experiment.overrides.items()}
        settings = make_settings(experiment.defaults | given)
        # First, so that a bad file is refused before anything is downloaded.
        sample = experiment.corpus.sample(settings)
        check_inputs(experiment, sweep.pool, settings, sample)
        weights = experiment.encoders.fetch(settings.encoder)
        count_tokens, kept = (
            Tokenizer(sweep.pool, weights).count_tokens,
            tokens_read(weights.folder, settings.max_tokens),
        )
        return describe_data(experiment.corpus, settings, sample, count_tokens, kept)
