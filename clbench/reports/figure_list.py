"""The list of all figures."""

from collections.abc import Collection, Iterator

from clbench.reports.figures.drawing import (
    MOST_LINES,
    Picture,
    Plan,
    draw,
)
from clbench.reports.figures.leaderboard import leaderboard_figures
from clbench.reports.figures.learning_curves import learning_curves
from clbench.reports.paper.figures import memory_figure, numbered_figures
from clbench.reports.paper.printed import has_papers_tasks
from clbench.reports.results import Results


def draw_all(results: Results, render: bool = True, only: Collection[str] | None = None) -> list[Picture]:
    """Those for which there are runs: all, or `only` those of these names."""
    if only is not None and not only:
        return []
    plans = (plan for plan in _plans(results) if only is None or plan.name + results.suffix in only)
    return draw(results, plans, render)


def _plans(results: Results) -> Iterator[Plan]:
    is_papers, count = has_papers_tasks(results), len(results.benchmark.tasks)
    if not is_papers:
        yield from leaderboard_figures(results)
    if count <= MOST_LINES and not results.benchmark.is_split:
        yield from numbered_figures(results)
    yield learning_curves(results)
    if is_papers:
        yield memory_figure(results)
        yield from leaderboard_figures(results)
