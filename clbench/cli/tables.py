from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from clbench.cli.options import (
    MOST_TRIALS,
    TUNING_SEEDS,
    Methods,
    MetricName,
    Orders,
    Outdated,
    TableSeeds,
    Tuned,
    TunedFrom,
    WithPublished,
    with_shared_options,
)

if TYPE_CHECKING:
    from clbench.execution.sweep import Execution
    from clbench.planning.request import Request


@with_shared_options
def tables(
    request: "Request",
    execution: "Execution",
    names: Annotated[
        list[str] | None,
        Argument(
            help="1-6 (the default), 8, 9, leaderboard, summary, statistics, comparisons, errors, "
            "variants, claims, or all."
        ),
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
        Option(
            metavar="METHOD",
            help="What `comparisons` compares with: the best row, or on its tasks the paper's best.",
        ),
    ] = None,
    boards: Annotated[
        str | None,
        Option(
            metavar="LIST",
            help="The columns of `summary`, such as banking77/quick,clinc150/small:encoder=NAME.",
        ),
    ] = None,
    methods: Methods = None,
    orders: Orders = None,
    seeds: TableSeeds = None,
    tuned: Tuned = False,
    tuned_from: TunedFrom = None,
    outdated: Outdated = False,
    trials: Annotated[
        int | None,
        Option(
            min=1, max=MOST_TRIALS, metavar="N", help="With --run --tuned: first tune with this many trials."
        ),
    ] = None,
    metric: MetricName = "accuracy",
    with_published: WithPublished = False,
) -> None:
    """Print tables, and write them as Markdown and LaTeX."""
    from clbench.commands.summary import board_requests, make_summary
    from clbench.commands.tables import TableChoice, make_tables, tune_first
    from clbench.support.errors import InputError

    if outdated and run:
        raise InputError("--outdated shows stored runs, and --run trains current ones; choose one")
    choice = TableChoice(
        names or ["1-6" if metric == "accuracy" else "1-2"],
        output,
        all_seeds,
        compare_paper,
        versus,
        orders,
        seeds,
    )
    if methods is None and choice.has_leaderboard:
        methods = "all"
    request = replace(
        request,
        methods=methods,
        tuned=tuned_from or tuned,
        outdated=outdated,
        metric=metric,
        with_published=with_published,
    )
    requests = board_requests(request, choice, boards)
    ready = [
        tune_first(one, choice, execution, run, trials, TUNING_SEEDS) for one in requests.values() if trials
    ]
    if not all(ready):
        return
    if choice.is_summary:
        text, summary = make_summary(requests, choice, execution, run)
    else:
        text, summary = make_tables(request, choice, execution, run)
    print(text, end="")
    summary.raise_on_failure()
