from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from clbench.cli.options import Jobs, Methods, Orders, Tuned, TunedFrom, with_shared_options

if TYPE_CHECKING:
    from clbench.planning.request import Request


@with_shared_options
def check(
    request: "Request",
    against: Annotated[
        Path | None, Option(metavar="DIR", help="The records to check: results/published by default.")
    ] = None,
    methods: Methods = "all",
    orders: Orders = None,
    seeds: Annotated[str | None, Option(metavar="LIST", help="Such as 0-4 or 0,2. All by default.")] = None,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Also write the outcome as JUnit XML.")] = None,
    update: Annotated[
        bool, Option("--update", help="Accept the new values in place of the stored ones.")
    ] = False,
    jobs: Jobs = None,
    tuned: Tuned = False,
    tuned_from: TunedFrom = None,
) -> None:
    """Retrain stored runs from scratch, and fail if a number has moved."""
    from clbench.commands import check as checking
    from clbench.commands.publish import DEFAULT_PUBLISHED
    from clbench.reports.drift import describe_findings, to_junit
    from clbench.support.files import write_text

    against = against or DEFAULT_PUBLISHED
    findings = checking.check(
        replace(request, methods=methods, tuned=tuned_from or tuned), against, orders, seeds, jobs, update
    )
    print(describe_findings(findings, against))
    if junit:
        write_text(junit, to_junit(findings))
    if update:
        print("The new values are now the stored ones.")
    if any(finding.problem if update else finding.failure for finding in findings):
        raise Exit(1)
