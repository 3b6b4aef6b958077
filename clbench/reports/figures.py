"""The figures that suit any benchmark, and the list of all figures."""

import textwrap
from collections.abc import Iterator
from statistics import fmean

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from clbench.records.identity import Config
from clbench.reports.drawing import Picture, Plan, Plot, add_legend, draw, line_styles, new_panels
from clbench.reports.leaderboard_figures import leaderboard_figures
from clbench.reports.paper.figures import memory_figure, numbered_figures
from clbench.reports.paper.printed import has_papers_tasks
from clbench.reports.results import Results
from clbench.reports.table import shortfall

# Beyond this many tasks, a bar or a line for each cannot be told from the others.
_MOST_LINES = 5
# For each task, in stream order, its accuracy after each task.
Curves = dict[str, list[float]]


def draw_all(results: Results, render: bool = True) -> list[Picture]:
    """Those for which there are runs."""
    return draw(results, _plans(results), render)


def _plans(results: Results) -> Iterator[Plan]:
    is_papers, count = has_papers_tasks(results), len(results.benchmark.tasks)
    if not is_papers:
        yield from leaderboard_figures(results)
    if count <= _MOST_LINES and not results.benchmark.is_split:
        yield from numbered_figures(results)
    what = f"Order {results.orders[0]}, mean of all seeds."
    yield Plan("learning-curves", "Accuracy after each task", what, _curves(results, results.labelled_rows))
    if is_papers:
        yield memory_figure(results)
        yield from leaderboard_figures(results)


def _curves(results: Results, rows: list[tuple[str, Config]]) -> Plot | None:
    tasks, titles = results.benchmark.orders[results.orders[0] - 1], results.benchmark.tasks
    cells = {label: results.cell(config, results.orders[0]) for label, config in rows}
    runs = {
        label: [run for run in cell.runs if run.method.continual and len(run.result.curve) == len(tasks)]
        for label, cell in cells.items()
    }
    if not (runs := {label: found for label, found in runs.items() if found}):
        return None
    figure, panels = new_panels(len(runs), 5, 2.2, 2.1)
    for axes, label in zip(panels, runs, strict=True):
        axes.set_title(textwrap.fill(label + shortfall([cells[label]]), 28), fontsize=9)
    curves = [
        {
            task: [fmean(run.result.curve[stage][task] for run in found) for stage in range(len(tasks))]
            for task in tasks
        }
        for found in runs.values()
    ]
    if len(tasks) <= _MOST_LINES:
        _as_lines(figure, panels, curves, titles)
    else:
        _as_shades(figure, panels, curves)
    left_out = [label for label, cell in cells.items() if cell.runs and label not in runs]
    return Plot(figure, [cells[label] for label in runs], left_out)


def _as_lines(figure: Figure, panels: list[Axes], curves: list[Curves], titles: dict[str, str]) -> None:
    for axes, curve in zip(panels, curves, strict=True):
        handles = [
            axes.plot(curve[task], **style)[0] for task, style in zip(titles, line_styles(), strict=False)
        ]
        axes.set_xticks(range(len(curve)), [titles[task] for task in curve], rotation=25, fontsize=8)
        axes.set(ylim=(-4, 104), xmargin=0.1)
    figure.supylabel("Accuracy (%) after training on the task below", fontsize=9)
    add_legend(figure, handles, list(titles.values()))


def _as_shades(figure: Figure, panels: list[Axes], curves: list[Curves]) -> None:
    for axes, curve in zip(panels, curves, strict=True):
        end = len(curve) + 0.5
        shades = axes.imshow(list(curve.values()), "cividis", vmin=0, vmax=100, extent=(0.5, end, end, 0.5))
        axes.locator_params(integer=True, nbins=5)
        axes.set_xlabel("Tasks learnt", fontsize=8)
    figure.supylabel("Task scored, by its place in the stream", fontsize=9)
    figure.colorbar(shades, ax=panels, label="Accuracy (%)", shrink=min(1, 4 / figure.get_figheight()))
