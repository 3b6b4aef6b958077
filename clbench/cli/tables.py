from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from clbench.cli.options import Methods, Orders, Seeds, with_shared_options

if TYPE_CHECKING:
    from clbench.execution.sweep import Execution
    from clbench.planning.request import Request


@with_shared_options
def tables(
    request: "Request",
    execution: "Execution",
    names: Annotated[
        list[str] | None, Argument(help="1-6 (the default), 8, 9, statistics, comparisons, claims, or all.")
    ] = None,
    run: Annotated[bool, Option("--run", help="First train what these tables lack.")] = False,
    output: Annotated[
        str, Option("--format", metavar="NAME", help="What to print: md, latex or csv.")
    ] = "md",
    all_seeds: Annotated[bool, Option("--all-seeds", help="Use every seed, not the best 3 of 5.")] = False,
    compare_paper: Annotated[
        bool, Option("--compare-paper", help="Show the paper's figures and the difference.")
    ] = False,
    versus: Annotated[
        str | None,
        Option(metavar="METHOD", help="What `comparisons` compares with: the paper's best by default."),
    ] = None,
    methods: Methods = "all",
    orders: Orders = None,
    seeds: Seeds = "0-4",
) -> None:
    """Print tables, and write them as Markdown and LaTeX."""
    from clbench.commands.tables import TableChoice, make_tables

    choice = TableChoice(names or ["1-6"], output, all_seeds, compare_paper, versus, orders, seeds)
    text, summary = make_tables(replace(request, methods=methods), choice, execution, run)
    print(text, end="")
    summary.raise_on_failure()
