from functools import partial
from typing import TYPE_CHECKING

from clbench.cli.options import with_shared_options

if TYPE_CHECKING:
    from clbench.planning.experiment import Request


@with_shared_options
def data(request: "Request") -> None:
    """Show what is read from a benchmark's files, without training."""
    from clbench.data.summary import describe_data
    from clbench.execution.prepare import count_tokens
    from clbench.execution.sweep import open_experiment
    from clbench.records.settings import make_settings

    with open_experiment(request) as experiment:
        settings = make_settings(
            experiment.defaults | {key: values[0] for key, values in experiment.overrides.items()}
        )
        print(describe_data(experiment.corpus, settings, partial(count_tokens, experiment, settings.encoder)))
