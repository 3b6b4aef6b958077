from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Option

from clbench.cli.options import Tuned, TunedFrom, WithPublished, with_shared_options

if TYPE_CHECKING:
    from clbench.planning.request import Request


@with_shared_options
def export(
    request: "Request",
    validation: Annotated[bool, Option("--validation", help="Add runs on the validation split.")] = False,
    failed: Annotated[bool, Option("--failed", help="Add failed runs.")] = False,
    outdated: Annotated[
        bool, Option("--outdated", help="Add runs of an earlier release, code, data or encoder.")
    ] = False,
    tuned: Tuned = False,
    tuned_from: TunedFrom = None,
    with_published: WithPublished = False,
) -> None:
    """Print runs as CSV: of every benchmark and profile, unless --benchmark, --profile or --set is given."""
    from clbench.commands.export import export_rows
    from clbench.reports.export import rows_to_csv

    request = replace(request, tuned=tuned_from or tuned, with_published=with_published)
    print(rows_to_csv(export_rows(request, validation, failed, outdated)), end="")
