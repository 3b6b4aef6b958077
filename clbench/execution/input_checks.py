"""Whether an encoder can read a sample, and write its labels where the answers are words."""

from clbench.data.corpus import TaskTexts
from clbench.execution import calls
from clbench.execution.pool import Pool
from clbench.execution.tokenizer import Tokenizer
from clbench.models.inputs import BLOCK_ROWS
from clbench.models.sentence_models import tokens_read
from clbench.planning.experiment import Experiment
from clbench.records.settings import Settings
from clbench.support.console import warn
from clbench.support.errors import InputError
from clbench.support.files import cached_json

_MOST_UNKNOWN = 0.05


def check_inputs(experiment: Experiment, pool: Pool, settings: Settings, sample: list[TaskTexts]) -> None:
    weights = experiment.encoders.fetch(settings.encoder)
    longest = _longest_input(experiment, pool, settings)
    kept = tokens_read(weights.folder, settings.max_tokens)
    if longest and kept > longest:
        raise InputError(f"{settings.encoder} reads at most {longest} tokens; use --set max_tokens={longest}")
    tokenizer = Tokenizer(pool, weights)
    for task in sample:
        if (share := tokenizer.unknown_share(task.train.texts[:BLOCK_ROWS], kept)) > _MOST_UNKNOWN:
            warn(
                f"{settings.encoder} does not know {share:.0%} of the tokens in a sample of {task.name}; "
                "check the files' encoding, or choose an encoder for this language with --set encoder=NAME"
            )


def _longest_input(experiment: Experiment, pool: Pool, settings: Settings) -> int | None:
    if not experiment.in_words:
        return experiment.encoders.traits(settings.encoder).most_tokens
    weights, names = experiment.encoders.fetch(settings.encoder), experiment.corpus.class_names
    question = ("models.words.model", "longest_prompt", weights.folder, names)
    return cached_json(
        "prompts", [weights.fingerprint, names], lambda: [pool.ask(calls.imported, *question)]
    )[0]
