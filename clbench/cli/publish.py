from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from clbench.cli.options import with_shared_options

if TYPE_CHECKING:
    from clbench.planning.experiment import Request


@with_shared_options
def publish(
    request: "Request",
    to: Annotated[
        Path | None, Option(metavar="DIR", help="The published folder: results/published by default.")
    ] = None,
) -> None:
    """Copy the current runs into a published folder, with their tables, figures and report."""
    from clbench.commands import publish as publishing
    from clbench.execution.sweep import open_experiment

    folder = to or publishing.DEFAULT_PUBLISHED
    with open_experiment(request) as experiment:
        print(f"Published {publishing.publish(experiment, folder)} run(s) to {folder}")
