from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from clbench.cli.options import TunedFrom, WithPublished, with_shared_options

if TYPE_CHECKING:
    from clbench.planning.request import Request


@with_shared_options
def publish(
    request: "Request",
    to: Annotated[
        Path | None, Option(metavar="DIR", help="The published folder: results/published by default.")
    ] = None,
    tuned_from: TunedFrom = None,
    with_published: WithPublished = False,
) -> None:
    """Copy the current runs into a published folder, as one file a board, with a report."""
    from clbench.commands.publish import DEFAULT_PUBLISHED, publish

    request = replace(request, tuned=tuned_from or False, with_published=with_published)
    folder = to or DEFAULT_PUBLISHED
    print(f"Published {publish(request, folder)} run(s) to {folder}")
