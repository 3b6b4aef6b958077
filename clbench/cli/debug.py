from bdb import BdbQuit
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Abort, Argument, Option

from clbench.cli.options import Tuned, TunedFrom, Validation, with_shared_options

if TYPE_CHECKING:
    from clbench.planning.request import Request


@with_shared_options
def debug(
    request: "Request",
    name: Annotated[str, Argument(help="The method.")],
    order: Annotated[int, Option("--order", "--orders", metavar="N")] = 1,
    seed: Annotated[int, Option("--seed", "--seeds", metavar="N")] = 0,
    validation: Validation = False,
    tuned: Tuned = False,
    tuned_from: TunedFrom = None,
) -> None:
    """Train one run in this process, where breakpoint() and pdb work. Nothing is stored."""
    from clbench.commands.train import train_one

    request = replace(request, validation=validation, tuned=tuned_from or tuned)
    try:
        scores = train_one(request, name, order, seed).scores
    except BdbQuit:
        raise Abort from None
    for key, value in scores.items():
        if value is not None:
            print(f"{key}: {value:.2f}" if isinstance(value, float) else f"{key}: {value:,}")
