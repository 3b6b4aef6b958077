from typing import TYPE_CHECKING

from clbench.cli.options import with_shared_options

if TYPE_CHECKING:
    from clbench.planning.request import Request


@with_shared_options
def data(request: "Request") -> None:
    """Show what is read from a benchmark's files, without training."""
    from clbench.commands.data import show_data

    print(show_data(request))
