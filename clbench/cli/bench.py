from typing import TYPE_CHECKING, Annotated

from typer import Option

from clbench.cli.options import with_shared_options

if TYPE_CHECKING:
    from clbench.planning.request import Request


@with_shared_options
def bench(
    request: "Request",
    rows: Annotated[int | None, Option(min=1, metavar="N", help="Rows of each task to time.")] = None,
    repeats: Annotated[
        int | None, Option(min=1, metavar="N", help="Rounds, of which the fastest counts.")
    ] = None,
    only: Annotated[
        str | None, Option(metavar="NAMES", help="Some of replay, oml-er, maml-cl and evaluation.")
    ] = None,
) -> None:
    """Time the harness against a plain PyTorch loop on the same rows."""
    from clbench.commands.bench.ratios import measure_ratios

    print(measure_ratios(request, rows, repeats, only))
