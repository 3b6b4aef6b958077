from typing import TYPE_CHECKING, Annotated

from typer import Option

from clbench.cli.options import with_shared_options

if TYPE_CHECKING:
    from clbench.planning.request import Request


@with_shared_options
def bench(
    request: "Request",
    rows: Annotated[int | None, Option(min=1, metavar="N", help="Examples of each task to time.")] = None,
    repeats: Annotated[
        int | None, Option(min=1, metavar="N", help="Rounds, of which the fastest counts.")
    ] = None,
    only: Annotated[
        str | None, Option(metavar="NAMES", help="Some of replay, oml-er, maml-cl, lora and evaluation.")
    ] = None,
    padded: Annotated[
        bool, Option("--padded", help="Compare with a loop that pads every example to max_tokens.")
    ] = False,
    project: Annotated[
        bool, Option("--project", help="Also project the time of Table 1 from a short sweep.")
    ] = False,
) -> None:
    """Time the harness against a careful PyTorch loop on the same examples."""
    from clbench.commands.bench.projection import project_table1
    from clbench.commands.bench.ratios import Choices, measure_ratios

    print(measure_ratios(request, Choices(rows, repeats, only, padded)), flush=True)
    if project:
        print(f"\n{project_table1(request)}")
