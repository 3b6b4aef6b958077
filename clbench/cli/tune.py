from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Option

from clbench.cli.options import (
    MOST_TRIALS,
    TUNING_SEEDS,
    Methods,
    MetricName,
    Seeds,
    WithPublished,
    with_shared_options,
)

if TYPE_CHECKING:
    from clbench.execution.sweep import Execution
    from clbench.planning.request import Request


@with_shared_options
def tune(
    request: "Request",
    execution: "Execution",
    methods: Methods = "all",
    trials: Annotated[
        int, Option(min=1, max=MOST_TRIALS, metavar="N", help="For each method. The best are then confirmed.")
    ] = 12,
    orders: Annotated[
        str | None, Option(metavar="LIST", help="All by default, or 1-3 of a class split.")
    ] = None,
    seeds: Seeds = TUNING_SEEDS,
    metric: MetricName = "accuracy",
    with_published: WithPublished = False,
) -> None:
    """Give every method the same search on validation data, and write the winners for --tuned."""
    from clbench.commands.tune import tune

    print(
        tune(
            replace(request, methods=methods, metric=metric, with_published=with_published),
            execution,
            trials,
            orders,
            seeds,
        )
        or "",
        end="",
    )
