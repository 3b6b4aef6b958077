"""`clbench tables summary`: one table of several boards."""

from dataclasses import replace

from clbench.commands.tables import TableChoice, gather, write_tables
from clbench.execution.scheduler import Summary
from clbench.execution.sweep import Execution, open_sweep
from clbench.planning.request import Request, parse_overrides
from clbench.records.settings import PROFILES
from clbench.records.store import is_published, results_root
from clbench.reports.tables.formats import FORMATS
from clbench.reports.tables.summary import summary
from clbench.support.errors import InputError
from clbench.support.files import digest


def board_requests(request: Request, choice: TableChoice, boards: str | None) -> dict[str, Request]:
    """By name. A board is BENCHMARK/PROFILE, with any number of :KEY=VALUE after it."""
    if choice.is_summary != bool(boards):
        raise InputError(
            "summary and --boards go together: tables summary --boards banking77/quick,clinc150/quick"
        )
    if boards is None:
        return {"": request}
    if request.benchmark or request.profile:
        raise InputError("--boards names each benchmark and profile; leave --benchmark and --profile out")
    requests = {}
    for board in map(str.strip, boards.split(",")):
        place, *assignments = board.split(":")
        benchmark, _, profile = place.rpartition("/")
        if not benchmark or profile not in PROFILES:
            raise InputError(
                f"cannot read the board '{board}'; write BENCHMARK/PROFILE, such as banking77/quick"
            )
        overrides = request.overrides | parse_overrides(assignments)
        requests[board] = replace(request, benchmark=benchmark, profile=profile, overrides=overrides)
    return requests


def make_summary(
    requests: dict[str, Request], choice: TableChoice, execution: Execution, run: bool
) -> tuple[str, Summary]:
    boards, total = {}, Summary()
    for board, request in requests.items():
        with open_sweep(request, execution, trains=run) as sweep:
            results, (leaderboard,), trained = gather(sweep, replace(choice, names=["leaderboard"]))
        if leaderboard.is_empty and not (trained.submitted or trained.failures):
            problem = (
                f"records no {results.metric.name}" if run else "has no such runs; add --run to train them"
            )
            raise InputError(f"the board {board} {problem}")
        total.failures += trained.failures
        heading = ", ".join([f"{results.benchmark.name}/{results.profile}", *board.split(":")[1:]])
        boards[board if heading in boards else heading] = results
    table = summary(boards)
    if not is_published(root := results_root(request.results)):
        # Imported late, because Matplotlib would slow every other table.
        from clbench.reports.figures.summary import draw_summary

        # Another choice of boards, methods or runs never overwrites this one.
        view = digest([list(requests), repr(request), choice.orders, choice.seeds])[:8]
        picture = draw_summary(table, results.metric.axis, f"{table.name}-{view}")
        write_tables([table], view, choice, root, picture.files())
    return FORMATS[choice.output][1](table), total
