"""The list of all figures."""

from collections.abc import Collection, Iterator

from clbench.planning.metrics import ACCURACY
from clbench.reports.figures.confusion import confusion_figure
from clbench.reports.figures.drawing import (
    MOST_LINES,
    Picture,
    Plan,
    draw,
)
from clbench.reports.figures.leaderboard import leaderboard_figures
from clbench.reports.figures.learning_curves import learning_curves
from clbench.reports.figures.sweeps import sweep_figure
from clbench.reports.paper.figures import memory_figure, numbered_figures
from clbench.reports.paper.printed import has_papers_tasks
from clbench.reports.results import Results
from clbench.reports.sweeps import sweeps_over


def draw_all(
    results: Results, render: bool = True, only: Collection[str] | None = None, paper_tables: bool = False
) -> list[Picture]:
    """Those for which there are runs: all, or `only` those of these names."""
    if only is not None and not only:
        return []
    plans = (
        plan for plan in _plans(results, paper_tables) if only is None or plan.name + results.suffix in only
    )
    return draw(results, plans, render)


def _plans(results: Results, paper_tables: bool) -> Iterator[Plan]:
    is_papers, benchmark = has_papers_tasks(results), results.benchmark
    has_few_tasks = len(benchmark.tasks) <= MOST_LINES and not benchmark.is_split
    if (is_papers or paper_tables) and has_few_tasks and results.metric is ACCURACY:
        yield from numbered_figures(results)
        yield memory_figure(results)
    yield from leaderboard_figures(results)
    yield sweep_figure(results, sweeps_over(results, "memory_size"), "accuracy-by-memory")
    yield learning_curves(results)
    yield confusion_figure(results)
