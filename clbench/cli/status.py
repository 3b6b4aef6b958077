from dataclasses import replace
from typing import TYPE_CHECKING

from clbench.cli.options import (
    Methods,
    Orders,
    Seeds,
    Tuned,
    TunedFrom,
    Validation,
    WithPublished,
    with_shared_options,
)

if TYPE_CHECKING:
    from clbench.planning.request import Request


@with_shared_options
def status(
    request: "Request",
    methods: Methods = None,
    orders: Orders = None,
    seeds: Seeds = "0-4",
    validation: Validation = False,
    tuned: Tuned = False,
    tuned_from: TunedFrom = None,
    with_published: WithPublished = False,
) -> None:
    """Show done, running, failed, outdated and missing runs."""
    from clbench.commands.status import show_status

    print(
        show_status(
            replace(
                request,
                validation=validation,
                methods=methods,
                tuned=tuned_from or tuned,
                with_published=with_published,
            ),
            orders,
            seeds,
        )
    )
